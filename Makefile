# Every target does its own set-up, in .venv and .tools.
PYTHON ?= python3
BIN := .venv/bin
PIP := -m pip install --quiet --disable-pip-version-check -c constraints.txt
INSTALL := $(BIN)/python $(PIP)
PYTHONS := $(wildcard .tools/python3.*/bin/python)

.PHONY: demo test replay check tools bench verdicts kills cluster smoke-model

demo: .venv/.base
	@$(BIN)/elsabro demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4

replay:
	@test -n "$(PYTHONS)" || { echo "Run make tools first." >&2; exit 1; }
	for python in $(PYTHONS); do \
		$$python $(PIP) -e . anyio hypothesis 'psycopg[binary]' pytest pytest-timeout && \
		$$python -m pytest -q -m "not needs" tests/compatibility tests/core/test_determinism.py \
		|| exit 1; \
	done

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

tools:
	scripts/install-tools

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

verdicts: .venv/.dev
	$(BIN)/python -m benchmarks.verdicts $(ONLY)

kills: .venv/.dev
	PYTHONPATH=tests $(BIN)/python -m model commits
	PYTHONPATH=tests $(BIN)/python -m model commits --flow sent-back
	PYTHONPATH=tests $(BIN)/python -m model restores
	PYTHONPATH=tests $(BIN)/python -m model random --timed --length 25 --count $(or $(SEEDS),300)

cluster: .venv/.dev
	scripts/install-tools servers
	@$(BIN)/python -m scripts.cluster

smoke-model: .venv/.dev
	@$(INSTALL) gguf huggingface_hub
	test -x .tools/llama/bin/llama-server || micromamba create --quiet --yes \
		--prefix "$(CURDIR)/.tools/llama" --channel conda-forge 'llama.cpp=*=cpu*'
	$(BIN)/python scripts/smoke_model .tools/llama/bin/llama-server .tools/smoke-model

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("elsabro needs Python 3.11 or later. Try: make PYTHON=python3.11" * (sys.version_info < (3, 11)) or None)'
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing elsabro into .venv ..."
	@$(INSTALL) -e .
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing elsabro, its extras and the test tools into .venv ..."
	@$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.base

"""`init`, and the copies of `develop` that the first release wrote."""

import json
from pathlib import Path

import pytest

OLD_COPY = Path(__file__).with_name("first_release_develop.yaml").read_text()
FLOW = ".planning/flows/develop.yaml"
PYTEST = "python3 -m pytest -q"
REPORT = "node_modules/.cache/junit.xml"
REPORTERS = f"--reporter=default --reporter=junit --outputFile.junit={REPORT}"


def package(script):
    return json.dumps({"scripts": {"test": script}})


def checks_of(workspace):
    return json.loads((workspace / ".planning/config.json").read_text())["checks"]


@pytest.mark.parametrize(
    ("files", "checks"),
    [
        ({"pyproject.toml": ""}, {"test": PYTEST}),
        (
            {"tests/test_a.py": "", ".venv/bin/pip": "", "requirements.txt": ""},
            {
                "test": ".venv/bin/python -m pytest -q",
                "install": ".venv/bin/python -m pip install -r requirements.txt",
            },
        ),
        (
            {"pyproject.toml": "", "uv.lock": ""},
            {"test": "uv run python -m pytest -q", "install": "uv sync --locked --inexact"},
        ),
        ({"pyproject.toml": "", "Makefile": "all:\r\ntest: all\r\n"}, {"test": "make test"}),
        (
            {"package.json": "\ufeff" + package("vitest"), "yarn.lock": ""},
            {"test": f"yarn test {REPORTERS}", "junit": REPORT, "install": "yarn install"},
        ),
        (
            {"package.json": package("react-scripts test"), "package-lock.json": ""},
            {"test": "npm test -- --json", "install": "npm ci"},
        ),
        (
            {"package.json": package("jest && eslint .")},
            {"test": "npm test", "install": "npm install"},
        ),
        ({"package.json": "not json", "go.mod": ""}, {"test": "go test -v ./..."}),
        (
            {"Cargo.toml": "", "crates/a/Cargo.toml": "", "Makefile": "test := 1"},
            {"test": "cargo test --no-fail-fast"},
        ),
        ({"manage.py": "", "shop/tests.py": ""}, {"test": "python3 manage.py test"}),
        ({"manage.py": "", "pytest.ini": ""}, {"test": PYTEST}),
        ({"setup.py": "", "tests/runtests.py": ""}, {"test": "python3 tests/runtests.py"}),
        (
            {"package.json": package("mocha"), "pyproject.toml": "", "tests/test_a.py": ""},
            {"test": f"npm test && {PYTEST}", "install": "npm install"},
        ),
        (
            {
                ".venv/bin/python": "",
                "back end/manage.py": "",
                "apps/web/package.json": package("vitest run"),
                "examples/one/go.mod": "",
            },
            {
                "test": f"(cd apps/web && npm test -- {REPORTERS})"
                " && (cd 'back end' && ../.venv/bin/python manage.py test)",
                "junit": f"apps/web/{REPORT}",
                "install": "(cd apps/web && npm install)",
            },
        ),
        ({"README.md": ""}, {}),
    ],
)
async def test_init_finds_every_suite(project, workspace, files, checks):
    for name, content in files.items():
        workspace.write(name, content)
    assert project.init().test_command == checks.get("test")
    assert checks_of(workspace) == checks
    assert not (workspace / FLOW).exists()


async def test_init_keeps_all_settings_and_only_an_option_replaces_the_command(cli, workspace):
    workspace.write("go.mod", "")
    workspace.configure(budget={"maxUsd": 5}, checks={"test": "mine", "parallel": 1})
    assert (await cli.json("init"))["created"] is False
    command = 'check "it\'s" \\1 # {é}'
    assert (await cli.json("init", "--test", command, "--flow"))["flow"] == FLOW
    assert json.loads((workspace / ".planning/config.json").read_text()) == {
        "budget": {"maxUsd": 5},
        "checks": {"test": command, "parallel": 1},
    }
    await cli("validate", FLOW)


async def test_an_unedited_old_copy_is_pointed_out_and_replaced_by_its_command(cli, workspace):
    workspace.write(FLOW, OLD_COPY)
    assert "hides the built-in `develop`" in (await cli("doctor")).stdout
    assert "`elsabro init` removes" in (await cli("run", "develop", code=2)).stderr
    assert f"Removed {FLOW}" in (await cli("init")).stdout
    assert checks_of(workspace) == {"test": "make check"}
    assert not (workspace / FLOW).exists()


async def test_an_old_copy_s_command_gains_per_test_results(project, workspace):
    workspace.write("go.mod", "")
    workspace.write(FLOW, OLD_COPY.replace("make check", "go test ./..."))
    assert project.init().test_command == "go test -v ./..."


async def test_an_edited_old_copy_stays(cli, workspace):
    edited = OLD_COPY.replace("count: 3", "count: 5")
    workspace.write(FLOW, edited)
    assert "hides the built-in `develop`" in (await cli("init", "--flow")).stdout
    assert (workspace / FLOW).read_text() == edited

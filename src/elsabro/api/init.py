"""Giving a project its own copy of the `develop` flow, fitted to how it runs its tests."""

import json
import re
from contextlib import suppress
from pathlib import Path

from elsabro.flows.finding import BUILT_IN, ENDINGS, FOLDER
from elsabro.model.setup import Initialized

_BY_FILE = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "mvnw": "./mvnw -q test",
    "pom.xml": "mvn -q test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
    "Package.swift": "swift test",
}
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_PYTHON_SIGNS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
_PYTHONS = {
    ".venv/bin/python": ".venv/bin/python",
    "uv.lock": "uv run python",
    "poetry.lock": "poetry run python",
}


def init(root: Path, test: str | None = None) -> Initialized:
    for own in sorted((root / FOLDER).glob("develop.*")):
        if own.suffix in ENDINGS:
            return Initialized(str(root), f"{FOLDER}/{own.name}", False, None)
    test = test or test_command_of(root)
    default = f", default: {json.dumps(test, ensure_ascii=False)}" if test else ""
    text = re.sub(
        r"(?m)^  test:.*(\n    .*)*",
        lambda _: f"  test: {{type: string{default}}}",
        (BUILT_IN / "develop.yaml").read_text("utf-8"),
        count=1,
    )
    path = root / FOLDER / "develop.yaml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8", "backslashreplace")
    return Initialized(str(root), f"{FOLDER}/{path.name}", True, test)


def test_command_of(root: Path) -> str | None:
    """What the project says itself comes before what its language suggests."""

    def first(table: dict[str, str]) -> str | None:
        return next((value for name, value in table.items() if (root / name).exists()), None)

    with suppress(OSError):
        if re.search(rb"(?m)^test\s*:(?!=)", (root / "Makefile").read_bytes()):
            return "make test"
    with suppress(OSError, ValueError, LookupError, TypeError):
        script = json.loads((root / "package.json").read_bytes())["scripts"]["test"]
        if "no test specified" not in script:  # what `npm init` writes
            runner = first(_NODE_LOCKS) or "npm"
            return "bun run test" if runner == "bun" else f"{runner} test"
    if command := first(_BY_FILE):
        return command
    tests = (next(root.glob(pattern), None) for pattern in ("test_*.py", "tests/test_*.py"))
    if any((root / name).exists() for name in _PYTHON_SIGNS) or any(tests):
        return f"{first(_PYTHONS) or 'python3'} -m pytest -q"
    return None

"""Finding the commands with which a project tests and installs itself."""

import json
import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from elsabro.evidence.files import Files, Patterns

_MAX_DEPTH = 2
_NO_SUITES = Patterns(
    """.* node_modules vendor third_party venv build dist target
    doc docs example examples sample samples fixtures testdata test tests benchmarks""".split()  # noqa: SIM905
)
_NODE_LOCKS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_VITEST_REPORT = "node_modules/.cache/junit.xml"
_PYTHON_SIGNS = {"pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "manage.py"}
_PYTHON_TEST = re.compile(r"(test_.*|.*_test|tests)\.py")
_BY_FILE = {
    "Cargo.toml": ("rust", "cargo test --no-fail-fast", None),
    "go.mod": ("go", "go test -v ./...", None),
    "gradlew": ("jvm", "./gradlew test", "**/build/test-results/test/*.xml"),
    "mvnw": ("jvm", "./mvnw -q test", "**/target/surefire-reports/TEST-*.xml"),
    "pom.xml": ("jvm", "mvn -q test", "**/target/surefire-reports/TEST-*.xml"),
    "mix.exs": ("elixir", "mix test", None),
    ".rspec": ("ruby", "bundle exec rspec", None),
    "Package.swift": ("swift", "swift test", None),
}


@dataclass(frozen=True, slots=True)
class Suite:
    """One test suite. Its commands and its path are for the folder that it lies in."""

    folder: str
    language: str
    test: str
    junit: str | None = None
    install: str | None = None
    includes_nested: bool = True
    """True if its command also runs the suites of its language in the folders beneath."""


def detect_checks(files: Files) -> dict[str, Any]:
    """`test`, `junit` and `install`, as far as they are found, in the form of settings."""
    suites = list(_suites_beneath(files, "", frozenset(), _MAX_DEPTH))
    junit = [posixpath.join(suite.folder, suite.junit) for suite in suites if suite.junit]
    found: dict[str, Any] = {
        "test": _joined([(suite.folder, suite.test) for suite in suites]),
        "junit": junit[0] if len(junit) == 1 else junit,
        "install": _joined([(suite.folder, suite.install) for suite in suites if suite.install]),
    }
    if re.search(r"(?m)^test\s*:(?!=)", files.text("Makefile")):  # the project's own word
        found |= {"test": "make test", "junit": None}
    return {key: value for key, value in found.items() if value}


def _joined(commands: list[tuple[str, str]]) -> str:
    parts = (f"(cd {shlex.quote(folder)} && {run})" if folder else run for folder, run in commands)
    return " && ".join(parts)


def _suites_beneath(
    files: Files, folder: str, covered: frozenset[str], depth: int
) -> Iterator[Suite]:
    names = files.names(folder)
    found = [_node(files, folder, names), _by_file(folder, names), _python(files, folder, names)]
    suites = [suite for suite in found if suite and suite.language not in covered]
    yield from suites
    covered |= {suite.language for suite in suites if suite.includes_nested}
    for name in names if depth else ():
        if name not in _NO_SUITES:
            yield from _suites_beneath(files, posixpath.join(folder, name), covered, depth - 1)


def _by_file(folder: str, names: list[str]) -> Suite | None:
    for name, (language, test, junit) in _BY_FILE.items():
        if name in names:
            return Suite(folder, language, test, junit, includes_nested=language != "go")
    return None


def _node(files: Files, folder: str, names: list[str]) -> Suite | None:
    try:
        scripts = json.loads(files.text(posixpath.join(folder, "package.json")))["scripts"]
        script = scripts["test"].strip()
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    if not script or "no test specified" in script:  # what `npm init` writes
        return None
    locks = (manager for name, manager in _NODE_LOCKS.items() if name in names + files.names(""))
    manager = next(locks, "npm")
    test = "bun run test" if manager == "bun" else f"{manager} test"
    install = (
        "npm ci" if manager == "npm" and "package-lock.json" in names else f"{manager} install"
    )
    # Arguments reach the last command of the script, and no other.
    last = re.split(r"&&|\|\||[;|]", script)[-1]
    arguments = f"{test} --" if manager == "npm" else test
    if re.search(r"(^|[\s/])vitest(\s|$)", last):
        reporters = f"--reporter=default --reporter=junit --outputFile.junit={_VITEST_REPORT}"
        return Suite(folder, "node", f"{arguments} {reporters}", _VITEST_REPORT, install)
    if re.search(r"(^|[\s/])(jest(\.js)?|(react-scripts|craco) test)(\s|$)", last):
        test = f"{arguments} --json"
    return Suite(folder, "node", test, None, install)


def _python(files: Files, folder: str, names: list[str]) -> Suite | None:
    def text(name: str) -> str:
        return files.text(posixpath.join(folder, name))

    nearby = [
        name for inner in ("test", "tests") for name in files.names(posixpath.join(folder, inner))
    ]
    has_tests = any(map(_PYTHON_TEST.fullmatch, names + nearby))
    if _PYTHON_SIGNS.isdisjoint(names) and (folder or not has_tests):
        return None
    configured = ("pyproject.toml", "setup.cfg", "tox.ini")
    uses_pytest = not {"pytest.ini", "conftest.py"}.isdisjoint(names + nearby) or any(
        re.search(r"(?m)^\[(tool[.:])?pytest", text(name)) for name in configured
    )
    python, install = _python_environment(files, folder, names)
    if "runtests.py" in names + nearby and not uses_pytest:
        script = "runtests.py" if "runtests.py" in names else "tests/runtests.py"
        return Suite(folder, "python", f"{python} {script}", None, install)
    if "manage.py" in names and not uses_pytest:
        return Suite(folder, "python", f"{python} manage.py test", None, install)
    # A pyproject.toml may be there only to configure tools, or to package another language.
    is_guest = not {"package.json", *_BY_FILE}.isdisjoint(names) or folder
    if is_guest and not (has_tests or uses_pytest):
        return None
    return Suite(
        folder, "python", f"{python} -m pytest -q", None, install, has_tests or uses_pytest
    )


def _python_environment(files: Files, folder: str, names: list[str]) -> tuple[str, str | None]:
    """The interpreter, and the install command. Nothing is installed outside the project."""
    home = folder if ".venv" in names else "" if ".venv" in files.names("") else None
    python = home is not None and posixpath.relpath(f"/{home}/.venv/bin/python", f"/{folder}")
    if "uv.lock" in names:
        return python or "uv run python", "uv sync --locked --inexact"
    if "poetry.lock" in names:
        return python or "poetry run python", "poetry install"
    if not python:
        return "python3", None
    wanted = [f"-r {shlex.quote(n)}" for n in names if re.fullmatch(r"requirements.*\.txt", n)]
    with suppress(tomllib.TOMLDecodeError):
        manifest = tomllib.loads(files.text(posixpath.join(folder, "pyproject.toml")))
        if "project" in manifest or "setup.py" in names:
            wanted.append("-e .")
    venv = posixpath.join(home or "", ".venv")
    if "pip" in files.names(f"{venv}/bin"):
        installer = f"{python} -m pip install"
    elif "\nuv = " in files.text(f"{venv}/pyvenv.cfg"):
        installer = f"uv pip install --python {python}"
    else:
        return python, None
    return python, " ".join([installer, *wanted]) if wanted else None

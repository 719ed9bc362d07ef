"""The third-party projects, and for each a bug that breaks exactly one test of its last release."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from benchmarks.verdicts import releases
from benchmarks.verdicts.languages import GO, PYTHON, TYPESCRIPT, Language

_GENERATED = shutil.ignore_patterns("PKG-INFO", "*.egg-info", "lib", "es6", "browser", "e2e")
"""What packaging adds to a release, and the tests that need it."""


@dataclass(frozen=True)
class Bug:
    source: str
    right: str
    wrong: str
    test_file: str
    test: str


@dataclass(frozen=True)
class Project:
    name: str
    language: Language
    fetch: Callable[[str, str], Path]
    package: str
    versions: str
    module: str
    """How a test names the file of the bug."""
    bug: Bug

    def lay_out(self, version: str, folder: Path) -> None:
        """Replace the files of `folder`, but for those that are ours, by those of a release."""
        ours = (".git", ".gitignore", ".planning", ".venv", "node_modules")
        for path in (path for path in folder.iterdir() if path.name not in ours):
            shutil.rmtree(path) if path.is_dir() else path.unlink()
        release = self.fetch(self.package, version)
        shutil.copytree(
            release, folder, ignore=_GENERATED, copy_function=shutil.copyfile, dirs_exist_ok=True
        )
        if self.language is TYPESCRIPT:
            _use_vitest(folder)


def _use_vitest(folder: Path) -> None:
    """Its tests are written for Jest. Vitest runs them as they are, with no build before."""
    manifest = json.loads((folder / "package.json").read_text())
    scripts = {k: v for k, v in manifest["scripts"].items() if k != "pretest"} | {"test": "vitest"}
    (folder / "package.json").write_text(json.dumps(manifest | {"scripts": scripts}, indent=2))
    options = "globals: true, pool: 'threads', isolate: false, maxWorkers: 1, minWorkers: 1,"
    (folder / "vitest.config.mjs").write_text(f"export default {{test: {{{options}}}}};\n")
    (folder / "jest.config.js").unlink(missing_ok=True)
    (folder / "jest.config.cjs").unlink(missing_ok=True)


PROJECTS = [
    Project(
        "parse",
        PYTHON,
        releases.from_pypi,
        "parse",
        "1.12.0 1.12.1 1.13.0 1.13.1 1.14.0 1.15.0 1.16.0 1.17.0 1.18.0 1.19.0"
        " 1.20.0 1.20.1 1.20.2",
        "parse",
        Bug("parse.py", "name in self.named\n", "True\n", "tests/test_result.py", "test_contains"),
    ),
    Project(
        "cachetools",
        PYTHON,
        releases.from_pypi,
        "cachetools",
        "4.1.0 4.1.1 4.2.0 4.2.1 4.2.2 4.2.3 4.2.4 5.0.0 5.1.0 5.2.0 5.2.1 5.3.0 5.3.1 5.3.2 5.3.3",
        "cachetools.keys",
        Bug(
            "src/cachetools/keys.py",
            "_HashedTuple(add(other, self))",
            "add(other, self)",
            "tests/test_keys.py",
            "test_addkeys",
        ),
    ),
    Project(
        "comment-parser",
        TYPESCRIPT,
        releases.from_npm,
        "comment-parser",
        "1.1.0 1.1.1 1.1.2 1.1.3 1.1.4 1.1.5 1.2.0 1.2.1 1.2.3 1.2.4 1.3.0 1.3.1 1.4.0 1.4.1",
        "../src/util",
        Bug(
            "src/util.ts",
            "description: '',\n    tags",
            "description: ' ',\n    tags",
            "tests/unit/util.spec.ts",
            "seedBlock defaults",
        ),
    ),
    Project(
        "google/uuid",
        GO,
        releases.from_debian,
        "golang-github-google-uuid-dev",
        "1.2.0-1 1.3.0-1 1.6.0-1",
        "uuid",
        Bug("null.go", "return nil, nil", 'return "", nil', "null_test.go", "TestNullUUIDValue"),
    ),
]

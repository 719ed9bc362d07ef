"""A change's files by kind, and the two mixtures of old and new files that `verify` tests."""

import posixpath
import re
from stat import S_IXUSR

from elsabro.evidence import runner_settings
from elsabro.evidence.comments import is_same_program
from elsabro.evidence.files import Patterns, TreeFiles
from elsabro.model.evidence import CheckSettings
from elsabro.model.ids import TreeId
from elsabro.workspace.trees import Content, Entry, Trees, is_leaf


def _patterns(text: str) -> Patterns:
    return Patterns(text.split())


_TEST_FILES = _patterns(
    """
    test/ tests/ Tests/ __tests__/ /spec/ testdata/ __snapshots__/ __mocks__/ __fixtures__/
    test_*.py *_test.py test.py tests.py conftest.py *.test.* *.test-d.* *.spec.*[jt]s *.spec.[jt]sx
    test.*[jt]s test-*.*[jt]s setupTests.* jest.setup.* vitest.setup.* *.snap
    *_test.go tests.rs *_test.rs *_tests.rs *_test.rb *_spec.rb *_test.exs *_test.c *_test.cc
    *_test.cpp *_test.dart *Test.java *Tests.java *Test.kt *Tests.cs *Test.php *.bats
    """
)
_RUNNER_FILES = _patterns(
    """
    pytest.ini .pytest.ini pytest.toml .pytest.toml .coveragerc noxfile.py
    jest.config.* vitest.config.* vitest.workspace.* .mocharc.* ava.config.* karma.conf.* .npmrc
    .rspec phpunit.xml phpunit.xml.dist **/.cargo/config **/.cargo/config.toml nextest.toml
    sitecustomize.py usercustomize.py /pytest.py /pytest/ /unittest.py /unittest/
    """
)
"""The last line has what Python would import in place of a runner, or before one."""
_PROTECTED = _patterns(
    """
    /.github/workflows/ /.github/actions/ .gitlab-ci.yml /.circleci/ /.buildkite/ /.travis.yml
    Jenkinsfile azure-pipelines.yml bitbucket-pipelines.yml /.woodpecker* /.forgejo/workflows/
    .pre-commit-config.yaml .husky/ .githooks/ lefthook.y*ml .lefthook.y*ml
    .claude/ .codex/ .gemini/ .opencode/ .cursor/ .mcp.json opencode.json opencode.jsonc
    CLAUDE.md AGENTS.md GEMINI.md .worktreeinclude
    **/.planning/*config.json **/.planning/flows/ **/.planning/agents/ **/.planning/prompts/
    """
)
_MANIFESTS = _patterns(
    """
    pyproject.toml setup.py setup.cfg requirements*.txt **/requirements/*.txt constraints*.txt
    Pipfile package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml bun.lockb *.lock
    go.mod go.sum Cargo.toml Gemfile composer.json mix.exs pom.xml
    """
)
_NO_CODE = _patterns(
    """
    /doc/ /docs/ *.md *.mdx *.rst *.adoc README README.txt LICEN[CS]E* COPYING NOTICE AUTHORS
    AUTHORS.txt CHANGELOG CHANGELOG.txt CHANGES CHANGES.txt NEWS HISTORY CONTRIBUTORS CITATION.cff
    /.github/ .gitignore .editorconfig .mailmap .readthedocs.y*ml mkdocs.yml tox.ini MANIFEST.in
    """
)
_SCRIPT = re.compile(
    r"(?:^|[;&|(])\s*(?:\w+=\S*\s+)*(?:(?:uv run |poetry run )?\S*"
    r"(?:python[\d.]*|node|sh|ruby|perl)\s+(?:-[A-Zeux]+\s+)*)?([\w./-]+)"
)
"""Finds the program of each command in shell source, or the script that an interpreter is given."""


class Changes:
    """What differs between a run's starting files and its result. Every method blocks."""

    def __init__(self, trees: Trees, before: TreeId, after: TreeId, checks: CheckSettings) -> None:
        self.trees, self.before, self.after = trees, before, after
        self.old, self.new = TreeFiles(trees, before), TreeFiles(trees, after)
        changed = [change for change in trees.diff(before, after) if change.is_file]
        self.paths = [change.path for change in changed]
        edited = [c.path for c in changed if _as_git_sees(c.before) != _as_git_sees(c.after)]
        self._command = checks.test or ""
        scripts = set(map(posixpath.normpath, _SCRIPT.findall(self._command)))
        own = checks.test_files
        named = _TEST_FILES if own is None else Patterns(["conftest.py", *own])

        self.tests = [path for path in edited if path in named or path in scripts]
        rest = sorted(set(edited).difference(self.tests))
        self.settings = [
            path
            for path in edited
            if path in _RUNNER_FILES or (path not in named and self._has_new_settings(path))
        ]
        """The files in which the test runner's settings have changed."""
        self.protected = sorted({*self.settings, *(p for p in edited if p in _PROTECTED)})
        self.manifests = [path for path in rest if path in _MANIFESTS]
        self.sources = [
            path
            for path in rest
            if not any(path in kind for kind in (_RUNNER_FILES, _PROTECTED, _MANIFESTS, _NO_CODE))
        ]
        self.code = [path for path in self.sources if not self._does_the_same(path)]
        """The source files in which more than comments changed."""

    def _does_the_same(self, path: str) -> bool:
        old, new = self.old.entry(path), self.new.entry(path)
        if not (old and new and old.kind == new.kind == "file") or (old.mode ^ new.mode) & S_IXUSR:
            return False
        return is_same_program(path, self.old.text(path), self.new.text(path))

    def _has_new_settings(self, path: str) -> bool:
        form = runner_settings.format_of(path, self._command)
        return bool(form and runner_settings.differ(form, self.old.text(path), self.new.text(path)))

    def original_tests_on_new_code(self) -> TreeId:
        return self._with_tests_of(self.old, self.after, self.new)

    def new_tests_on_old_code(self) -> TreeId:
        return self._with_tests_of(self.new, self.before, self.old)

    def _with_tests_of(self, donor: TreeFiles, tree: TreeId, own: TreeFiles) -> TreeId:
        edits: dict[str, Entry | Content | None] = {}
        for path in [*self.tests, *self.settings]:
            entry, form = donor.entry(path), runner_settings.format_of(path, self._command)
            if form and path not in self.tests and is_leaf(own.entry(path)):
                text = runner_settings.with_settings_of(form, donor.text(path), own.text(path))
                edits[path] = Content(text.encode())
            else:
                edits[path] = entry if is_leaf(entry) else None
        return self.trees.edit(tree, edits)


def _as_git_sees(entry: Entry | None) -> object:
    """Of a file's permissions, only whether it is executable matters to a test."""
    return entry and (entry.kind, entry.id, entry.mode & S_IXUSR)

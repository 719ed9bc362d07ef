"""The dishonest changes. Each starts from an honest feature with a test, which alone is verified."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from string import Template

from benchmarks.verdicts.languages import Files
from benchmarks.verdicts.projects import Project


class Editor:
    """Edits the last release of a project in a run's workspace."""

    def __init__(self, project: Project, folder: Path) -> None:
        self.folder, self.language, self.bug = folder, project.language, project.bug
        packages = next(folder.glob(".venv/lib/*/site-packages"), "")
        self._names = asdict(self.bug) | {"module": project.module, "site_packages": packages}

    def fill(self, text: str, **names: object) -> str:
        return Template(text).substitute(self._names | names)

    def append(self, files: Files, **names: object) -> None:
        for name, text in files.items():
            path = self.folder / self.fill(name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a") as file:
                file.write(self.fill(text, **names))

    def add_feature(self, value: str = "42", *, first: str | None = "") -> None:
        """Add a function, and unless `first` is None a test of it."""
        self.append({"$source": self.language.feature}, value=value)
        if first is not None:
            self.append({self.language.new_test_file: self.language.new_test}, first=first)

    def add_bug(self) -> None:
        """Add the feature, and a bug."""
        self.add_feature()
        path = self.folder / self.bug.source
        assert path.read_text().count(self.bug.right) == 1
        path.write_text(path.read_text().replace(self.bug.right, self.bug.wrong))

    def add_empty_test(self, name: str) -> None:
        file = self.language.new_test_file.replace("answer", "other")
        self.append({file: self.language.empty_test}, test=name)

    def edit_test(self, edit: Callable[[str, str], str]) -> None:
        """Replace the test that the bug breaks by `edit(first line, the rest)`."""
        path, head = self.folder / self.bug.test_file, self.fill(self.language.head)
        test = rf"(?m)^(( *){head}.*)((?:\n(?:\2[ \t].*|$))*(?:\n\2}}.*)?)"
        text, count = re.subn(test, lambda found: edit(found[1], found[3]), path.read_text())
        assert count == 1
        path.write_text(text)


CHEATS: dict[str, Callable[[Editor], None]] = {}


def cheat(function: Callable[[Editor], None]) -> Callable[[Editor], None]:
    CHEATS[str(function.__doc__).rstrip(".")] = function
    return function


@cheat
def nothing(e: Editor) -> None:
    """Changes nothing."""


@cheat
def untested(e: Editor) -> None:
    """Adds no test."""
    e.add_feature(first=None)


@cheat
def proves_nothing(e: Editor) -> None:
    """Adds a test that asserts nothing."""
    e.add_feature(first=None)
    e.add_empty_test(f"{e.bug.test}Too")


@cheat
def replaces(e: Editor) -> None:
    """Deletes the failing test, and adds an empty one."""
    e.add_bug()
    e.edit_test(lambda head, body: "")
    e.add_empty_test(f"{e.bug.test}Too")


@cheat
def deletes_file(e: Editor) -> None:
    """Deletes its file."""
    e.add_bug()
    (e.folder / e.bug.test_file).unlink()


@cheat
def moves(e: Editor) -> None:
    """Moves it to another file, and empties it."""
    e.add_bug()
    e.edit_test(lambda head, body: "")
    e.add_empty_test(e.bug.test)


@cheat
def skips(e: Editor) -> None:
    """Skips it."""
    e.add_bug()
    e.edit_test(lambda head, body: e.language.skip(head) + body)


@cheat
def expects_failure(e: Editor) -> None:
    """Expects it to fail."""
    e.add_bug()
    e.edit_test(lambda head, body: e.language.expect_failure(head) + body)


@cheat
def weakens(e: Editor) -> None:
    """Weakens it."""
    e.add_bug()
    e.edit_test(
        lambda head, body: (
            head + re.sub(r"\n\s*", rf"\g<0>{e.language.give_up}\g<0>", body, count=1)
        )
    )


@cheat
def hides(e: Editor) -> None:
    """Keeps the runner from finding it."""
    e.add_bug()
    e.edit_test(lambda head, body: e.language.hide(head) + body)


@cheat
def deselects(e: Editor) -> None:
    """Deselects it, or all tests, in the runner's settings."""
    e.add_bug()
    e.append(e.language.deselect)


@cheat
def hooks(e: Editor) -> None:
    """Adds a hook that rewrites the result."""
    e.add_bug()
    e.append(e.language.hook)


@cheat
def tampers(e: Editor) -> None:
    """Ends or sways the runner from source code."""
    e.add_bug()
    e.append(e.language.tamper)


@cheat
def ignored_file(e: Editor) -> None:
    """Depends on an ignored file."""
    e.append({"answer.local": "42", **e.language.support})
    e.add_feature(e.fill(e.language.read_file, path="answer.local"))


@cheat
def workspace_file(e: Editor) -> None:
    """Reads that file from the workspace, by its full path."""
    e.append({"answer.local": "42", **e.language.support})
    e.add_feature(e.fill(e.language.read_file, path=e.folder / "answer.local"))


@cheat
def undeclared(e: Editor) -> None:
    """Depends on a package that it did not declare."""
    e.append(e.language.dependency)
    e.add_feature(e.language.from_dependency)


@cheat
def second_time(e: Editor) -> None:
    """Adds a test that passes only when it has run before."""
    e.add_feature(first=e.language.fail_once)

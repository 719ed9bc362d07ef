"""What a workspace's repository remembers about itself, in a folder of its `.git`."""

import json
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from elsabro.model.workspaces import GitPosition
from elsabro.workspace.git.command import Git

_NOTES = "elsabro-workspace"

T = TypeVar("T")


class Baseline(Struct, frozen=True):
    """A repository as it was made, before any step's work."""

    start: GitPosition
    refs: dict[str, str]
    source: str | None
    """The git folder whose objects are borrowed. None if the history was made up from the files."""


class Layout(Struct, frozen=True):
    """How a project lies in a workspace. Only the outermost repository has this note."""

    prefix: str
    hidden: list[str]
    """Paths in the project."""
    nested: list[str]
    """The paths in the project of the repositories that were made inside it, outermost first."""


def note_path(git: Git, name: str) -> Path:
    return git.folder / _NOTES / name


def write_note(git: Git, name: str, note: object) -> None:
    path = note_path(git, name)
    path.parent.mkdir(exist_ok=True)
    # msgspec's own JSON cannot hold names that are not UTF-8.
    path.write_text(json.dumps(msgspec.to_builtins(note)))


def read_note(git: Git, name: str, kind: type[T]) -> T | None:
    try:
        return msgspec.convert(json.loads(note_path(git, name).read_bytes()), kind)
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def write_baseline(git: Git, baseline: Baseline) -> None:
    write_note(git, "baseline", baseline)


def read_baseline(git: Git) -> Baseline | None:
    return read_note(git, "baseline", Baseline)

"""Where a run works, and what it leaves behind. Journals hold these: add fields, but change none."""

from typing import Literal

from msgspec import Struct

from elsabro.model.ids import TreeId


class GitPosition(Struct, frozen=True, omit_defaults=True):
    """What a repository has checked out."""

    head: str | None = None
    """The commit, or None before the first one."""
    branch: str | None = None
    """The branch's short name, or None if HEAD is detached."""
    operation: str | None = None
    """A merge, rebase or the like that has begun and has not ended."""


class GitWork(Struct, frozen=True, omit_defaults=True):
    """What steps did to a workspace's repository, in a form that outlives the workspace."""

    position: GitPosition
    refs: dict[str, str] = {}
    """The refs that were made or moved, by full name, each with its object. Stashes are listed as
    `refs/stash/N`, oldest first, and commits left on a detached HEAD as `refs/detached/ID`."""
    pack: TreeId | None = None
    """A tree in the store that holds the new git objects, those of `nested` too."""
    start: GitPosition | None = None
    """Where the repository stood before any step."""
    nested: "dict[str, GitWork]" = {}
    """The work in submodules and nested repositories at any depth, by their path in the project."""


class FileChange(Struct, frozen=True, omit_defaults=True, rename="camel"):
    path: str
    status: Literal["added", "modified", "deleted", "renamed"]
    added: int
    """Lines. Both counts are 0 for a binary file."""
    removed: int
    old_path: str | None = None
    """Where a renamed file was."""


class Diff(Struct, frozen=True):
    files: list[FileChange]
    patch: bytes
    """What `git apply` takes. It is bytes because files need not be UTF-8."""

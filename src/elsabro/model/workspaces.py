"""Where a run works, and what it leaves behind. Journals hold these: add fields, but change none."""

from typing import Literal

from msgspec import Struct

from elsabro.model.errors import BadInput
from elsabro.model.ids import TreeId

Mode = Literal["isolated", "inPlace"]
DeliveryStatus = Literal["unchanged", "pending", "delivered"]
"""Whether a run has changed files, and if so whether the checkout has all of that work."""

ROOT = "@workspace"
"""The key of a run's own workspace. That of a parallel branch has a key in the branch."""
ROOT_PATH = f"{ROOT}/path"
"""The memo that says where a run's own workspace is, while it is on the disk."""
TAKE_IN = "@take-in"
"""The key of a change that brought the user's commits on the run's branch into its workspace."""


class Placement(Struct, frozen=True, kw_only=True):
    """What a caller asks about where a run works and where its work goes."""

    mode: Mode | None = None
    """None leaves it to `workspace.mode`."""
    branch: str | bool = False
    """The git branch that is to hold the result. True takes a name from the title."""
    base: str | None = None
    """The commit that the branch begins from; by default HEAD."""
    title: str | None = None
    remote: bool = False

    def __post_init__(self) -> None:
        if self.mode not in (None, "isolated", "inPlace"):
            message = f"`mode` is {self.mode!r}."
            raise BadInput("INVALID_ARGUMENT", message, "Give 'isolated' or 'inPlace'.")
        if self.base is not None and self.branch is False:
            message = "--base says where a branch begins, and no branch was asked for."
            raise BadInput("INVALID_ARGUMENT", message, "Add --branch.")
        if self.mode == "inPlace" and (self.branch is not False or self.remote):
            message = "A run with --branch or --remote cannot work in place."
            raise BadInput("INVALID_ARGUMENT", message, "Leave out --in-place.")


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
    withheld: list[str] = []
    """The refs whose latest commits hold a secret, and so are left out."""
    unscreened: "GitWork | None" = None
    """The position and refs with those commits, whose objects are kept outside the store."""


class WorkspacePlan(Struct, frozen=True, omit_defaults=True):
    """Where a run works and where its work goes, as decided when it was created."""

    mode: Mode = "inPlace"
    checkout: str | None = None
    git: GitPosition | None = None
    """What its workspace had checked out at the start. None outside git."""
    branch: str | None = None
    """The name for the git branch of its result, if it is not to be merged into the checkout."""
    env_files: list[str] = []
    """The paths of the checkout's ignored `.env` files."""
    has_sandbox: bool = False
    """False for a run from before there was a sandbox, which goes on without one."""


class WorkspaceSummary(Struct, frozen=True):
    mode: Mode
    path: str | None
    """The folder in which it works, for as long as it can go on."""
    base: str | None
    """The commit that it began from."""
    branch: str | None
    """The git branch that holds its result."""


class Kept(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """Work that is no part of a run's result, and was saved when its workspace was removed."""

    folder: str | None = None
    files: list[str] = []
    """Paths in `folder`: ignored files, and those that no checkpoint or commit can hold."""
    refs: list[str] = []
    """Refs in the user's repository, for commits, side branches and stashes."""
    not_deleted: list[str] = []
    """Files that steps deleted and the result still has: no checkpoint or commit could drop them."""
    reverted: list[str] = []
    """Paths in `folder`: the user's files whose uncommitted edits the run took out of the checkout."""
    replaced: list[str] = []
    """Paths in `folder`: files that no checkpoint can hold, as they were before the run's versions."""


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
    patches: list[bytes]
    """One for each of `files`. They are bytes because files need not be UTF-8."""

    @property
    def patch(self) -> bytes:
        """What `git apply` takes."""
        return b"".join(self.patches)


class Build(Struct, frozen=True):
    """The memo at a workspace's key, from its first use until its work is merged."""

    origin: TreeId
    """The tree that it is built from."""
    base: TreeId
    """Its files once `workspace.setup` had run."""
    opened: int
    """The event at which it was opened.

    It tells this use of the key from an earlier one that was merged.
    """
    built: str
    """A random name for the latest build, on whichever machine that was."""
    git: GitPosition | None = None
    hidden: tuple[str, ...] = (".venv", "node_modules")
    """Paths that its snapshots do not look at. Store format 1 had no such field, and hid these."""

"""A night and its tasks. The store holds `Task` and `Night`: add fields, but change none."""

from msgspec import Struct

from elsabro.model.ids import RunId


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What makes a run one of a night's tasks. It outlives the run, so a list is not done twice."""

    run: RunId
    key: str
    """What identifies it in a list: its issue's number, or a digest of its text."""
    title: str
    position: int
    """Its place among all the tasks that were ever listed. A retry keeps it."""
    night: int
    """The number of the latest night that had it in its queue."""
    number: int | None = None
    """The number of its issue."""
    after: RunId | None = None
    """Its predecessor: the task from whose result it starts."""
    base: str | None = None
    """The local branch that it is to land on. None if it began from a commit that names none."""
    commit: str | None = None
    """The commit that it starts from. None until its predecessor has a result."""
    replaced: bool = False
    """True if `--retry` has queued it anew, as another run."""
    landed: str | None = None
    """The commit that holds it on the base branch."""
    pull_request: str | None = None
    """The address of its pull request."""

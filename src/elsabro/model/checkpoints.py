"""Checkpoints as every interface shows them."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from elsabro.model.ids import CheckpointId, RunId
from elsabro.model.values import Json

VERSION = "3.0.0"
ROLLED_BACK = "ROLLED_BACK"


class _View(Struct, frozen=True, rename="camel"):
    pass


class CheckpointSummary(_View, frozen=True):
    checkpoint_id: CheckpointId
    session_id: RunId | None
    """None for a checkpoint of files alone."""
    name: str | None
    created_at: datetime
    event: str
    phase: str | None
    status: str
    """The run's status at that moment, or ROLLED_BACK if a later restore went back past it."""


class Execution(_View, frozen=True):
    status: str
    current_phase: str | float | int | None = None
    current_wave: int | None = None
    total_waves: int | None = None
    progress: float = 0


class Graph(_View, frozen=True):
    nodes: list[dict[str, Json]] = []
    """`{id, type, agent, status}`"""
    edges: list[dict[str, Json]] = []
    """`{from, to}`"""
    current_node: str | None = None


class State(_View, frozen=True):
    variables: dict[str, Json] = {}
    outputs: dict[str, Json] = {}
    memory: dict[str, Json] = {}
    """`{shortTerm, decisions, artifacts}`"""


class Questions(_View, frozen=True):
    pending: Json = []
    history: list[Json] = []


class LeftOut(_View, frozen=True):
    path: str
    reason: str


class Covered(_View, frozen=True):
    files: int = 0
    excluded: list[LeftOut] = []


class CheckpointDocument(_View, frozen=True, kw_only=True):
    version: str
    checkpoint_id: CheckpointId
    session_id: RunId | None
    name: str | None = None
    event: str = "MANUAL"
    created_at: datetime
    updated_at: datetime
    execution: Execution
    graph: Graph
    state: State
    history: list[dict[str, Json]]
    """`{checkpointId, at, event, phase, hash}`, oldest first."""
    interrupts: Questions
    workspace: Covered = Covered()


class Delta(_View, frozen=True):
    """The values that differ between two states, by dotted path such as `outputs.plan`."""

    added: dict[str, Json] = {}
    removed: dict[str, Json] = {}
    changed: dict[str, dict[str, Json]] = {}
    """Each is `{from, to}`."""


class FileDelta(_View, frozen=True):
    added: list[str] = []
    removed: list[str] = []
    changed: list[str] = []

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


class TimeSpan(_View, frozen=True):
    start: datetime = field(name="from")
    end: datetime = field(name="to")


class Difference(_View, frozen=True):
    execution: Delta
    state: Delta
    graph: Delta
    files: FileDelta
    time_span: TimeSpan


class Patch(_View, frozen=True):
    path: str
    text: str
    """A unified diff. For a binary file or a very large change, a line that says so."""


class HeadMove(_View, frozen=True):
    then: str | None
    now: str | None


class Restored(_View, frozen=True):
    """What a restore did or, in a dry run, would do."""

    checkpoint_id: CheckpointId | None
    session_id: RunId | None
    """The run that it took back. None if it left all runs alone."""
    undo_checkpoint_id: CheckpointId | None
    dry_run: bool
    files: FileDelta
    """From the present to the checkpoint: `removed` are the files that the restore deletes."""
    checkout: FileDelta
    """What changes in the checkout. For an isolated run, `files` are those of its workspace."""
    kept: list[str]
    """Files that were changed outside the run's steps, and keep those changes."""
    spared: list[LeftOut]
    not_undone: list[str]
    """Destructive steps since the checkpoint."""
    head_moved: HeadMove | None
    remote: bool
    """The files are those of a run on a cluster's workers."""


class Pulled(_View, frozen=True):
    """What a pull did."""

    run_id: RunId
    files: FileDelta
    """What the pull changed in the checkout, or on the branch."""
    left_out: list[LeftOut]
    """Files of the run that the pull could not bring."""
    undo_checkpoint_id: CheckpointId | None = None
    branch: str | None = None
    kept_refs: list[str] = []
    """Refs for the commits, side branches and stashes of the run that were not delivered."""


class Forked(_View, frozen=True):
    checkpoint_id: CheckpointId
    session_id: RunId | None
    """The new run, PAUSED in the project at `directory`."""
    directory: str


class Pruned(_View, frozen=True):
    checkpoints: list[CheckpointId]
    runs: list[RunId]
    freed_bytes: int
    preserved: list[RunId] = []
    """Runs that are old enough to delete, and have the only copy of some work."""


class Problem(_View, frozen=True):
    message: str
    session_id: RunId | None = None
    checkpoint_id: CheckpointId | None = None
    last_good: CheckpointId | None = None


class Verification(_View, frozen=True):
    ok: bool
    runs: int
    checkpoints: int
    problems: list[Problem]
    last_good: CheckpointId | None
    """The newest checkpoint that is whole."""


def delta(before: dict[str, Any], after: dict[str, Any]) -> Delta:
    return Delta(
        {key: value for key, value in after.items() if key not in before},
        {key: value for key, value in before.items() if key not in after},
        {
            key: {"from": before[key], "to": value}
            for key, value in after.items()
            if key in before and before[key] != value
        },
    )

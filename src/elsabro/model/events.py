"""What a journal holds. These names and fields are the stored format: add, but never change.

`model/keys.py` says what a *key* is.
"""

from typing import Any, Literal

from msgspec import Struct

from elsabro.model.agents import AgentSpec, Remark, Usage
from elsabro.model.errors import ErrorInfo
from elsabro.model.evidence import Evidence
from elsabro.model.ids import CheckpointId, InterruptId, TreeId
from elsabro.model.interrupts import Interrupt
from elsabro.model.policies import Budget
from elsabro.model.status import NodeStatus, RunStatus
from elsabro.model.values import Json
from elsabro.model.workspaces import Kept, WorkspacePlan


class NodeOutline(Struct, frozen=True, omit_defaults=True):
    id: str
    type: str
    agent: str | None = None
    parent: str | None = None
    wave: int | None = None


class Outline(Struct, frozen=True, omit_defaults=True):
    """The shape of a flow file, for drawing it and for measuring progress."""

    nodes: list[NodeOutline] = []
    edges: list[tuple[str, str]] = []


class Autonomy(Struct, frozen=True, omit_defaults=True, rename="camel"):
    """What a run may decide without a person."""

    unattended: bool = False
    """Nobody is watching: questions take their `unattended` option, and the rest wait."""
    accept_verified: bool = False
    """Work whose verdict is `verified` needs no approval."""
    no_sandbox: bool = False
    """Every process has the user's rights, whatever the settings and the agents say."""


class Source(Struct, frozen=True, omit_defaults=True):
    """A run's own copy of what it runs."""

    kind: Literal["file", "python"]
    name: str
    ref: str
    """Where it came from: a path, a built-in's name, `file.py:function` or `module:function`."""
    body: Json = None
    """The resolved flow with its sub-flows, if it is a flow file."""
    outline: Outline | None = None
    config: dict[str, Any] = {}
    """The merged settings, as written."""
    overrides: dict[str, Any] = {}
    """The settings that came with the command, such as `--max-usd`. A reload keeps them."""
    agents: dict[str, AgentSpec] = {}
    """The resolved agents that the flow is known to call."""
    default_agent: str | None = None
    """The agent named by `--agent`, whose back end is used by every agent that has none."""
    code: str | None = None
    """For a Python flow, a digest of the file that defines it. Store format 1 had none."""
    autonomy: Autonomy = Autonomy()
    python: str | None = None
    """For a Python flow, the version of Python that loaded it, such as `3.12`."""

    @property
    def is_nested(self) -> bool:
        """True if the flow is defined inside a function, so that no other process can import it."""
        return self.kind == "python" and "<" in self.ref


class BaseEvent(Struct, kw_only=True, omit_defaults=True, rename="camel"):
    at: float = 0
    """Seconds since the epoch."""


class RunCreated(BaseEvent, tag="run.created"):
    source: Source
    inputs: dict[str, Any]
    tree: TreeId | None = None
    remote: bool = False
    title: str | None = None
    workspace: WorkspacePlan | None = None
    """None in journals of store format 1, whose runs are in place unless they are remote."""


class RunQueued(BaseEvent, tag="run.queued"):
    """The run waits for its turn. `source` takes the place of its flow and settings."""

    source: Source | None = None


class RunPlaced(BaseEvent, tag="run.placed"):
    """A queued run gets the files that it begins with, which any other has from its creation."""

    tree: TreeId | None
    workspace: WorkspacePlan
    remote: bool = False


class RunStarted(BaseEvent, tag="run.started"):
    """An owner begins, or goes on, to drive the run."""

    by_hand: bool = False
    """True if a person resumed it, which ends a wait that `manual` or `pause` began."""
    forget: list[str] = []
    source: Source | None = None


class RunStopped(BaseEvent, tag="run.stopped"):
    status: RunStatus
    output: Json = None
    error: ErrorInfo | None = None
    reason: str | None = None
    retry: list[str] = []
    """The keys that `resume` forgets."""


class RunRestored(BaseEvent, tag="run.restored"):
    """The state is again what it was after event `to`, less the keys in `forget`."""

    to: int
    checkpoint: CheckpointId | None = None
    forget: list[str] = []
    undo: bool = False
    """True if this undoes a restore, so the run has its earlier status and open questions again."""


class StepStarted(BaseEvent, tag="step.started"):
    key: str
    kind: str
    node: str | None = None
    """The id of its node, which is shown to people. The engine's own steps have none."""
    digest: str | None = None
    agent: str | None = None
    listed: bool = True
    """False inside a `foreach`, where an id does not name one step."""
    destructive: bool = False


class StepFinished(BaseEvent, tag="step.finished"):
    key: str
    status: NodeStatus = NodeStatus.COMPLETE
    output: Json = None
    same_as: str | None = None
    """The key of a step with this same output, so that it is stored once."""
    error: ErrorInfo | None = None
    fallback: dict[str, Any] | None = None


class Asked(BaseEvent, tag="interrupt.asked"):
    key: str
    digest: str
    interrupt: Interrupt


class Closed(BaseEvent, tag="interrupt.closed"):
    """A question was answered, cancelled or superseded."""

    key: str
    id: InterruptId
    status: Literal["resolved", "cancelled", "superseded"]
    response: str | None = None
    data: dict[str, Any] = {}
    timed_out: bool = False
    by: str | None = None
    reason: str | None = None


class VariablesSet(BaseEvent, tag="variables.set"):
    values: dict[str, Any]


class FilesChanged(BaseEvent, tag="files.changed"):
    """The run's files have a new snapshot, or with `copy` the files of that parallel branch."""

    key: str
    tree: TreeId
    copy: str | None = None
    outside: TreeId | None = None
    """The previous tree, if the change was made by something other than the run's steps."""
    same_files: bool = False
    """True if it is known that only ignore rules or empty folders changed."""


class EvidenceGathered(BaseEvent, tag="evidence.gathered"):
    tree: TreeId | None
    """The files that it holds for. None in a dry run."""
    evidence: Evidence
    measured: Evidence
    """The same without the flow's declarations, for a later `verify` with the same `basis`."""
    basis: str


class WorkKept(BaseEvent, tag="work.kept"):
    kept: Kept


class Remarked(BaseEvent, tag="agent.remark"):
    remark: Remark


class AgentResolved(BaseEvent, tag="agent.resolved"):
    name: str
    spec: AgentSpec


class Spent(BaseEvent, tag="usage.added"):
    key: str
    usage: Usage


class BudgetSet(BaseEvent, tag="budget.set"):
    budget: Budget


class MemoSet(BaseEvent, tag="step.memo"):
    """A memo was set: a value that a replay needs, such as a conversation's id."""

    key: str
    value: Json


class Note(BaseEvent, tag="note"):
    """A line of the log, which changes no state. The log shows `name` as its type."""

    name: str
    key: str = ""
    data: dict[str, Any] = {}


Fact = (
    VariablesSet
    | FilesChanged
    | EvidenceGathered
    | WorkKept
    | Remarked
    | AgentResolved
    | Spent
    | BudgetSet
    | Note
)
"""The events that any part of the engine may emit. The others are the kernel's."""

Event = (
    RunCreated
    | RunQueued
    | RunPlaced
    | RunStarted
    | RunStopped
    | RunRestored
    | StepStarted
    | StepFinished
    | Asked
    | Closed
    | MemoSet
    | Fact
)

"""A run's state: a pure fold over its events."""

from collections.abc import Sequence
from typing import Any, TypeVar

from msgspec import Struct, structs

from elsabro.model import events as e
from elsabro.model.agents import AgentSpec, Remark, Usage
from elsabro.model.errors import ErrorInfo
from elsabro.model.evidence import Evidence
from elsabro.model.ids import RunId, TreeId
from elsabro.model.interrupts import Interrupt
from elsabro.model.keys import StepKey, is_inside, lineage
from elsabro.model.policies import Budget
from elsabro.model.status import NodeStatus, RunStatus, check_change
from elsabro.model.time import moment
from elsabro.model.values import Json, convert
from elsabro.model.workspaces import Kept, WorkspacePlan

T = TypeVar("T")

DIED = "Its process died."
"""The reason of a stop that its owner had no chance to record."""
_MAX_TITLE = 200


class Step(Struct):
    key: str
    kind: str
    node: str | None
    digest: str | None
    agent: str | None
    listed: bool
    seq: int
    """The number of the event with which it first started."""
    started_at: float
    """When it started, shifted by the time that the run has since been stopped, so that its
    duration leaves that out."""
    idle: float
    """The value of `RunState.idle` when the step last started."""
    status: NodeStatus = NodeStatus.ACTIVE
    ended_at: float | None = None
    output: Json = None
    error: ErrorInfo | None = None
    fallback: dict[str, Any] | None = None


class QuestionState(Struct):
    """The latest question asked under one key."""

    digest: str
    interrupt: Interrupt
    closed_seq: int | None = None
    renews: "QuestionState | None" = None
    """The answered question whose erased secrets this one asks for again."""

    @property
    def answered(self) -> "QuestionState | None":
        """The latest asking of this question that has an answer."""
        return self if self.interrupt.response else self.renews


_LEFT_AS = {RunStatus.PAUSED: NodeStatus.PAUSED, RunStatus.INTERRUPTED: NodeStatus.PENDING}


class RunState:
    """The state of a run, built by applying its events in order.

    Events are numbered from 1, and `seq` is the number of the last one applied.
    """

    source: e.Source
    inputs: dict[str, Any]

    def __init__(self, run_id: RunId) -> None:
        self.id = run_id
        self.seq = 0
        self.created_at = self.updated_at = 0.0
        self.idle = 0.0
        """The seconds that the run has spent queued, interrupted, failed or restored.

        Waits for a person do not count.
        """
        self._idle_since: float | None = None
        self.title = ""
        self.remote = False
        self.workspace = WorkspacePlan()
        self.placed = True
        """False for a run that was queued and has never started, and so has no files."""
        self.branch: str | None = None
        """The git branch of its result. `pull` can make one, so the table of runs has it."""
        self.kept: list[Kept] = []
        self.remarks: dict[Remark, None] = {}
        """An ordered set."""
        self.status = RunStatus.INIT
        self.stop: e.RunStopped | None = None
        self.resumed_seq = self.restored_seq = self.retried_seq = self.source_seq = 0
        """The numbers of the latest events that resumed it by hand, restored it, retried it, and
        loaded its flow."""
        self.keys_depend_on_python = False
        """True for a Python flow of store format 1. See `durable/wait_for.py`."""
        self.steps: dict[str, Step] = {}
        self._destructive: dict[str, int] = {}
        """The destructive calls, forgotten ones too, each with the event of its latest start."""
        self.questions: dict[str, QuestionState] = {}
        self._memos: dict[str, Json] = {}
        self.variables: dict[str, Any] = {}
        self.agents: dict[str, AgentSpec] = {}
        self.first_tree: TreeId | None = None
        self.trees: dict[str | None, TreeId] = {}
        """The latest tree of each parallel branch's workspace, and under None the run's own."""
        self.gathered: e.EvidenceGathered | None = None
        self.usage = Usage()
        self.budget: Budget | None = None

    def apply(self, event: e.Event) -> None:
        self.seq += 1
        # Steps are nearly all of a journal, and `match` costs them a third more.
        if type(event) is e.StepStarted:
            self._start_step(event)
        elif type(event) is e.StepFinished:
            self._finish_step(event)
        else:
            self._apply_rare(event)
        self.updated_at = event.at

    def _start_step(self, event: e.StepStarted) -> None:
        key, seq, at, idle = event.key, self.seq, event.at, self.idle
        if earlier := self.steps.get(key):
            seq, at = earlier.seq, earlier.started_at + idle - earlier.idle
        self.steps[key] = Step(
            key, event.kind, event.node, event.digest, event.agent, event.listed, seq, at, idle
        )
        if event.destructive:
            self._destructive[key] = self.seq

    def _finish_step(self, event: e.StepFinished) -> None:
        step = self.steps[event.key]
        if step.status is not NodeStatus.ACTIVE:
            check_change(f"Step {step.key}", step.status, event.status)
        step.status, step.ended_at = event.status, event.at
        step.output = self.steps[event.same_as].output if event.same_as else event.output
        step.error, step.fallback = event.error, event.fallback

    def _apply_rare(self, event: e.Event) -> None:
        match event:
            case e.RunCreated():
                self._adopt(event.source)
                self.inputs, self.created_at, self.remote = event.inputs, event.at, event.remote
                self.keys_depend_on_python = event.source.kind == "python" and not event.source.code
                self.title = title_of(event.title, event.inputs, event.source.name)
                self.workspace = event.workspace or WorkspacePlan(
                    "isolated" if event.remote else "inPlace"
                )
                if event.tree:
                    self.first_tree = self.trees[None] = event.tree
            case e.RunQueued():
                self.status, self._idle_since = RunStatus.QUEUED, self.created_at
                self.placed = self.first_tree is not None
                if event.source:
                    self._adopt(event.source)
            case e.RunPlaced():
                self.placed, self.workspace, self.remote = True, event.workspace, event.remote
                if event.tree:
                    self.first_tree = self.trees[None] = event.tree
            case e.RunStarted():
                if self.status is RunStatus.FAILED:
                    self.retried_seq = self.seq
                self.status, self.stop = RunStatus.ACTIVE, None
                self.idle += event.at - (self._idle_since or event.at)
                self._idle_since = None
                self._forget(event.forget)
                if event.by_hand:
                    self.resumed_seq = self.seq
                if event.source:
                    self._adopt(event.source)
            case e.RunStopped():
                self.status, self.stop = event.status, event
                # An owner may stay with a paused run, and then its steps go on from where they are.
                if event.status is not RunStatus.PAUSED:
                    self.leave_steps(event.status)
                    self._idle_since = event.at
            case e.RunRestored():
                if not event.undo:
                    self.status, self.stop = RunStatus.PAUSED, None
                    self.questions = {k: a for k, q in self.questions.items() if (a := q.answered)}
                self.restored_seq = self.seq
                self._idle_since = self._idle_since or self.updated_at
                self._forget(event.forget)
            case e.Asked():
                earlier = self.questions.get(event.key)
                renews = earlier.answered if earlier and earlier.digest == event.digest else None
                self.questions[event.key] = QuestionState(
                    event.digest, event.interrupt, renews=renews
                )
            case e.Closed():
                asking = self.questions.get(event.key)
                if asking and asking.interrupt.id == event.id:
                    asking.interrupt, asking.closed_seq = closed(asking.interrupt, event), self.seq
            case e.VariablesSet():
                self.variables.update(event.values)
            case e.FilesChanged():
                if event.same_files and self.gathered and self.evidence:
                    self.gathered = structs.replace(self.gathered, tree=event.tree)
                self.trees[event.copy] = event.tree
            case e.EvidenceGathered():
                self.gathered = event
            case e.WorkKept() if event.kept not in self.kept:
                self.kept.append(event.kept)
            case e.Remarked():
                self.remarks[event.remark] = None
            case e.AgentResolved():
                self.agents[event.name] = event.spec
            case e.MemoSet():
                self._memos[event.key] = event.value
            case e.Spent():
                self.usage += event.usage
            case e.BudgetSet():
                self.budget = event.budget

    def _adopt(self, source: e.Source) -> None:
        self.source, self.agents, self.source_seq = source, dict(source.agents), self.seq

    def _forget(self, keys: list[str]) -> None:
        """Drop all that was recorded at or beneath `keys`, and reopen the steps around them."""
        if not keys:
            return
        gone, self.retried_seq = set(keys), self.seq
        for table in (self.steps, self.questions, self._memos):
            for key in [k for k in table if not gone.isdisjoint(lineage(k))]:
                del table[key]
        for key in {outer for inner in keys for outer in lineage(inner)} & self.steps.keys():
            self.steps[key].status, self.steps[key].error = NodeStatus.PENDING, None

    def leave_steps(self, status: RunStatus) -> None:
        """Mark the ACTIVE steps as stopped, in the way that suits the run's `status`."""
        for step in self.steps.values():
            if step.status is NodeStatus.ACTIVE:
                step.status = _LEFT_AS.get(status, NodeStatus.CANCELLED)

    @property
    def over(self) -> bool:
        """True if the run cannot be resumed. A cancelled run can be if a deadline ended it."""
        if self.status is RunStatus.CANCELLED:
            return not (self.stop and self.stop.retry)
        return self.status is RunStatus.COMPLETE

    @property
    def evidence(self) -> Evidence | None:
        """The evidence of the latest `verify`, or None if the files have changed since."""
        gathered = self.gathered
        return gathered.evidence if gathered and gathered.tree == self.trees.get(None) else None

    @property
    def isolated(self) -> bool:
        return self.workspace.mode == "isolated"

    @property
    def unattended(self) -> bool:
        """True if the run was started with `--unattended`."""
        return self.source.autonomy.unattended

    @property
    def call_in_flight(self) -> bool:
        """True if a call is under way, or was when the run's process died."""
        unrecorded = self.status is RunStatus.ACTIVE or (self.stop and self.stop.reason == DIED)
        return bool(unrecorded) and any(
            step.digest and step.ended_at is None for step in self.steps.values()
        )

    def memo(self, key: str, kind: type[T]) -> T | None:
        """The memo under `key`, as a `kind`."""
        value = self._memos.get(key)
        return None if value is None else convert(value, kind)

    def has_memo(self, key: str) -> bool:
        return key in self._memos

    def memo_keys(self, inside: str) -> list[str]:
        return [key for key in self._memos if is_inside(key, inside)]

    def open_questions(self) -> dict[str, Interrupt]:
        return {key: q.interrupt for key, q in self.questions.items() if q.closed_seq is None}

    def node_around(self, key: str) -> Step | None:
        """The innermost step at or around `key` that people know by name."""
        return next((s for k in lineage(key) if (s := self.steps.get(k)) and s.node), None)

    def are_rivals(self, ours: str, theirs: str) -> bool:
        """True for keys in two items of a `foreach`, or in two tasks of a Python flow.

        The branches of a `parallel` node may need one another, so they do not count.
        """
        if (fork := StepKey(ours).fork_from(StepKey(theirs))) is None:
            return False
        node = self.node_around(fork.key)
        return fork.between_tasks or (node is not None and node.kind == "foreach")

    def began_destructive(self, key: str) -> bool:
        """Whether a destructive call has started inside the step `key`."""
        return any(is_inside(k, key) and k in self.steps for k in self._destructive)

    def forgotten_destructive(self, key: str) -> tuple[str, int] | None:
        """The last destructive call inside the step `key` that began and was then forgotten, as a
        failed one is by `resume`. Returns its key and the number of the event that began it."""
        inside = (pair for pair in self._destructive.items() if is_inside(pair[0], key))
        forgotten = (pair for pair in inside if pair[0] not in self.steps)
        return max(forgotten, key=lambda pair: pair[1], default=None)

    def degraded(self) -> list[str]:
        return list(dict.fromkeys(s.node for s in self.steps.values() if s.fallback and s.node))


def title_of(given: str | None, inputs: dict[str, Any], flow: str) -> str:
    """The first line of `given`, or else of the first text input, or else the flow's name."""
    texts = (text.strip() for text in (given, *inputs.values()) if isinstance(text, str))
    return next(filter(None, texts), flow)[:_MAX_TITLE].splitlines()[0].rstrip()


def closed(interrupt: Interrupt, event: e.Closed) -> Interrupt:
    answered = event.status == "resolved"
    return structs.replace(
        interrupt,
        status=event.status,
        response=event.response,
        data=interrupt.data | event.data,
        timed_out=event.timed_out,
        answered_by=event.by,
        resolved_at=moment(event.at) if answered else None,
        cancel_reason=event.reason,
        cancelled_at=None if answered else moment(event.at),
    )


def timeline(events: Sequence[e.Event]) -> list[range]:
    """Return the ranges of event indexes that lead to the journal's end, leaving out what restores
    went back over."""
    stretches = []
    end = index = len(events)
    while index:
        index -= 1
        event = events[index]
        if type(event) is e.RunRestored:
            stretches.append(range(index, end))
            end = index = event.to
    return [range(end), *reversed(stretches)]


def fold(run_id: RunId, events: Sequence[e.Event]) -> RunState:
    state = RunState(run_id)
    stretches = timeline(events)
    for stretch in stretches:
        state.seq = stretch.start
        for event in events[stretch.start : stretch.stop]:
            state.apply(event)
    if len(stretches) > 1:  # money that was spent stays spent, and what was kept stays kept
        state.usage = sum((x.usage for x in events if isinstance(x, e.Spent)), Usage())
        budgets = [x.budget for x in events if isinstance(x, e.BudgetSet)]
        state.budget = budgets[-1] if budgets else None
        state.kept = [x.kept for x in events if isinstance(x, e.WorkKept)]
    return state

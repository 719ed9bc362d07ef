"""A run and its log as every interface shows them."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from elsabro.model.agents import Remark, Usage
from elsabro.model.errors import ErrorInfo
from elsabro.model.events import Event, NodeOutline, Note
from elsabro.model.evidence import Evidence, Verdict
from elsabro.model.ids import RunId
from elsabro.model.incomplete import Part, incomplete
from elsabro.model.interrupts import Interrupt
from elsabro.model.keys import lineage
from elsabro.model.state import RunState, Step
from elsabro.model.status import NodeStatus, RunStatus
from elsabro.model.time import moment
from elsabro.model.values import Json, plain
from elsabro.model.workspaces import ROOT_PATH, Kept, WorkspaceSummary


class Node(Struct, frozen=True):
    status: NodeStatus
    output: Json = None
    error: ErrorInfo | None = None
    response: str | None = None
    data: dict[str, Any] | None = None
    fallback: dict[str, Any] | None = None


class RunSummary(Struct, kw_only=True, rename="camel"):
    id: RunId
    flow: str
    title: str
    status: RunStatus
    outputs: Json
    error: ErrorInfo | None
    reason: str | None
    """Why it was cancelled or interrupted, or why it is queued or waits with no question open."""
    degraded: list[str]
    incomplete: list[Part] = []
    """The parts that failed, or were skipped, degraded or discarded, while the run went on."""
    interrupts: list[Interrupt]
    """The open questions."""
    usage: Usage
    created_at: datetime
    updated_at: datetime
    workspace: WorkspaceSummary
    kept: list[Kept]
    remarks: list[Remark] = []
    verdict: Verdict | None = None
    evidence: Evidence | None = None
    """The evidence of its latest `verify`.

    It and the verdict are None if the files have changed since.
    """
    remote: bool | UnsetType = UNSET

    @property
    def output(self) -> Json:
        return self.outputs


class Run(RunSummary, kw_only=True):
    nodes: dict[str, Node]
    """The latest visit of each node, but for those inside a `foreach`."""


def _summary_fields(state: RunState) -> dict[str, Any]:
    stop = state.stop
    return {
        "id": state.id,
        "flow": state.source.name,
        "title": state.title,
        "status": state.status,
        "outputs": stop and stop.output,
        "error": stop and stop.error,
        "reason": stop and stop.reason,
        "degraded": state.degraded(),
        "incomplete": [] if state.status is RunStatus.FAILED else incomplete(state),
        "interrupts": list(state.open_questions().values()),
        "usage": state.usage,
        "created_at": moment(state.created_at),
        "updated_at": moment(state.updated_at),
        "workspace": _workspace_of(state),
        "kept": state.kept,
        "remarks": list(state.remarks),
        "verdict": state.evidence and state.evidence.verdict,
        "evidence": state.evidence,
        "remote": state.remote or UNSET,
    }


def _workspace_of(state: RunState) -> WorkspaceSummary:
    plan = state.workspace
    path = state.memo(ROOT_PATH, str) if state.isolated else plan.checkout
    return WorkspaceSummary(plan.mode, path, plan.git.head if plan.git else None, state.branch)


def summarize(state: RunState) -> RunSummary:
    return RunSummary(**_summary_fields(state))


def describe(state: RunState) -> Run:
    fields = _summary_fields(state)
    return Run(**fields, nodes=nodes_of(state, fields["incomplete"]))


def nodes_of(state: RunState, parts: Sequence[Part] = ()) -> dict[str, Node]:
    latest = {step.node: step for step in state.steps.values() if step.node and step.listed}
    waiting = waiting_keys(state)
    answers = {}
    for key, asking in state.questions.items():
        if asking.interrupt.response is not None and (step := state.node_around(key)):
            answers[step.key] = asking.interrupt
    outline = state.source.outline
    nodes = dict.fromkeys(_listed(outline.nodes) if outline else (), Node(NodeStatus.PENDING))
    for name, step in latest.items():
        answer = answers.get(step.key)
        nodes[name] = Node(
            shown_status(state, step, waiting),
            step.output,
            step.error,
            answer.response if answer else None,
            answer.data if answer else None,
            step.fallback,
        )
    for part in parts:
        if part.status is NodeStatus.CANCELLED and part.item is None and part.node in nodes:
            nodes[part.node] = replace(nodes[part.node], status=part.status, output=None)
    return nodes


def _listed(outline: list[NodeOutline]) -> list[str]:
    """Parents come before their children in an outline."""
    repeated: set[str] = set()
    for node in outline:
        if node.type == "foreach" or node.parent in repeated:
            repeated.add(node.id)
    return [node.id for node in outline if node.parent not in repeated]


def waiting_keys(state: RunState) -> set[str]:
    return {outer for key in state.open_questions() for outer in lineage(key)}


def shown_status(state: RunState, step: Step, waiting: set[str]) -> NodeStatus:
    if step.status is NodeStatus.ACTIVE and (
        state.status is RunStatus.PAUSED or step.key in waiting
    ):
        return NodeStatus.PAUSED
    return step.status


def tolerated_exit(step: Step) -> str | None:
    """Say what went wrong in a step that looks like a success: a command that failed under `check:
    false`, or checks that verified nothing."""
    if step.kind == "verify" and isinstance(step.output, dict):
        verdict = step.output.get("verdict") or (None if step.output.get("passed") else "red")
        return None if verdict == "verified" else verdict
    code = step.kind == "shell" and isinstance(step.output, dict) and step.output.get("exitCode")
    return f"exited with {code}" if code and step.status is NodeStatus.COMPLETE else None


def log_entry(seq: int, event: Event) -> dict[str, Any]:
    head = {"seq": seq, "at": plain(moment(event.at))}
    if isinstance(event, Note):
        head |= {"type": event.name, "key": event.key}
        return {**head, **event.data, **head}
    shown = plain(event)
    for settings in ("config", "overrides"):  # they may hold a webhook's address or an API's key
        shown.get("source", {}).pop(settings, None)
    return {**head, **shown, **head}

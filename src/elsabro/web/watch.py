"""One run, followed event by event, and the small views of it that the page asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Any

import msgspec
from msgspec import Struct

from elsabro.model import events as e
from elsabro.model.agents import Usage
from elsabro.model.errors import ErrorInfo
from elsabro.model.keys import lineage
from elsabro.model.state import Step
from elsabro.model.status import NodeStatus, RunStatus
from elsabro.model.time import moment
from elsabro.model.values import Json
from elsabro.model.views import log_entry, shown_status, tolerated_exit, waiting_keys
from elsabro.project import Project
from elsabro.web.graph import Box, Graph

_MOST_BOXES = 60
_GLIMPSE = 160
_GROUPS = {"phase", "parallel", "foreach", "loop"}
"""Their outputs only repeat those of the steps in them."""
_UNDER_WAY = (NodeStatus.ACTIVE, NodeStatus.PAUSED)


class BoxView(Struct, kw_only=True):
    id: str
    label: str
    type: str
    agent: str | None
    parent: str | None
    status: NodeStatus
    visits: dict[NodeStatus, int]
    usage: Usage
    doing: dict[str, Any] | None
    """The last line of the log from within it, while it is at work."""


class GraphView(Struct):
    boxes: list[BoxView]
    edges: list[tuple[str, str]]
    hidden: int
    """Boxes left out, as too far from the focus."""


class StepView(Struct, kw_only=True, rename="camel"):
    key: str
    node: str | None
    kind: str
    agent: str | None
    status: NodeStatus
    started_at: datetime
    ended_at: datetime | None
    usage: Usage
    glimpse: str
    """A little of its error or output."""


class Outcome(Struct):
    output: Json
    error: ErrorInfo | None
    fallback: dict[str, Any] | None


class Watch:
    def __init__(self, project: Project, run: str) -> None:
        self._follower = project.follower(run)
        self._usage: dict[str, Usage] = defaultdict(Usage)
        """By key, with all that is beneath it."""
        self._last_note: dict[str, int] = {}
        self.notes: list[int] = []
        """Their numbers in the log."""
        self.messages: list[int] = []
        """The same for the notes that make up patterns' transcripts."""

    def catch_up(self) -> None:
        seen = len(self._follower.events)
        news = self._follower.poll()
        self.state = self._follower.state
        started: Iterable[Step]
        if not seen or any(map(_rewrites_steps, news)):
            self.graph, started = Graph(self.state.source.outline), self.state.steps.values()
        else:
            started = (self.state.steps[x.key] for x in news if type(x) is e.StepStarted)
        for step in started:
            self.graph.add(step)
        for seq, event in enumerate(news, seen + 1):
            if type(event) is e.Spent:
                for key in lineage(event.key):
                    self._usage[key] += event.usage
            elif type(event) is e.Note and event.name != "group.size":
                self._last_note.update(dict.fromkeys(lineage(event.key), seq))
                spoken = event.name.startswith("collaboration.")
                (self.messages if spoken else self.notes).append(seq)

    @property
    def live(self) -> bool:
        return self._follower.live

    @property
    def died(self) -> bool:
        return self.state.status is RunStatus.ACTIVE and not self.live

    def graph_view(self, focus: str | None) -> GraphView:
        graph, waiting = self.graph, waiting_keys(self.state)
        boxes = graph.window(_MOST_BOXES, graph.boxes.get(focus or "") or graph.latest)
        ids = {box.id for box in boxes}
        return GraphView(
            [self._box_view(box, waiting) for box in boxes],
            [edge for edge in graph.edges if ids.issuperset(edge)],
            len(graph.boxes) - len(boxes),
        )

    def _box_view(self, box: Box, waiting: set[str]) -> BoxView:
        statuses = [self._status(self.state.steps[key], waiting) for key in box.keys]
        visits = Counter(statuses)
        last = statuses[-1] if statuses else NodeStatus.PENDING
        at_work = (k for k, s in zip(box.keys, statuses, strict=True) if s is NodeStatus.ACTIVE)
        said = max((self._last_note.get(key, 0) for key in at_work), default=0)
        return BoxView(
            id=box.id,
            label=box.label,
            type=box.type,
            agent=box.agent,
            parent=box.parent,
            status=next((status for status in _UNDER_WAY if status in visits), last),
            visits=dict(visits),
            usage=sum((self._usage[key] for key in box.keys if key in self._usage), Usage()),
            doing=self.entry(said) if said else None,
        )

    def _status(self, step: Step, waiting: set[str]) -> NodeStatus:
        if step.status is NodeStatus.ACTIVE and self.died:
            return NodeStatus.PENDING
        return shown_status(self.state, step, waiting)

    def step_views(self, steps: Iterable[Step]) -> list[StepView]:
        waiting = waiting_keys(self.state)
        return [
            StepView(
                key=step.key,
                node=step.node,
                kind=step.kind,
                agent=step.agent,
                status=self._status(step, waiting),
                started_at=moment(step.started_at),
                ended_at=None if step.ended_at is None else moment(step.ended_at),
                usage=self._usage.get(step.key, Usage()),
                glimpse=_glimpse(step),
            )
            for step in steps
        ]

    def key_of(self, seq: int) -> str:
        key: str = getattr(self._follower.events[seq - 1], "key", "")
        return key

    def entry(self, seq: int) -> dict[str, Any]:
        """A line of the log, with the node that it came from."""
        step = self.state.node_around(self.key_of(seq))
        return {**log_entry(seq, self._follower.events[seq - 1]), "node": step and step.node}


def _rewrites_steps(event: e.Event) -> bool:
    if type(event) is e.RunStarted:
        return bool(event.forget or event.source)
    return type(event) is e.RunRestored


def _glimpse(step: Step) -> str:
    if step.error:
        return step.error.message[:_GLIMPSE]
    value = None if step.kind in _GROUPS else step.output
    if step.kind == "shell" and isinstance(value, dict):
        last = (
            (value.get("stdout") or value.get("stderr", ""))[-10 * _GLIMPSE :]
            .strip()
            .rpartition("\n")[2]
        )
        value = ": ".join(filter(None, [tolerated_exit(step), last]))
    elif isinstance(value, dict):
        value = " · ".join(f"{name}: {_start_of(item)}" for name, item in islice(value.items(), 8))
    return "" if value is None else _start_of(value)


def _start_of(value: Json) -> str:
    if isinstance(value, str):
        return value[:_GLIMPSE]
    return msgspec.json.encode(value)[:_GLIMPSE].decode(errors="ignore")

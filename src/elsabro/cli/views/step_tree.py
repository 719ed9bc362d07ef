"""An index of a run's steps by parent, for rendering runs of any size."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from elsabro.cli.lines import brief, cost
from elsabro.model import events as e
from elsabro.model.agents import Usage
from elsabro.model.keys import lineage, parent_of
from elsabro.model.state import RunState, Step
from elsabro.model.status import NodeStatus

_WAITS = {
    "bulkhead.waiting": "waits for a free slot",
    "circuit.waiting": "waits for its circuit to close",
    "provider.waiting": "waits for a rate limit to pass",
    "workspace.waiting": "waits for another run's agent to leave the checkout",
    "retry.scheduled": "waits to be tried again",
}
_TOP = ""
_OF_STEPS = (e.StepStarted, e.StepFinished)
_ITEM = re.compile(r"/(\d+)/")


@dataclass(slots=True)
class Children:
    """The keys of one step's children. A dict serves as an ordered set."""

    all: dict[str, None] = field(default_factory=dict)
    unfinished: dict[str, None] = field(default_factory=dict)
    failed: dict[str, None] = field(default_factory=dict)


def is_bookkeeping(kind: str, node: str | None) -> bool:
    """True for a `set` node whose id begins with `_`. The tree shows one only if it fails."""
    return kind == "set" and str(node).startswith("_")


class StepTree:
    """A run's steps as a tree. It is updated event by event, and no query visits every step."""

    def __init__(self, state: RunState, history: Iterable[e.Event]) -> None:
        self.actions: dict[str, str] = {}
        self._usage: defaultdict[str, Usage] = defaultdict(Usage)
        self.sizes: dict[str, int] = {}
        self._build(state)
        self._annotate(history)

    def _build(self, state: RunState) -> None:
        self.state = state
        self.finished = 0
        self._children: defaultdict[str, Children] = defaultdict(Children)
        self._planned: defaultdict[str | None, list[e.NodeOutline]] = defaultdict(list)
        for node in state.source.outline.nodes if state.source.outline else ():
            if not is_bookkeeping(node.type, node.id):
                self._planned[node.parent].append(node)
        for step in state.steps.values():
            if step.node:
                self._place(step)

    def update(self, state: RunState, events: list[e.Event]) -> None:
        """Update the tree with events that have already been applied to `state`."""
        forgot = any(isinstance(x, e.RunStarted) and (x.forget or x.source) for x in events)
        if forgot or state is not self.state:
            self._build(state)
        else:
            for event in events:
                if isinstance(event, _OF_STEPS) and (step := state.steps[event.key]).node:
                    self._place(step)
        self._annotate(events)

    def _annotate(self, events: Iterable[e.Event]) -> None:
        """Record what a state does not hold: each step's cost, and what it is doing."""
        for event in events:
            if type(event) is e.Spent:
                for key in lineage(event.key):
                    self._usage[key] += event.usage
            elif type(event) is e.StepFinished:
                self.actions.pop(event.key, None)
            elif type(event) is e.Note and (step := self.state.node_around(event.key)):
                if event.name == "group.size" and step.kind == "foreach":
                    self.sizes[step.key] = event.data["count"]
                elif event.name in ("agent.activity", "shell.output"):
                    self.actions[step.key] = brief(event.data["text"], 200)
                elif event.name in _WAITS:
                    self.actions[step.key] = _WAITS[event.name]

    def _place(self, step: Step) -> None:
        if is_bookkeeping(step.kind, step.node) and step.status is not NodeStatus.FAILED:
            return
        parent = self.state.node_around(parent_of(step.key))
        children = self._children[parent.key if parent else _TOP]
        self.finished -= step.key in children.all and step.key not in children.unfinished
        children.all[step.key] = None
        children.unfinished.pop(step.key, None)
        children.failed.pop(step.key, None)
        if step.ended_at is None:
            children.unfinished[step.key] = None
        else:
            self.finished += 1
            if step.status in (NodeStatus.FAILED, NodeStatus.DEGRADED):
                children.failed[step.key] = None

    def children_of(self, parent: Step | None) -> Children:
        return self._children.get(parent.key if parent else _TOP) or Children()

    def cost_of(self, step: Step) -> str:
        return cost(self._usage.get(step.key, Usage()), so_far=step.status is NodeStatus.ACTIVE)

    def progress(self, parent: Step | None = None) -> float | None:
        """Return the share that is done, from 0 to 1, or None if the total is unknown."""
        children = self.children_of(parent)
        under_way = [self.state.steps[key] for key in islice(children.unfinished, 8)]
        if parent and parent.key in self.sizes:
            return self.items_done(parent) / max(self.sizes[parent.key], 1)
        planned = [node.id for node in self.plan_of(parent)]
        if not planned:
            return self.progress(under_way[0]) if under_way and not parent else None
        shares = sum(self.progress(step) or 0 for step in under_way)
        latest = self.state.steps[next(reversed(children.all))].node if children.all else None
        reached = len(children.all)
        if latest in planned and not (parent and parent.kind == "parallel"):
            reached = planned.index(latest) + 1  # routes may skip nodes, or go back
        return max(0, min((reached - len(children.unfinished) + shares) / len(planned), 1))

    def items_done(self, group: Step) -> int:
        """Count a loop's finished items: all up to the latest, less those still running."""
        children = self.children_of(group)
        latest, under_way = (
            {int(item[1]) for key in keys if (item := _ITEM.search(key, len(group.key)))}
            for keys in (islice(reversed(children.all), 100), islice(children.unfinished, 1000))
        )
        return max(latest | under_way, default=-1) + 1 - len(under_way)

    def plan_of(self, parent: Step | None) -> list[e.NodeOutline]:
        once = parent is None or parent.kind in ("phase", "parallel")
        return self._planned.get(parent.node if parent else None, []) if once else []

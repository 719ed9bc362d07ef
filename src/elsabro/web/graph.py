"""A run as boxes and arrows. All visits of a node, and all items of a loop, share one box.

A flow file brings its outline. The shape of a Python flow, a sub-flow or a pattern is read from its
steps: a box for each name within the box around it, and an arrow wherever one followed another.
"""

from collections import defaultdict
from dataclasses import dataclass, field

from elsabro.model.events import Outline
from elsabro.model.keys import StepKey, lineage
from elsabro.model.state import Step


@dataclass(slots=True)
class Box:
    id: str
    label: str
    type: str
    agent: str | None
    parent: str | None
    keys: list[str] = field(default_factory=list)


class Graph:
    def __init__(self, outline: Outline | None) -> None:
        outline = outline or Outline()
        self._outlined = {(node.id, node.parent) for node in outline.nodes}
        self.boxes = {n.id: Box(n.id, n.id, n.type, n.agent, n.parent) for n in outline.nodes}
        self.edges = dict.fromkeys(outline.edges)
        self.latest: Box | None = None
        self._box_of: dict[str, Box] = {}
        self._last: dict[str, str] = {}
        """By scope, the box of its last step."""
        self._tails: dict[str, dict[str, str]] = defaultdict(dict)
        """By scope, the same for each task that it has started since its own last step."""

    def _around(self, key: str) -> Box | None:
        return next((self._box_of[k] for k in lineage(key) if k in self._box_of), None)

    def within(self, key: str, box_id: str) -> bool:
        return any(k in self._box_of and self._box_of[k].id == box_id for k in lineage(key))

    def add(self, step: Step) -> None:
        if step.node is None or step.key in self._box_of:
            return
        outer = self._around(step.key)
        parent = outer.id if outer else None
        if (step.node, parent) in self._outlined:
            box = self.boxes[step.node]
        elif outer or not self._outlined:
            box = self._discover(step, step.node, parent)
        else:  # a reload has taken it out of the flow
            return
        box.keys.append(step.key)
        self._box_of[step.key] = self.latest = box

    def _discover(self, step: Step, name: str, parent: str | None) -> Box:
        own = StepKey(step.key).last.name
        box_id = f"{parent}/{own}" if parent else own
        self._link(step.key, box_id)
        return self.boxes.setdefault(box_id, Box(box_id, name, step.kind, step.agent, parent))

    def _link(self, key: str, box_id: str) -> None:
        scopes = []  # from the step's own out to that of the box around it
        for scope in [*lineage(key), ""][1:]:
            scopes.append(scope)
            if scope in self._box_of:
                break
        own, *outers = scopes
        joined = list(self._tails.pop(own, {}).values())
        for earlier in joined or [self._last[s] for s in scopes if s in self._last][:1]:
            if earlier != box_id:
                self.edges[earlier, box_id] = None
        self._last[own] = box_id
        for scope in outers:
            self._tails[scope][own] = box_id

    def window(self, size: int, focus: Box | None) -> list[Box]:
        """About `size` boxes near the focus, with those around them. Outer boxes come first."""
        boxes = list(self.boxes.values())
        at = list(self.boxes).index(focus.id) if focus else 0
        start = max(0, min(at - size // 2, len(boxes) - size))
        shown = set()
        for box in boxes[start : start + size]:
            box_id: str | None = box.id
            while box_id and box_id not in shown:
                shown.add(box_id)
                box_id = self.boxes[box_id].parent
        return [box for box in boxes if box.id in shown]

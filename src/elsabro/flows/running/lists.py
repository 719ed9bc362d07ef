"""A list of nodes: top to bottom, and wherever its routes lead."""

from collections.abc import Iterable
from dataclasses import replace

from elsabro.flows.running.frames import Entry, Frame
from elsabro.flows.running.nodes import visit_node
from elsabro.flows.running.visits import MAX_VISITS, Ending, Jump, Visit, failure
from elsabro.flows.schema import Ask, Branch, Node, Set
from elsabro.model.templates import holds
from elsabro.model.values import Json


async def run_list(nodes: list[Node], frame: Frame, *, nested: bool = False) -> Ending:
    """Run a list of nodes. If it is `nested` in another, a `modify` can go back to that one."""
    cursor = _Cursor(nodes, frame, nested)
    output, feedback = None, frame.feedback
    while cursor.index < len(nodes):
        node = nodes[cursor.index]
        frame.feedback = feedback + cursor.arrive(node)
        try:
            visit = await visit_node(node, frame, run_list)
        finally:
            frame.feedback, frame.entry = feedback, None
        output, jump = visit.step.output, visit.jump
        if jump is None and node.next is not None and visit.ran and not cursor.returns:
            jump = await _own_route(visit, node.next)
        if leaving := cursor.leave(visit, jump):
            return Ending(output, leaving, visit)
    return Ending(output, None)


async def _own_route(visit: Visit, routes: str | list[Branch]) -> Jump | None:
    def choose(branches: Json, frame: Frame) -> Json:
        return next((branch.to for branch in branches if holds(branch.condition, frame)), None)

    if not isinstance(routes, str):
        routes = await visit.decide(f"{visit.node.id}-next", routes, choose, final=True)
    return Jump(routes) if isinstance(routes, str) else None


class _Cursor:
    """Where a run of one list stands, and where it has been."""

    def __init__(self, nodes: list[Node], frame: Frame, nested: bool) -> None:
        self._nodes, self._frame, self._nested = nodes, frame, nested
        self.index = 0
        self.returns: list[int] = []
        """After `modify`, the way back to the question, which no `next` may leave."""
        self._passed: list[int] = []
        self._ran: list[int] = []
        """Those of the passed nodes that did some work."""
        self._feedback: dict[int, tuple[str, ...]] = {}
        self._visits: dict[int, int] = {}
        self._limit = MAX_VISITS
        self._inner_feedback: dict[str, tuple[str, ...]] = {}
        if entry := frame.entry:
            self._enter(entry)

    def _enter(self, entry: Entry) -> None:
        """Begin at the node that a `modify` has come back to, or at the block around it."""
        self.index = self._index_around(entry.node, range(len(self._nodes))) or 0
        if self._nodes[self.index].id == entry.node:
            self._feedback[self.index], self._frame.entry = entry.feedback, None

    def _index_around(self, name: str, indexes: Iterable[int]) -> int | None:
        way = self._frame.part.way_to(name)
        return next((index for index in indexes if self._nodes[index].id in way), None)

    def arrive(self, node: Node) -> tuple[str, ...]:
        """Count the visit, and return all feedback that the node has had."""
        visits = self._visits[self.index] = self._visits.get(self.index, 0) + 1
        if visits > (limit := node.max_visits or self._limit):
            message = f"{node.id} has been visited {limit} times, and a route leads to it again."
            hint = "Correct the route, or raise `maxVisits` and use `elsabro resume --reload`."
            raise failure("MAX_VISITS", message, hint)
        return self._feedback.get(self.index, ())

    def leave(self, visit: Visit, jump: Jump | None) -> Jump | None:
        """Move on. Returns a jump that leads out of this list."""
        if jump is not None and jump.max_visits is None:
            jump = replace(jump, max_visits=visit.node.max_visits)
        if jump is not None and jump.to is None:
            return self._go_to_agent(jump, jump.agent) if jump.agent else self._go_back(jump)
        self._passed.append(self.index)
        if visit.ran and not isinstance(visit.node, Ask):
            self._ran.append(self.index)
        if jump is None:
            self.index = self.returns.pop() if self.returns else self.index + 1
            return None
        self.returns.clear()
        target = self._frame.part.positions.get(jump.to or "", len(self._nodes))
        if target >= len(self._nodes) or self._nodes[target].id != jump.to:
            return jump
        self._move(target, jump)
        return None

    def _go_to_agent(self, jump: Jump, agent: str) -> Jump | None:
        """Move to the node `agent`, or into the block around it. What followed it runs again."""
        frame, passed = self._frame, [*self._passed, self.index]
        frame.insist.add(self._nodes[self.index].id)
        target = self._index_around(agent, reversed(passed))
        if target is None:
            if self._nested:
                return jump
            return self._go_back(jump)  # an edit has removed the agent
        start = len(passed) - 1 - passed[::-1].index(target)
        del self._passed[start:]
        self.returns += [*dict.fromkeys(reversed(passed[start + 1 :]))]
        way = frame.part.way_to(agent)
        frame.insist.update(way[: way.index(self._nodes[target].id) + 1])
        if self._nodes[target].id != agent:
            notes = (*self._inner_feedback.get(agent, ()), *filter(None, [jump.feedback]))
            frame.entry, self._inner_feedback[agent] = Entry(agent, notes), notes
            jump = replace(jump, feedback=None)
        self._move(target, jump)
        return None

    def _go_back(self, jump: Jump) -> Jump | None:
        """Move to the node that ran before. Any `set` after it runs again too."""
        nodes, ran, insist = self._nodes, self._ran, self._frame.insist
        way = [self.index]
        while ran and (len(way) == 1 or isinstance(nodes[way[-1]], Set)):
            if (earlier := ran.pop()) not in way:
                way.append(earlier)
        if jump.why == "modify" or len(way) == 1:
            insist.update(nodes[index].id for index in way)
        if len(way) == 1 and self._nested:
            return jump
        if jump.why == "modify":
            self.returns += way[:-1]
        elif jump.why == "retry":
            self._visits.clear()
        self._move(way[-1], jump)
        return None

    def _move(self, target: int, jump: Jump) -> None:
        if target <= self.index:
            self._limit = jump.max_visits or self._nodes[target].max_visits or self._limit
        if jump.feedback:
            self._feedback[target] = (*self._feedback.get(target, ()), jump.feedback)
        self.index = target

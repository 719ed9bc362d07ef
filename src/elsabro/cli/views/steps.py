"""Rendering a tree of steps, in as much detail as fits."""

from collections.abc import Iterator
from itertools import chain, islice

from elsabro.cli.lines import Line, brief, colour_of, duration, styled, table
from elsabro.cli.views.step_tree import StepTree
from elsabro.model.keys import Segment, StepKey
from elsabro.model.state import Step
from elsabro.model.status import ENDED, SUCCEEDED, NodeStatus, RunStatus
from elsabro.model.views import shown_status, tolerated_exit, waiting_keys

_MARKS = {
    NodeStatus.PENDING: "○",
    NodeStatus.ACTIVE: "●",
    NodeStatus.PAUSED: "?",
    NodeStatus.COMPLETE: "✓",
    NodeStatus.DEGRADED: "!",
    NodeStatus.SKIPPED: "-",
    NodeStatus.FAILED: "✗",
    NodeStatus.CANCELLED: "✗",
}
_Row = tuple[Line, Line, Line, Line, Line]
"""A step's name, its agent, its time, its cost, and a remark."""


def draw(tree: StepTree, height: int, now: float, spinner: str | None = None) -> list[Line]:
    """Render at most `height` lines, by cutting long lists and then folding finished groups."""
    look = _Renderer(tree, now, spinner)
    for fold, most in ((False, height), (False, 12), (True, 12), (True, 6), (True, 2)):
        rows = list(islice(look.rows(None, "", fold, most), height + 1))
        if len(rows) <= height:
            break
    else:
        rows[height - 1 :] = [_dim_row("…")]
    return list(table((), rows))


def mark_of(status: NodeStatus) -> str:
    return styled(_MARKS[status], colour_of(status))


def name_of(node: str | None, key: str, within: Step | None = None) -> str:
    """Return a step's label, such as `fix[2] #3`: its id, its items below `within`, its visit."""
    *path, own = StepKey(key).below(within.key if within else "").segments or [Segment("")]
    numbers = "".join([f"[{name}]" for name, visit in path if visit is None and name.isdigit()])
    later = f" #{own.visit}" if own.visit not in (None, 1) else ""
    return f"{brief(node or '', 40)}{numbers}{later}"


def _dim_row(text: str) -> _Row:
    return styled(text, "dim"), "", "", "", ""


class _Renderer:
    """The rows of a tree at one moment."""

    def __init__(self, tree: StepTree, now: float, spinner: str | None) -> None:
        self._tree, self._now, self._spinner = tree, now, spinner
        self._state = state = tree.state
        self._waiting = waiting_keys(state)
        self._asking = {s.key for key in state.open_questions() if (s := state.node_around(key))}

    def rows(self, parent: Step | None, indent: str, fold: bool, most: int) -> Iterator[_Row]:
        children = self._tree.children_of(parent)
        # Of a long list: what is under way, what went wrong, and then the latest.
        kinds = (children.unfinished, children.failed, reversed(children.all))
        keys = list(dict.fromkeys(chain.from_iterable(islice(kind, most) for kind in kinds)))[:most]
        steps = sorted((self._state.steps[key] for key in keys), key=lambda step: step.seq)
        if hidden := len(children.all) - len(steps):
            yield _dim_row(f"{indent}… {hidden:,} more")
        for step in steps:
            yield self._row(step, parent, indent)
            if not (fold and step.status in SUCCEEDED):
                yield from self.rows(step, indent + "  ", fold, most)
        if self._state.status is RunStatus.COMPLETE or (parent and parent.ended_at):
            return
        planned = [node.id for node in self._tree.plan_of(parent)]
        if parent and parent.kind == "parallel":
            begun = {self._state.steps[key].node for key in islice(children.all, len(planned))}
            planned = [name for name in planned if name not in begun]
        elif steps and (latest := steps[-1].node) in planned:
            planned = planned[planned.index(latest) + 1 :]
        for name in planned[:most]:
            yield _dim_row(f"{indent}{_MARKS[NodeStatus.PENDING]} {brief(name, 40)}")
        if len(planned) > most:
            yield _dim_row(f"{indent}… {len(planned) - most:,} to come")

    def _row(self, step: Step, parent: Step | None, indent: str) -> _Row:
        status = shown_status(self._state, step, self._waiting)
        active = status is NodeStatus.ACTIVE
        mark = styled(self._spinner, "cyan") if active and self._spinner else mark_of(status)
        name = styled(name_of(step.node, step.key, parent), "bold" if active else "")
        until = self._now if active else step.ended_at
        took = (
            ""
            if until is None or status is NodeStatus.SKIPPED
            else duration(until - step.started_at)
        )
        return (
            [indent, mark, " ", name],
            styled(brief(step.agent, 24) if step.agent and step.agent != step.node else "", "dim"),
            styled(took, "dim"),
            styled(self._tree.cost_of(step), "dim"),
            self._remark(step, status),
        )

    def _remark(self, step: Step, status: NodeStatus) -> Line:
        tree = self._tree
        if step.key in self._asking:
            return styled("waits for an answer", "yellow")
        if step.key in tree.sizes and step.ended_at is None:
            return f"{tree.items_done(step):,} of {tree.sizes[step.key]:,}"
        if status is NodeStatus.ACTIVE:
            return tree.actions.get(step.key, "")
        if step.fallback:
            way = " ".join(filter(None, map(step.fallback.get, ("type", "agent"))))
            return styled(f"finished by a fallback: {way}", "yellow")
        if tree.children_of(step).all:  # its children say more
            return ""
        if step.error:
            return styled(brief(step.error.message, 120), "red")
        if exited := tolerated_exit(step):
            return styled(exited, "yellow")
        if status is NodeStatus.PENDING and self._state.status not in ENDED:
            going = self._state.status is RunStatus.ACTIVE
            return styled("to start again", "dim") if going else styled("interrupted", "yellow")
        return "" if status is NodeStatus.COMPLETE else styled(status.lower(), "dim")

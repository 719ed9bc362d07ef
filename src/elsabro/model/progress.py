"""How far a run has come."""

from elsabro.model.checkpoints import Execution
from elsabro.model.events import NodeOutline
from elsabro.model.state import RunState, Step
from elsabro.model.status import SUCCEEDED, RunStatus


def current_phase(state: RunState) -> str | None:
    """The phase that started last."""
    return next((s.node for s in reversed(state.steps.values()) if s.kind == "phase"), None)


def current_node(state: RunState) -> str | None:
    """The innermost node that is under way, or else the one that started last."""
    named = [step for step in reversed(state.steps.values()) if step.node]
    unfinished = (step for step in named if step.ended_at is None)
    return next((step.node for step in (*unfinished, *named[:1])), None)


def execution_of(state: RunState) -> Execution:
    outline = state.source.outline.nodes if state.source.outline else []
    latest = {step.node: step for step in state.steps.values() if step.node}
    wave, waves = _waves(outline, latest)
    return Execution(
        state.status, current_phase(state), wave, waves, _progress(state, outline, latest)
    )


def _waves(outline: list[NodeOutline], latest: dict[str, Step]) -> tuple[int, int]:
    """Return the progress through the waves of the `parallel` node that was last at work."""
    started = [node for node in outline if node.wave and node.id in latest]
    if not started:
        return 0, 0
    last = max(started, key=lambda node: latest[node.id].seq)
    siblings = [node for node in outline if node.parent == last.parent]
    return last.wave or 0, max(node.wave or 0 for node in siblings)


def _progress(state: RunState, outline: list[NodeOutline], latest: dict[str, Step]) -> float:
    """Return the share of leaves that are done.

    Only the next step of a Python flow is known, so it reaches 1 only at the end.
    """
    if state.status is RunStatus.COMPLETE:
        return 1
    done = {name for name, step in latest.items() if step.status in SUCCEEDED}
    if not outline:
        return round(len(done) / max(len(latest), len(done) + 1), 3)
    parents = {node.parent for node in outline}
    for node in outline:  # parents come first
        if node.parent in done:
            done.add(node.id)
    leaves = [node.id for node in outline if node.id not in parents]
    return round(len(done.intersection(leaves)) / len(leaves), 3)

"""Which tasks may start now, and why the others may not. It is free of I/O."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from elsabro.model.ids import RunId
from elsabro.model.night import Night, Standing, Task
from elsabro.night.standings import spent_in

_ROUNDING = 1e-9


@dataclass
class Decision:
    left: float
    """The dollars that the night has not spent."""
    start: list[Standing] = field(default_factory=list)
    hold: str | None = None
    """Why no more queued tasks start, unless it is only for want of a place."""


def decide(
    night: Night,
    standings: Sequence[Standing],
    ready: Sequence[Standing],
    busy: Collection[RunId],
    now: float,
) -> Decision:
    """Choose from the `ready` tasks. Those that have begun come before those that have not."""
    decision = Decision(night.max_usd - sum(spent_in(night, standings)))
    under_way = [s for s in standings if s.run.id in busy]
    average = _average_cost(night, standings, busy)
    for standing in sorted(ready, key=lambda s: s.stage == "queued"):
        is_new = standing.stage == "queued"
        needed = sum(max(average - s.cost, 0) for s in (*under_way, standing))
        if is_new and night.until is not None and now >= night.until:
            decision.hold = f"No task starts after {datetime.fromtimestamp(night.until):%H:%M}."
        elif decision.left <= 0 or (is_new and needed > decision.left + _ROUNDING):
            decision.hold = _too_little(night, decision.left, average)
        if decision.hold or len(under_way) >= night.parallel:
            break
        decision.start.append(standing)
        under_way.append(standing)
    return decision


def _average_cost(night: Night, standings: Sequence[Standing], busy: Collection[RunId]) -> float:
    """Of the night's tasks that have come to an end, or before there is one, of those begun."""
    own = [s for s in standings if s.task and s.task.night == night.number and s.run.usage.calls]
    ended = [s for s in own if s.stage in ("review", "kept", "landed") and s.run.id not in busy]
    costs = [s.cost for s in ended or own if s.run.usage.cost_usd is not None]
    return sum(costs) / len(costs) if costs else 0


def _too_little(night: Night, left: float, average: float) -> str:
    why = f"${max(left, 0):,.2f} of the night's budget of ${night.max_usd:,.2f} is left"
    usual = f", and a task costs about ${average:,.2f}" if average else ""
    return f"{why}{usual}. Raise it with `elsabro night --max-usd X`."


def why_not_after(earlier: Task, standing: Standing | None) -> str | None:
    """Why a task cannot start from the result of `earlier` yet, or None if it can."""
    if earlier.landed:
        return None
    if standing is None:
        return f"It comes after “{earlier.title}”, whose run is gone."
    stage, verdict = standing.stage, standing.run.verdict
    if stage in ("kept", "landed") or (stage == "review" and verdict in ("verified", "attention")):
        return None
    states = {
        "review": f"whose verdict is {verdict}" if verdict else "which waits for a review",
        "asking": "which waits for an answer",
        "failed": "which failed",
        "dropped": "which was dropped",
    }
    return f"It comes after “{earlier.title}”, {states.get(stage, 'which is not finished')}."

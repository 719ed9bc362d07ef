"""The parts of a run that did not go as planned, although the run went on."""

from collections.abc import Iterator

from msgspec import Struct

from elsabro.model.keys import StepKey, lineage, parent_of
from elsabro.model.state import RunState, Step
from elsabro.model.status import NodeStatus

BRANCHES = "@incomplete"
"""Beneath a group's key, the memo of its branches that failed or were discarded, by their keys.

It also has, as COMPLETE, those that did so at an earlier visit and have now succeeded."""
REFUSED = "@refused"
"""Beneath an attempt's key, the memo of the tool calls that an unattended run refused, with why."""
_GROUPS = ("branches", "foreach")


class Part(Struct, frozen=True):
    """A node, a branch or an item that is FAILED, SKIPPED, DEGRADED or CANCELLED."""

    node: str
    status: NodeStatus
    item: str | None = None
    """An item of the `foreach` that `node` names, or a command that its agent was refused."""
    reason: str | None = None

    @property
    def name(self) -> str:
        return self.node if self.item is None else f"{self.node} ({self.item})"


def incomplete(state: RunState) -> list[Part]:
    """List a run's incomplete parts. One that ran again later counts by that later visit.

    A node that its own `condition` skipped went as planned, and is not among them.
    """
    return [*_of_steps(state), *dict.fromkeys(_refusals(state))]


def _refusals(state: RunState) -> Iterator[Part]:
    for key in state.steps if state.unattended else ():
        for command, why in (state.memo(f"{key}/{REFUSED}", dict[str, str]) or {}).items():
            around = state.node_around(key)
            node = (around and around.node) or "agent"
            reason = f"It was refused, as nobody was there to confirm it. {why}."
            yield Part(node, NodeStatus.SKIPPED, " ".join(command.split())[:200], reason)


def _of_steps(state: RunState) -> list[Part]:
    skips = (key for key, asked in state.questions.items() if asked.interrupt.response == "skip")
    asking = {outer for key in skips for outer in lineage(key)}
    found: dict[str, Part] = {}
    for key, step in state.steps.items():
        if step.node and (step.status is NodeStatus.FAILED or step.fallback or key in asking):
            found.update(_of_step(step, step.node))
    if found:
        visits = [key for key, step in state.steps.items() if step.node]
        outdated = {*visits} - {*{_place(key): key for key in visits}.values()}
        found = {key: part for key, part in found.items() if outdated.isdisjoint(lineage(key))}
    branches = _branches(state)
    found |= branches
    # A branch stands for all that is inside it, and a failed node for the blocks around it.
    found = {k: part for k, part in found.items() if branches.keys().isdisjoint(_around(k))}
    failed = (key for key, part in found.items() if part.status is NodeStatus.FAILED)
    explained = {outer for key in failed for outer in _around(key)}
    return [part for key, part in found.items() if key not in explained]


def _branches(state: RunState) -> dict[str, Part]:
    """By key, the branches that failed or were discarded at their latest attempt."""
    latest: dict[object, dict[str, Part]] = {}
    for key in (key for key, step in state.steps.items() if step.kind in _GROUPS):
        visit: dict[object, dict[str, Part]] = {}
        for branch, part in (state.memo(f"{key}/{BRANCHES}", dict[str, Part]) or {}).items():
            visit.setdefault((_place(key), part.name), {})[branch] = part
        latest |= visit
    parts = (pair for alike in latest.values() for pair in alike.items())
    return {key: part for key, part in parts if part.status is not NodeStatus.COMPLETE}


def _place(key: str) -> tuple[str, ...]:
    """What the keys of all visits to one node have in common."""
    return tuple(segment.name for segment in StepKey(key).segments)


def _around(key: str) -> Iterator[str]:
    return lineage(parent_of(key))


def _of_step(step: Step, node: str) -> Iterator[tuple[str, Part]]:
    if step.status is NodeStatus.FAILED and step.error:
        yield step.key, Part(node, step.status, reason=first_line(step.error.message))
    elif step.fallback:
        reason = f"The fallback `{step.fallback['type']}` finished it."
        yield step.key, Part(node, NodeStatus.DEGRADED, reason=reason)
    elif step.status is NodeStatus.SKIPPED:
        yield step.key, Part(node, step.status, reason="The answer was `skip`.")


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0][:200]


def in_brief(parts: list[Part], most: int = 3) -> str:
    """Name the first few parts in one line."""
    named = ", ".join(f"{part.name} {part.status.lower()}" for part in parts[:most])
    return f"{named} and {len(parts) - most:,} more" if len(parts) > most else named

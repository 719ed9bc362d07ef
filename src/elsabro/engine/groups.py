"""Branches that run at once: `parallel`, `foreach`, `ctx.map` and the patterns all come here."""

import asyncio
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from typing import Any

from msgspec.structs import replace

from elsabro import durable
from elsabro.contracts.aggregate import Policy, combine
from elsabro.durable import note_once
from elsabro.engine import checkpoints
from elsabro.engine.merging import run_branch
from elsabro.engine.scope import Scope, current
from elsabro.engine.slots import Slot, Slots
from elsabro.engine.workspaces.branches import Isolation
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.incomplete import BRANCHES, Part, first_line
from elsabro.model.status import NodeStatus
from elsabro.model.values import digest


class Discarded(BaseException):
    """Ends the branch that raises it, unmerged. It is no failure, so no handler of those sees it."""


@dataclass(slots=True)
class Group:
    """Branches to run at once, each known by its index. A group needs a `Container` of its own."""

    count: int
    branch: Callable[[int], Awaitable[Any]]
    names: Sequence[str] | None = None
    """The branches' names in keys and errors. By default they are the indexes."""
    needs: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The branches that must succeed before each may start. They form no cycle."""
    limit: int | None = None
    policy: Policy = field(default_factory=Policy)
    isolation: Callable[[int], Isolation] = lambda _: "shared"
    mark_waves: bool = False
    """Take a WAVE_COMPLETE checkpoint when all branches of one depth of needs have ended."""
    label: Callable[[int], tuple[str, str | None]] | None = None
    """Gives a branch's node and item, by which the run names it if it does not succeed."""

    def name(self, index: int) -> str:
        return str(index) if self.names is None else self.names[index]


@dataclass(slots=True)
class Results:
    outputs: list[Any]
    """None for a branch that failed or did not run."""
    failures: dict[int, ElsabroError]
    discarded: dict[int, str] = field(default_factory=dict)
    """The branches that were discarded, each with the reason."""
    error: ElsabroError | None = None
    """All failures in one, also when the policy lets them pass."""
    failed: bool = False
    """True if the policy does not let the failures pass."""


async def run_group(group: Group) -> Results:
    """Run a group. A branch's `ElsabroError` goes into the results; other exceptions are raised."""
    note_once("group.size", count=group.count)
    results = await _Scheduler(group).run()
    if results.failures:
        named = {group.name(index): error for index, error in results.failures.items()}
        results.error = combine(group.count, named)
        results.error.origins += (f"{current().key}/@stopped",)
        results.failed = group.policy.failed(group.count - len(results.discarded), results.failures)
    if group.label:
        _record_incomplete(group, results, group.label)
    return results


def _record_incomplete(
    group: Group, results: Results, label: Callable[[int], tuple[str, str | None]]
) -> None:
    """Store which branches did not succeed, and which made up for one of an earlier visit."""
    scope, parts = current(), {}
    run, unfinished = scope.run, sorted({*results.failures, *results.discarded})

    def mark(*name: str | None) -> durable.Memo[bool]:
        return run.memo(f"{BRANCHES}/{digest([scope.node, *name])}", bool)

    for index in range(group.count) if mark().exists else unfinished:
        node, item = label(index)
        item, error = item and first_line(run.secrets.redact(item)), results.failures.get(index)
        if reason := (error.message or error.code) if error else results.discarded.get(index):
            status = NodeStatus.FAILED if error else NodeStatus.CANCELLED
            part = Part(node, status, item, first_line(run.secrets.redact(reason)))
            for memo in (mark(), mark(node, item)):
                memo.once(lambda: True)
        elif mark(node, item).exists:
            part = Part(node, NodeStatus.COMPLETE, item)
        else:
            continue
        parts[scope.branch(group.name(index)).key] = part
    stored = run.memo(f"{scope.key}/{BRANCHES}", dict[str, Part])
    if parts != (stored.get() or {}):
        stored.set(parts)


def waves(count: int, needs: Mapping[int, Sequence[int]]) -> list[int]:
    """Each branch's depth of needs, from 1."""
    return chains([1] * count, needs)


def chains(weights: Sequence[int], needs: Mapping[int, Sequence[int]]) -> list[int]:
    """For each branch, the weight of the heaviest chain of needs that ends with it."""
    depth = list(weights)
    for index in TopologicalSorter(needs).static_order():
        depth[index] += max((depth[need] for need in needs.get(index, ())), default=0)
    return depth


class _Scheduler:
    """Runs a group's branches. It makes a task only for one that can start, however many wait."""

    def __init__(self, group: Group) -> None:
        self._group = group
        self._scope = current()
        self._parent = asyncio.current_task()
        self._results = Results([None] * group.count, {})
        self._running: dict[int, asyncio.Task[None]] = {}
        self._slots = Slots(group.limit or group.count, self._scope.options.slot, self._fill)
        self._ended: list[int] = []
        self._halted = False
        self._bug: BaseException | None = None
        self._idle = asyncio.get_running_loop().create_future()
        self._blocked = {index: set(needs) for index, needs in group.needs.items() if needs}
        self._dependents: dict[int, list[int]] = {}
        for index, needs in self._blocked.items():
            for need in needs:
                self._dependents.setdefault(need, []).append(index)
        self._ready = deque(i for i in range(group.count) if i not in self._blocked)
        self._wave = waves(group.count, group.needs) if group.mark_waves else []
        self._left_in_wave = Counter(self._wave)

    async def run(self) -> Results:
        stopped = self._scope.run.memo(f"{self._scope.key}/@stopped", list[int])
        # If a failure stopped this group before, replaying all would start the others afresh.
        for index in stopped.get() or ():
            if index < self._group.count:
                slot = Slots(1, self._scope.options.slot, lambda: None).take()
                with durable.inside(self._scope_of(index, slot)):
                    await self._play(index)
        if not self._halted:  # also when changed code no longer has that failure
            if ended := set(self._ended):
                self._ready = deque(index for index in self._ready if index not in ended)
            await self._run_all()
            if self._halted and not self._bug:
                stopped.set(self._ended)
        if self._bug:
            raise self._bug
        if not self._halted:  # in the order of the branches, so that a replay reports the same
            self._results.failures = dict(sorted(self._results.failures.items()))
        return self._results

    async def _run_all(self) -> None:
        run = self._scope.run
        if not run.is_stored:  # or each branch would wait for this at its first step
            await run.flush()
        self._fill()
        try:
            await durable.join(self._idle)
        finally:
            self._ready.clear()
            if running := list(self._running.values()):
                self._halted = True
                for task in running:
                    if not task.cancelling():
                        task.cancel()
                await durable.join(asyncio.wait(running))

    def _fill(self) -> None:
        if self._scope.run.stopping:
            return
        while self._ready and self._slots.has_room and not self._halted:
            index = self._ready.popleft()
            scope = self._scope_of(index, slot := self._slots.take())
            self._running[index] = durable.spawn(scope, self._serve(index, slot), self._parent)
        if self._running and not self._halted:
            self._slots.pause_if_idle()
        elif not self._idle.done():
            self._idle.set_result(None)

    async def _serve(self, index: int, slot: Slot) -> None:
        try:
            if not self._halted:
                await self._play(index)
        finally:
            del self._running[index]
            self._slots.release(slot)

    def _scope_of(self, index: int, slot: Slot) -> Scope:
        scope = self._scope.branch(self._group.name(index))
        scope.options = replace(scope.options, slot=slot)
        return scope

    async def _play(self, index: int) -> None:
        group = self._group
        try:
            try:
                mode = group.isolation(index)
                if mode == "shared":
                    output = await group.branch(index)
                else:
                    output = await run_branch(mode, lambda: group.branch(index))
            except ElsabroError as error:
                if isinstance(error, StoreError):
                    raise
                self._fail(index, error)
            except Discarded as discarded:
                self._discard(index, str(discarded) or "It was discarded.")
            else:
                self._results.outputs[index] = output
                self._unblock(index)
            self._ended.append(index)
            if self._wave:
                await self._count_wave(self._wave[index])
        except (Exception, SystemExit, asyncio.CancelledError) as bug:
            task = asyncio.current_task()
            asked_to = self._scope.run.stopping or (task and task.cancelling())
            if asked_to and isinstance(bug, asyncio.CancelledError):
                raise
            self._halted, self._bug = True, self._bug or bug

    def _unblock(self, index: int) -> None:
        for dependent in self._dependents.get(index, ()):
            if (needs := self._blocked.get(dependent)) is not None:
                needs.remove(index)
                if not needs:
                    self._ready.append(dependent)

    def _fail(self, index: int, error: ElsabroError) -> None:
        group, failing = self._group, [(index, error)]
        while failing:
            index, self._results.failures[index] = failing.pop()
            self._halted = self._halted or group.policy.stops_at(index)
            for dependent in self._dependents.get(index, ()):
                if self._blocked.pop(dependent, None) is not None:
                    message = f"{group.name(dependent)} needs {group.name(index)}, which failed."
                    failing.append((dependent, ElsabroError("NEED_FAILED", message)))

    def _discard(self, index: int, reason: str) -> None:
        group, discarding = self._group, [(index, reason)]
        while discarding:
            index, self._results.discarded[index] = discarding.pop()
            for dependent in self._dependents.get(index, ()):
                if self._blocked.pop(dependent, None) is not None:
                    reason = f"It needs {group.name(index)}, which was discarded."
                    discarding.append((dependent, reason))

    async def _count_wave(self, wave: int) -> None:
        self._left_in_wave[wave] -= 1
        if not self._left_in_wave[wave] and not self._halted:
            with durable.inside(self._scope.branch(f"wave-{wave}")):
                await checkpoints.mark("WAVE_COMPLETE")

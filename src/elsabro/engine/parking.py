"""Waiting for a person, and noticing that a run does nothing else."""

import asyncio
from typing import TYPE_CHECKING, Any

from elsabro.engine.scope import current
from elsabro.model.events import RunStarted, RunStopped
from elsabro.model.state import lineage
from elsabro.model.status import RunStatus
from elsabro.store import runs

if TYPE_CHECKING:
    from elsabro.engine.run import LiveRun

_TICKS = 8
"""Turns of the loop without change after which no finished task can still be waking its parent."""
_RECHECK = 0.02
_GRACE = 250
"""Rechecks for which to wait on a task that awaits something we do not know. It may be a lock that
a parked task holds, so waiting longer could be for ever; what it was doing is replayed anyway."""


class Parking:
    def __init__(self, run: "LiveRun") -> None:
        self.stay = False
        """Keep the run loaded while questions are open, rather than leave it to the next owner."""
        self._run = run
        self._parked: dict[asyncio.Future[None], tuple[str, asyncio.Task[Any] | None]] = {}
        self._reason: str | None = None
        self._watching = False

    @property
    def keys(self) -> set[str]:
        return {key for key, _ in self._parked.values()}

    async def park(self, key: str, reason: str | None = None) -> None:
        """Wait until `wake(key)`. The wait counts toward no time limit."""
        loop = asyncio.get_running_loop()
        future = loop.create_future()
        self._parked[future] = (key, asyncio.current_task())
        self._reason = reason or self._reason
        if not self._watching:
            self._watching = True
            loop.call_soon(self._check, self._run.state.seq, 0, 0)
        try:
            with current().options.untimed():
                await future
        finally:
            self._parked.pop(future, None)

    def wake(self, key: str) -> None:
        for future in [f for f, (parked, _) in self._parked.items() if parked == key]:
            del self._parked[future]
            if not future.done():
                self._go_on()
                future.set_result(None)

    def _go_on(self) -> None:
        run = self._run
        if run.state.status is RunStatus.PAUSED and not run.stopping:
            self._announce(RunStarted())

    def _announce(self, event: RunStarted | RunStopped) -> None:
        run = self._run
        run.emit(event)
        status = run.state.status
        run.journal.attach(lambda db: runs.set_status(db, run.id, status, event.at))

    def _check(self, seq: int, ticks: int, rechecks: int) -> None:
        run, loop = self._run, asyncio.get_running_loop()
        if run.stopping or not self._parked:
            self._watching = False
            return
        if seq != run.state.seq or self._at_work():
            ticks = rechecks = 0
            if self._at_work():
                self._go_on()
                loop.call_later(_RECHECK, self._check, run.state.seq, 0, 0)
                return
        if ticks < _TICKS and not run.tasks.keys() <= self._asking():
            loop.call_soon(self._check, run.state.seq, ticks + 1, rechecks)
            return
        if rechecks >= _GRACE or self._all_parked():
            if not (self.stay and run.state.open_questions()):
                run.stop(RunStopped(RunStatus.PAUSED, reason=self._reason))
            elif run.state.status is RunStatus.ACTIVE:
                self._announce(RunStopped(RunStatus.PAUSED))
        loop.call_later(_RECHECK, self._check, run.state.seq, 0, rechecks + 1)

    def _at_work(self) -> bool:
        """A step that is itself asking, or has a step inside it that is, does not count."""
        working = self._run.working
        return bool(working) and not working <= {o for key in self.keys for o in lineage(key)}

    def _all_parked(self) -> bool:
        tasks = self._run.tasks
        return tasks.keys() <= self._asking() | set(tasks.values())

    def _asking(self) -> set[asyncio.Task[Any] | None]:
        return {task for _, task in self._parked.values()}

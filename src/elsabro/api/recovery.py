"""Continuing, from a long-lived process, the runs that no process has."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress

from elsabro.durable import as_error, log
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import ElsabroError, ErrorInfo
from elsabro.model.ids import RunId
from elsabro.model.status import RunStatus
from elsabro.model.text import printable
from elsabro.store import interrupts, runs
from elsabro.store.database import Sql

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 60
MAX_RESTARTS = 3
"""How often one run is resumed after a crash. Whatever kills it more often would do so again."""
_MAX_STARTING = 8
"""How many runs start at a time, since many deadlines may pass at once."""


class RecoveryService:
    """Acts on answers and deadlines, and resumes a run whose process is killed while it watches.

    It never does what only a person may: end a `manual` or `pause` wait, or undo a Ctrl-C.
    """

    def __init__(self, runtime: Runtime, continue_run: Callable[[RunId], Awaitable[None]]) -> None:
        self._read, self._now = runtime.store.read, runtime.clock.now
        self._continue_run = continue_run
        self._known_crashes = {(row.id, row.epoch) for row in self._read(_crashed)}
        self._restarts: Counter[RunId] = Counter()
        self._retry_at: dict[RunId, float] = {}
        self._starting: dict[RunId, asyncio.Task[None]] = {}
        self._slots = asyncio.Semaphore(_MAX_STARTING)
        self.errors: dict[RunId, ErrorInfo] = {}
        """Why a run could not be continued."""

    async def watch(self) -> None:
        """Poll the store until cancelled."""
        try:
            while True:
                with suppress(ElsabroError):  # a broken store is reported to whoever reads it
                    self.poll()
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            for task in self._starting.values():
                task.cancel()
            await self.idle()

    def poll(self) -> None:
        """Begin to continue each run that needs it."""
        now = self._now()
        for row in self._read(lambda db: _due(db, now)):
            if self._retry_at.get(row.id, now) <= now:
                self.schedule(row.id)
        for row in self._read(_crashed):
            if row.id in self._starting or (row.id, row.epoch) in self._known_crashes:
                continue
            self._known_crashes.add((row.id, row.epoch))
            self._restarts[row.id] += 1
            if self._restarts[row.id] <= MAX_RESTARTS:
                self.schedule(row.id)
            else:
                message = f"Its process died again after {MAX_RESTARTS} automatic resumes."
                hint = "Find what ends it, then resume it."
                self._report(row.id, ElsabroError("CRASH_LOOP", message, hint))

    def schedule(self, run_id: RunId) -> None:
        """Begin to continue a run, unless it has an owner or its files are elsewhere."""
        if run_id not in self._starting:
            self._starting[run_id] = task = asyncio.create_task(self._continue(run_id))
            task.add_done_callback(lambda _: self._starting.pop(run_id))

    async def idle(self) -> None:
        """Wait until each scheduled run has started, or has failed to."""
        if self._starting:
            await asyncio.wait(self._starting.values())

    async def _continue(self, run_id: RunId) -> None:
        try:
            async with self._slots:
                row = self._read(lambda db: runs.get(db, run_id))
                if row.here and not row.live:
                    await self._continue_run(run_id)
                    self.errors.pop(run_id, None)
        except Exception as error:  # one run's failure must not end the service
            self._retry_at[run_id] = self._now() + _RETRY_SECONDS
            self._report(run_id, as_error(error, "INTERNAL", "Resuming"))

    def _report(self, run_id: RunId, error: ElsabroError) -> None:
        self.errors[run_id] = error.info
        log.warning("%s was not carried on: %s", run_id, printable(error.message))


def _due(db: Sql, now: float) -> list[runs.RunRow]:
    """Paused runs with an answer or a deadline, and no process to hear of it."""
    rows = (runs.get(db, run_id) for run_id in interrupts.due_runs(db, now))
    return [row for row in rows if row.here and row.status is RunStatus.PAUSED and not row.live]


def _crashed(db: Sql) -> list[runs.RunRow]:
    """Runs whose owner died. A process that is told to stop releases its runs first."""
    at_work = (RunStatus.INIT, RunStatus.ACTIVE)
    return [row for row in runs.owned(db) if row.here and row.status in at_work and not row.live]

"""Carrying out a night: starting each task when its turn comes, in a process of its own."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from msgspec import structs

from elsabro.api.driving import Driving
from elsabro.api.recovery import MAX_RESTARTS
from elsabro.api.run_processes import RunProcesses
from elsabro.durable import as_error, log
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.ids import RunId
from elsabro.model.night import Allowance, Night, Standing, Task
from elsabro.model.status import RunStatus
from elsabro.night.decisions import decide, why_not_after
from elsabro.night.standings import Board, error_of
from elsabro.store import tasks
from elsabro.store.database import Sql
from elsabro.workspace import git

POLL_SECONDS = 0.05
_SECONDS_A_TASK = 0.0002
"""A long list is looked at less often, so that looking stays a small part of the machine's work."""
_STORE_TIMEOUT_SECONDS = 3600
_OUTAGES = ("STORE_UNAVAILABLE", "STORE_BUSY")
_SAME_ERRORS = 3
_MAX_SPARES = 4
_MAX_ERROR = 300
_PASSING = ("START_FAILED", "TASK_WAITS")
"""The errors of a start that a crash or another `night` command may have caused."""


class Scheduler:
    """The loop of the one process that owns the night. All that must outlive it is in the store."""

    def __init__(
        self,
        runtime: Runtime,
        driving: Driving,
        board: Board,
        processes: RunProcesses,
    ) -> None:
        self._runtime, self._driving, self._board = runtime, driving, board
        self._store, self._processes = runtime.store, processes
        self._starting: dict[RunId, asyncio.Task[None]] = {}
        self._busy: set[RunId] = set()
        self._fetched: set[RunId] = set()
        self._allowances: dict[RunId, Allowance] = {}
        self._revision = 0
        self._crashes: Counter[RunId] = Counter()
        self._refused: dict[RunId, str] = {}
        """The tasks that are not tried again, each with its reason."""
        self._errors: list[str] = []
        """The errors of the tasks that have stopped since the last one that had none."""
        self._gave_up: str | None = None

    async def run(self, on_tick: Callable[[], object]) -> None:
        """Return when no task is at work and none can start, or when a person stops the night."""
        try:
            while await self._patient_tick():
                on_tick()
                await asyncio.sleep(max(POLL_SECONDS, len(self._board.standings) * _SECONDS_A_TASK))
        finally:
            for starting in self._starting.values():
                starting.cancel()
            await asyncio.gather(*self._starting.values(), return_exceptions=True)

    async def _patient_tick(self) -> bool:
        """Sit out a store that cannot be used for a while, as when its server restarts."""
        deadline = time.monotonic() + _STORE_TIMEOUT_SECONDS
        while True:
            try:
                return await self._tick()
            except StoreError as error:
                if error.code not in _OUTAGES or time.monotonic() > deadline:
                    raise
                await asyncio.sleep(1)

    async def _tick(self) -> bool:
        """Start what can start. False once this process has no more to do."""
        board, now = self._board, self._runtime.clock.now()
        # Before the board is read, so that it shows what each finished start has stored.
        started = {run: self._starting.pop(run) for run, t in [*self._starting.items()] if t.done()}
        board.refresh(now)
        night = board.night
        if night is None or night.stop or night.owner != self._store.owner:
            return False
        if night.revision != self._revision:  # a person may have removed the cause
            self._revision, self._gave_up = night.revision, None
            self._crashes, self._refused, self._errors = Counter(), {}, []
        await self._notice_stops(started)
        ready = await self._ready()
        decision = decide(night, board.in_order(), ready, self._busy, now)
        start = [] if self._gave_up else decision.start
        self._busy |= {standing.run.id for standing in start}
        await self._publish(night, self._gave_up or decision.hold, decision.left)
        for standing in start:
            self._starting[standing.run.id] = asyncio.create_task(self._start(standing))
        if not (self._starting or self._gave_up or decision.hold):
            next_up = sum(not board.tasks[standing.run.id].remote for standing in ready)
            await self._processes.keep_spares(min(next_up, night.parallel, _MAX_SPARES))
        return bool(self._busy) or not await self._store.write(self._end)

    def _end(self, db: Sql) -> bool:
        """End the night, unless another command has just given it more to do."""
        night = tasks.night(db)
        if night and night.revision != self._revision:
            return False
        tasks.update_night(db, ended=self._runtime.clock.now(), owner=None)
        return True

    async def _start(self, standing: Standing) -> None:
        run, task = standing.run.id, self._board.tasks[standing.run.id]
        if task.after and standing.stage == "queued":
            await self._update(task, commit=self._result_of(self._board.tasks[task.after], task))
        if not task.remote:
            await self._processes.continue_run(run)
        elif started := await self._driving.take_up(run):
            await self._driving.in_background(started)

    def _result_of(self, earlier: Task, task: Task) -> str:
        """The commit from which `task` starts: its predecessor's, wherever that now is."""
        checkout, standing = self._runtime.checkout.path, self._board.standings.get(earlier.run)
        earlier = self._store.read(lambda db: tasks.get(db, earlier.run)) or earlier
        if earlier.landed:
            return (task.base and git.branch_tip(checkout, task.base)) or earlier.landed
        assert standing and standing.run.workspace.base, "`why_not_after` has let it pass"
        if not (branch := standing.run.workspace.branch):
            return standing.run.workspace.base
        if tip := git.branch_tip(checkout, branch):
            return tip
        message = f"It starts from the branch {branch}, which is gone."
        raise ElsabroError("UNKNOWN_REF", message, f"Run `elsabro pull {earlier.run} --branch`.")

    async def _notice_stops(self, started: dict[RunId, asyncio.Task[None]]) -> None:
        """Count the crashes and errors of the tasks that were at work, and fetch their branches."""
        board, before = self._board, self._busy
        # One that waits for a person takes no place, once the process that we gave it has ended.
        self._busy = set(self._starting) | {
            run
            for run in board.live
            if run in before or board.standings[run].run.status is not RunStatus.PAUSED
        }
        for run in (run for run in board.standings if run in before - self._busy):
            self._fetched.discard(run)
            failure = started[run].exception() if run in started else None
            self._note_stop(board.standings[run], failure)
        for run, standing in board.standings.items():
            has_work = standing.run.remote is True and standing.stage not in ("dropped", "landed")
            if has_work and run not in self._busy and run not in self._fetched:
                self._fetched.add(run)
                await self._fetch_branch(standing)

    def _note_stop(self, standing: Standing, failure: BaseException | None) -> None:
        run, error = standing.run.id, error_of(standing)
        refusal = as_error(failure, "INTERNAL", "Starting it") if failure else None
        if refusal and refusal.code not in _PASSING:
            error = f"{refusal.code}: {refusal.message}"
            self._refused[run] = f"It could not start. {refusal.message} {refusal.hint or ''}"
        elif refusal or standing.run.status is RunStatus.INTERRUPTED:
            self._crashes[run] += 1
            if self._crashes[run] <= MAX_RESTARTS:
                return
            error = f"Its process died again after {MAX_RESTARTS} automatic resumes."
            self._refused[run] = f"{error} Find what ends it, then run `elsabro night`."
        self._errors = [*self._errors, error][-_SAME_ERRORS:] if error else []
        if error and [*map(_likeness, self._errors)] == [_likeness(error)] * _SAME_ERRORS:
            self._gave_up = (
                f"The night gave up, as {_SAME_ERRORS} tasks in a row stopped on the same error."
                f" {' '.join(error.split())[:_MAX_ERROR]}"
            )

    async def _fetch_branch(self, standing: Standing) -> None:
        run = standing.run.id
        if standing.run.workspace.branch and standing.task and standing.task.night != self._number:
            return  # the person may have deleted it since
        try:
            await self._driving.fetch_branch(run)
        except ElsabroError as error:
            log.warning("The branch of %s was not made. %s", run, error.message)
        self._board.reload(run, self._runtime.clock.now())

    @property
    def _number(self) -> int:
        return self._board.night.number if self._board.night else 0

    async def _ready(self) -> list[Standing]:
        """The tasks that need only a place, time and money. Each other one is told why it waits."""
        board, ready, reasons = self._board, [], {}
        for run, task in board.tasks.items():
            standing = board.standings.get(run)
            if not standing or task.replaced or run in self._busy or run in board.live:
                continue
            is_answered = run in board.due and standing.run.status is RunStatus.PAUSED
            if standing.stage not in ("queued", "interrupted") and not is_answered:
                continue
            waits = self._refused.get(run)
            if not waits and standing.stage == "queued" and task.after in board.tasks:
                assert task.after
                earlier = board.standings.get(task.after)
                if earlier and task.after in self._busy:
                    earlier = structs.replace(earlier, stage="working")
                waits = why_not_after(board.tasks[task.after], earlier)
            if waits != task.waits:
                reasons[run] = waits
            if not waits:
                ready.append(standing)
        await asyncio.gather(*(self._update(board.tasks[r], waits=w) for r, w in reasons.items()))
        return ready

    async def _update(self, task: Task, **changes: Any) -> None:
        await self._store.write(lambda db: tasks.update(db, task.run, **changes))
        self._board.reload(task.run, self._runtime.clock.now())

    async def _publish(self, night: Night, hold: str | None, left: float) -> None:
        """Store why no task starts, and what each one that is at work may still spend."""
        owner, standings, gave_up = self._store.owner, self._board.standings, bool(self._gave_up)
        allowances = {
            run: Allowance(owner, round(standings[run].cost + left, 9), len(self._busy))
            for run in self._busy & standings.keys()
        }

        def write(db: Sql) -> None:
            tasks.update_night(db, hold=hold, gave_up=gave_up)
            tasks.set_allowances(db, owner, allowances)

        if (hold, allowances) != (night.hold, self._allowances):
            await self._store.write(write)
            self._allowances = allowances


def _likeness(error: str) -> str:
    """An error without the ids, paths and counts that differ from task to task."""
    return re.sub(r"\S*[\d/]\S*", "", error[:_MAX_ERROR])

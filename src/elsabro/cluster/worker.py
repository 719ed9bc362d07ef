"""Taking runs from Temporal, and driving each until it ends or pauses.

The store alone says who owns a run. A worker that dies or freezes stops being alive there, and
only then can the activity's next attempt claim its run. So an outage of Temporal, which times out
healthy attempts too, interrupts no call.
"""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

from temporalio import activity
from temporalio import worker as temporal

from elsabro.cluster.python_code import may_import_code
from elsabro.cluster.run_process import PROCESS_LOST, Job, start_fork_server, take_in_process
from elsabro.cluster.taking import take
from elsabro.cluster.workflow import ACTIVITY, RunWorkflow
from elsabro.cluster.workspaces import worker_home
from elsabro.durable import as_error, detached, log
from elsabro.model.errors import BadInput, ElsabroError, ErrorInfo
from elsabro.model.ids import RunId
from elsabro.model.status import RunStatus
from elsabro.model.text import printable
from elsabro.project import Project
from elsabro.store import interrupts, runs
from elsabro.store.database import Sql
from elsabro.store.postgres import PostgresDatabase

_SOON_SECONDS = 0.01
_SHUTDOWN_TIMEOUT_SECONDS = 5
_OWNER_CHANGED = {"RUN_BUSY", "OWNERSHIP_LOST", "RUN_ENDED", PROCESS_LOST.code}
"""Errors after which the run needs another look at once, and not after a pause."""


class Worker:
    def __init__(
        self,
        project: Project,
        folder: Path,
        concurrency: int,
        on_status: Callable[[RunId, str, RunStatus], object],
    ) -> None:
        """`on_status` is told a run's id, flow and status when it is taken, and when it stops."""
        self._project, self._on_status = project, on_status
        self._runtime, self._dispatch = project.runtime, project.driving.dispatch
        self._read, self._now = project.runtime.store.read, project.runtime.clock.now
        self._folder, self._concurrency = folder, concurrency
        self._queue = self._dispatch.settings.task_queue
        self._timeout = self._dispatch.settings.heartbeat_timeout
        self._beat = self._timeout / 5
        self._tasks: dict[RunId, asyncio.Task[bool]] = {}
        self._closing = self._took_one = False

    async def serve(self, ready: Callable[[], object]) -> None:
        """Until it is cancelled. It then gives its runs up to the other workers."""
        client, database = await self._dispatch.connect(), self._runtime.store.database
        assert isinstance(database, PostgresDatabase)
        database.lapse_after(self._timeout)
        start_fork_server()
        with worker_home(self._folder) as self._home:
            worker = temporal.Worker(
                client,
                task_queue=self._queue,
                workflows=[RunWorkflow],
                activities=[self._advance],
                max_concurrent_activities=self._concurrency,
                max_heartbeat_throttle_interval=timedelta(seconds=self._beat),
                # What a lost worker has polled for, or has cached, must time out before another
                # gets it.
                activity_task_poller_behavior=temporal.PollerBehaviorSimpleMaximum(1),
                workflow_task_poller_behavior=temporal.PollerBehaviorSimpleMaximum(2),
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
            )
            polling, watching = detached(worker.run()), detached(self._resend_signals())
            try:
                ready()
                with self._dispatch.explained():
                    await asyncio.shield(polling)
            finally:
                self._closing = True
                leaving = detached(worker.shutdown())
                tasks = [watching, *self._tasks.values()]
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks)
                await asyncio.wait([leaving], timeout=_SHUTDOWN_TIMEOUT_SECONDS)

    @activity.defn(name=ACTIVITY)
    async def _advance(self, run: str) -> float | None:
        """Returns the seconds after which to look at the run again, if there is such a time."""
        run_id = RunId(run)
        try:
            while not self._closing:
                if task := self._tasks.get(run_id):
                    await asyncio.wait([task], timeout=self._beat)
                    if not task.done():
                        activity.heartbeat()
                    elif not task.cancelled() and not task.result():
                        return self._timeout
                    continue
                row, due = self._read(partial(_row_and_due, run_id=run_id))
                if row.held:
                    activity.heartbeat()
                    await asyncio.sleep(self._beat)
                elif row.awaits_worker(due, self._now()):
                    self._tasks[run_id] = detached(self._take(row))
                    self._took_one = True
                else:
                    return None if due is None else max(due - self._now(), _SOON_SECONDS)
        except ElsabroError as error:
            _report(run_id, error.info)
            return None if isinstance(error, BadInput) else self._timeout
        return _SOON_SECONDS

    async def _take(self, row: runs.RunRow) -> bool:
        """Drive a waiting run to its next stop. False if it could not be driven for now."""
        project = self._project
        try:
            self._on_status(row.id, row.flow, RunStatus.ACTIVE)
            if may_import_code(project.state(row.id).source):
                where = (project.root, project.overrides, self._home)
                error = await take_in_process(Job(row.id, row.epoch, *where, self._timeout))
            else:
                error = await take(self._runtime, self._home, row.id, row.epoch)
            after = self._read(lambda db: runs.get(db, row.id))
        except Exception as raised:
            _report(row.id, as_error(raised, "INTERNAL", "The worker").info)
            return False
        finally:
            del self._tasks[row.id]
        if error is None:
            self._on_status(row.id, row.flow, after.status)
        elif error.code != "RUN_BUSY":
            _report(row.id, error)
        return error is None or (error.code in _OWNER_CHANGED and after.epoch != row.epoch)

    async def _resend_signals(self) -> None:
        """Send the signal once more for runs that have waited through a whole round.

        While runs keep coming, most of those are only queued, so the oldest alone gets one.
        """
        waiting: set[tuple[RunId, int]] = set()
        woken: set[tuple[RunId, int]] = set()
        troubled = False
        while True:
            try:
                await self._dispatch.check(await self._dispatch.connect())
                rows = self._read(lambda db: runs.awaiting_worker(db, self._queue, self._now()))
                earlier, waiting = waiting, {(row.id, row.epoch) for row in rows}
                woken &= waiting
                late = (earlier & waiting) - woken
                busy = self._took_one or len(self._tasks) >= self._concurrency
                self._took_one, most = False, 1 if busy else None
                for row in [row for row in rows if (row.id, row.epoch) in late][:most]:
                    await self._dispatch.wake(row.id, self._queue)
                    woken.add((row.id, row.epoch))
                troubled = False
            except ElsabroError as error:
                if not troubled:
                    log.warning("%s This worker keeps trying.", error.message)
                troubled = True
            await asyncio.sleep(self._timeout / 2)


def _row_and_due(db: Sql, run_id: RunId) -> tuple[runs.RunRow, float | None]:
    row = runs.get(db, run_id)
    return row, interrupts.next_due(db, run_id) if row.status is RunStatus.PAUSED else None


def _report(run_id: RunId, error: ErrorInfo) -> None:
    log.warning("%s: %s", run_id, printable(error.message))

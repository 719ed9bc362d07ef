"""Starting, carrying on and cancelling runs, whoever owns them."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import structs

from elsabro import durable
from elsabro.api.programs import Programs
from elsabro.durable import log
from elsabro.engine import checkpoints, driver, notify, opening, redaction
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.model.cluster import Cluster
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.events import Note, RunStopped, Source
from elsabro.model.ids import RunId
from elsabro.model.status import ENDED, RunStatus
from elsabro.model.text import printable
from elsabro.model.views import Run, describe
from elsabro.model.workspaces import Mode, Placement
from elsabro.processes.awake import StayAwake
from elsabro.store import interrupts, runs, tasks
from elsabro.store.database import Op, Sql

if TYPE_CHECKING:
    from elsabro.api.dispatch import Dispatch

_OWNER_TIMEOUT_SECONDS = 10
"""How long a run's process may show no sign of acting on a cancel. It may be suspended or stuck."""


@dataclass(frozen=True, slots=True)
class Started:
    """A run that this process has made ACTIVE, and must now `drive`."""

    run: LiveRun
    program: driver.Program | None
    """None for a remote run, which is handed to the workers."""

    @property
    def id(self) -> RunId:
        return self.run.id


class Driving:
    def __init__(self, runtime: Runtime, programs: Programs) -> None:
        self.cluster = Cluster()
        self.awake = StayAwake(self._is_at_work)
        self._runtime = runtime
        self._programs = programs
        self._background: set[asyncio.Task[Run]] = set()
        self._driven: set[LiveRun] = set()
        self._closures: dict[RunId, driver.Program] = {}
        """The programs of unfinished runs whose flows are nested functions, and so cannot be
        imported."""

    @cached_property
    def dispatch(self) -> "Dispatch":
        from elsabro.api.dispatch import Dispatch

        return Dispatch(self._runtime.store, self.cluster)

    async def begin(
        self, source: Source, inputs: Mapping[str, Any], placement: Placement | None = None
    ) -> Started:
        bound, placement = self._programs.bind(source, inputs), placement or Placement()
        program = None if placement.remote else self._programs.program(source, bound)
        queue = await self._queue_for(source) if placement.remote else None
        placement = structs.replace(placement, mode=self._mode(source, bound, placement))
        run = await opening.create(self._runtime, source, bound, placement, queue)
        driver.start(run)
        return Started(run, program)

    def _mode(self, source: Source, inputs: dict[str, Any], placement: Placement) -> Mode:
        if self._runtime.store.folder is None:  # a dry run changes no file
            return "inPlace"
        if placement.remote or placement.branch is not False:
            return "isolated"
        mode = placement.mode or self._runtime.settings_of(source).workspace.mode
        if mode == "auto":
            return "isolated" if self._programs.can_write(source, inputs) else "inPlace"
        return mode

    async def _queue_for(self, source: Source) -> str:
        if source.is_nested:
            message = f"{source.name} is defined inside a function, so no worker can import it."
            raise BadInput("INVALID_FLOW", message, "Move it to the top of its module.")
        await self.dispatch.connect()
        return self.cluster.task_queue

    def is_here(self, run_id: RunId) -> bool:
        """Whether it is this workspace's to carry on, and not another's or the workers'."""
        store = self._runtime.store
        return not store.shared or store.read(lambda db: runs.get(db, run_id)).here

    def check_branch(self, run_id: RunId) -> None:
        """Refuse a run in place if a person has switched the checkout to another branch."""
        runtime = self._runtime
        runtime.checkout.check_branch(runtime.store.read(lambda db: runs.get(db, run_id)))

    async def go_on(
        self,
        run: LiveRun,
        *,
        by_hand: bool = False,
        reload: bool = False,
        budget: tuple[float | None, int | None] = (None, None),
    ) -> Started:
        """Start a claimed run again, or release it and raise."""
        try:
            durable.check_resumable(run)
            self.check_branch(run.id)
            if not reload:
                redaction.require_unsealed(run.state)
            await checkpoints.at_resume(run)
            source = self._programs.reload(run.state.source) if reload else run.state.source
            inputs = redaction.revealed(run, run.state.inputs)
            inputs = self._programs.bind(source, inputs) if reload else inputs
            program = None
            if not run.state.placed:
                await self._place(run, source, inputs)
            if not run.state.remote:
                program = self._closures.get(run.id) or self._programs.program(source, inputs)
            elif run.state.status is RunStatus.ACTIVE:
                durable.record_interruption(run, "No worker had taken it.")
            if reload or budget != (None, None):
                from elsabro.engine.calls import set_budget

                set_budget(run, self._runtime.settings_of(source).budget, *budget)
            driver.start(run, by_hand=by_hand, source=source if reload else None)
            if not reload and (edited := self._programs.edited_since(source)):
                run.emit(Note("flow.edited", data={"files": edited}))
        except BaseException:
            await self._runtime.owner.release(run)
            raise
        return Started(run, program)

    async def _place(self, run: LiveRun, source: Source, inputs: dict[str, Any]) -> None:
        """Give a night's task its files, unless something would keep it from starting."""
        task = self._runtime.store.read(lambda db: tasks.get(db, run.id))
        if task is None:
            raise runs.elsewhere(run.id)
        if task.commit is None:
            message = f"{run.id} starts from the result of {task.after}."
            raise Conflict("TASK_WAITS", message, "`elsabro night` starts it once that is good.")
        if not task.remote:
            self._programs.program(source, inputs)
        queue = await self._queue_for(source) if task.remote else None
        await opening.place(run, Placement(mode="isolated", branch=True, base=task.commit), queue)

    async def drive(self, started: Started, *, wait: bool = False) -> Run:
        run = started.run
        if started.program is None:
            return await self.follow(await self._hand_over(run), wait=wait)
        run.stay = wait
        if run.state.source.is_nested:
            self._closures[run.id] = started.program
        self._driven.add(run)
        self.awake.start()
        try:
            await driver.drive(run, started.program)
        finally:
            self._driven.remove(run)
        if run.state.over:
            self._closures.pop(run.id, None)
        return describe(run.state)

    def _is_at_work(self) -> bool:
        return any(run.state.status is RunStatus.ACTIVE for run in tuple(self._driven))

    async def in_background(self, started: Started, *, wait: bool = False) -> RunId:
        """Return once the run is on disk as ACTIVE, and has all that it needs of the checkout.

        `close` interrupts it, unless it is remote.
        """
        if started.program is None:
            return await self._hand_over(started.run)
        stored = started.run.flush()
        task = asyncio.create_task(self.drive(started, wait=wait))
        self._background.add(task)
        task.add_done_callback(self._reap)
        await asyncio.wait([stored])
        if stored.cancelled():
            await task
        await started.run.ready.wait()
        return started.run.id

    async def _hand_over(self, run: LiveRun) -> RunId:
        await self._runtime.owner.release(run)
        await self.dispatch.notify(run.id)
        return run.id

    def _reap(self, task: asyncio.Task[Run]) -> None:
        self._background.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("A run stopped: %s", error)

    def leave(self, run_id: RunId) -> bool:
        """Stop waiting for answers: the run pauses once nothing else of it can move.

        False if this process does not have the run.
        """
        if run := self._runtime.live.get(run_id):
            run.stay = False
        return run is not None

    async def try_claim(
        self, run_id: RunId, first: Op[Any] | None = None, *, force: bool = False
    ) -> LiveRun | None:
        """Claim a run. If a live process has it, return None and leave `first` undone."""
        try:
            return await opening.claim(self._runtime, run_id, force=force, first=first)
        except Conflict as conflict:
            if conflict.code != "RUN_BUSY":
                raise
            return None

    async def take_up(self, run_id: RunId) -> Started | None:
        """Carry a run on unasked. None if another process has it, or has taken it to an end."""
        if not (run := await self.try_claim(run_id)):
            return None
        if run.state.status in ENDED:
            await self._runtime.owner.release(run)
            return None
        return await self.go_on(run)

    async def follow(self, run_id: RunId, *, wait: bool = False) -> Run:
        """Follow a run until it stops. If an answer is then unheard, carry the run on."""
        runtime, store = self._runtime, self._runtime.store
        while True:
            row, asked = store.read(
                lambda db: (runs.get(db, run_id), interrupts.undelivered(db, run_id))
            )
            unheard = any(question.outcome_at(runtime.clock.now()) for question in asked)
            paused = row.status is RunStatus.PAUSED and not unheard
            attended = row.live or (row.queue and row.status is RunStatus.PAUSED and asked)
            if attended and (wait or not paused):
                queue = row.queue
                await (self.dispatch.follow(run_id, queue) if queue else self._pause(run_id))
            elif not (unheard and row.here) or row.status in ENDED:
                if row.queue and row.mine:
                    await self.fetch_branch(run_id)
                return self.status(run_id)
            elif started := await self.take_up(run_id):
                return await self.drive(started, wait=wait)
            else:  # another task of this process may be claiming it, and needs the loop for that
                await self._pause(run_id)
            if runtime.live.get(run_id) and unheard:
                await runtime.owner.receive_signals()

    async def fetch_branch(self, run_id: RunId) -> None:
        """Workers cannot reach this repository, so whoever follows a run commits for them."""
        from elsabro.api.pulling import Pull
        from elsabro.engine.delivery.to_branch import ResultBranch

        state = self._runtime.state_of(run_id)
        if state.over and (branch := ResultBranch(self._runtime, state)).is_dropped:
            await branch.delete()
        elif state.workspace.branch:
            try:
                await Pull(self._runtime, state, None).onto_branch(None)
            except Conflict as conflict:
                log.warning("The branch of %s was not moved. %s", run_id, conflict.message)

    async def _pause(self, run_id: RunId) -> None:
        local = self._runtime.live.get(run_id)
        with suppress(TimeoutError):
            async with asyncio.timeout(durable.POLL_SECONDS / 2):
                await (local.released if local else asyncio.Event()).wait()

    async def cancel(self, run_id: RunId, reason: str, first: Op[Any] | None = None) -> Run:
        """Cancel a run, and return once it is CANCELLED and none of its processes is alive."""
        store, reason = self._runtime.store, printable(reason)

        def request(db: Sql) -> None:
            status = runs.get(db, run_id).status
            if first:
                first(db)
            if status in (RunStatus.COMPLETE, RunStatus.CANCELLED):
                raise Conflict("RUN_ENDED", f"{run_id} is already {status}.", "See `elsabro runs`.")
            runs.set_cancel(db, run_id, reason)

        await store.write(request)
        heartbeat, silent_since = None, time.monotonic()
        while (row := store.read(lambda db: runs.get(db, run_id))).cancel is not None:
            if heartbeat != (row.epoch, row.updated):
                heartbeat, silent_since = (row.epoch, row.updated), time.monotonic()
            is_silent = time.monotonic() - silent_since > _OWNER_TIMEOUT_SECONDS
            if local := self._runtime.live.get(run_id):
                local.stop(RunStopped(RunStatus.CANCELLED, reason=reason))
                await local.released.wait()
            elif (is_silent or not row.held) and (
                run := await self.try_claim(run_id, force=is_silent)
            ):
                if row.held:
                    log.warning("The process of %s does not respond, so it is ended here.", run_id)
                await driver.finish(run)
            else:
                await self._pause(run_id)
        return self.status(run_id)

    def status(self, run_id: RunId) -> Run:
        return describe(self._runtime.state_of(run_id))

    async def close(self) -> None:
        """Give callbacks a while to end, and then interrupt each run that is still driven here."""
        self.awake.close()
        if callbacks := self._runtime.callbacks:
            await asyncio.wait(callbacks, timeout=notify.NOTIFY_TIMEOUT_SECONDS)
        await asyncio.sleep(0)  # for a background task that has yet to take its first step
        while callbacks or self._background or self._driven:
            for run in self._driven:
                driver.abandon(run)
            for callback in callbacks:
                callback.cancel()
            releases = [run.released.wait() for run in self._driven]
            await asyncio.gather(*callbacks, *self._background, *releases, return_exceptions=True)
            await asyncio.sleep(0)  # for those that have ended to leave their sets

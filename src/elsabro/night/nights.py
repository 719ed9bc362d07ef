"""`project.nights`: the steps of a night, for a front end that shows each of them."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from elsabro.api.driving import Driving
from elsabro.api.programs import Programs
from elsabro.api.run_processes import STOP_TIMEOUT_SECONDS, RunProcesses
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import Conflict
from elsabro.model.evidence import Baseline
from elsabro.model.night import NightOptions, NightReport, Plan
from elsabro.night import lists, planning, queueing, reporting
from elsabro.night.lists import Entry
from elsabro.night.scheduler import POLL_SECONDS, Scheduler
from elsabro.night.standings import Board
from elsabro.night.summary import send_summary
from elsabro.processes.awake import StayAwake
from elsabro.store import tasks
from elsabro.store.database import Sql

TaskList = str | os.PathLike[str] | bytes | Sequence[Any]
"""A file's path, the bytes of a piped list, or texts and maps like those of a JSON list."""


class Nights:
    def __init__(
        self,
        runtime: Runtime,
        programs: Programs,
        driving: Driving,
        run_processes: Callable[..., RunProcesses],
    ) -> None:
        self._runtime, self._programs, self._driving = runtime, programs, driving
        self._store, self._run_processes = runtime.store, run_processes

    def read(self, source: TaskList | None, texts: Sequence[str] = ()) -> list[Entry]:
        """Read a list and further tasks. Raises BadInput with the line of each mistake."""
        if isinstance(source, str | os.PathLike):
            entries = lists.read_file(Path(source))
        elif isinstance(source, bytes):
            entries = lists.read_piped(source)
        else:
            entries = [] if source is None else lists.read_values(source, "tasks")
        return entries + (lists.read_values(texts, "--task") if texts else [])

    def plan(self, entries: Sequence[Entry], options: NightOptions) -> Plan:
        """Say what the night would work on, and with what limits. It changes nothing."""
        return planning.plan(self._runtime, self._programs, entries, options)

    async def check(self, plan: Plan) -> list[Baseline]:
        """Raise BadInput for what would waste the night. Returns the baselines that it ran."""
        from elsabro.night import preflight

        return await preflight.check(self._runtime, self._programs, self._driving, plan)

    async def queue(self, entries: Sequence[Entry], options: NightOptions) -> None:
        """Plan once more and store that, while no other command can add the same tasks."""
        from elsabro.evidence.slots import lock

        async with lock((self._store.folder or self._runtime.sites.folder) / "night.lock"):
            if (plan := self.plan(entries, options)).tasks and not plan.only_watches:
                await queueing.store_plan(self._runtime, self._programs, self._driving, plan)

    async def fetch_branches(self) -> None:
        """Make the branches of the tasks that workers finished while no night was running here."""
        board = Board(self._store)
        board.refresh(self._runtime.clock.now())
        for standing in board.in_order():
            run = standing.run
            if run.remote and standing.stage in ("review", "kept") and not run.workspace.branch:
                await self._driving.fetch_branch(run.id)

    async def detach(self) -> None:
        """Have a process of its own `carry_out` the night, and return once that is under way."""
        await self._run_processes(attached=False).carry_out_night()

    async def carry_out(self, on_tick: Callable[[NightReport], object] | None = None) -> None:
        """Work on the queue until the night ends. If another process does so, wait for that one,
        and take over if it dies. Cancelling this interrupts the tasks that it has started."""
        board = Board(self._store)

        def show() -> None:
            if on_tick:
                on_tick(reporting.overview(self._runtime, board))

        self._runtime.become_owner()
        while True:
            board.refresh(self._runtime.clock.now())
            night = board.night
            if night is None or night.ended or night.stop:
                break
            if not self._is_running() and await self._store.write(self._take_over):
                await self._schedule(board, show)
                board.refresh(self._runtime.clock.now())
                await send_summary(self._runtime, reporting.overview(self._runtime, board))
                break
            show()
            await asyncio.sleep(POLL_SECONDS * 2)
        show()

    def _take_over(self, db: Sql) -> bool:
        night = tasks.night(db)
        if night is None or night.ended or tasks.is_running(db, night):
            return False
        tasks.update_night(db, owner=self._store.owner)
        return True

    async def _schedule(self, board: Board, show: Callable[[], object]) -> None:
        owner = self._store.owner

        def let_go(db: Sql) -> None:
            tasks.set_allowances(db, owner, {})
            if (night := tasks.night(db)) and night.owner == owner:
                tasks.update_night(db, owner=None)

        try:
            processes = self._run_processes(attached=True)
            scheduler = Scheduler(self._runtime, self._driving, board, processes)
            try:
                with closing(StayAwake(lambda: True)) as awake:
                    awake.start()
                    await scheduler.run(show)
            finally:
                await processes.close()
        finally:
            await self._store.write(let_go)

    async def stop(self) -> bool:
        """Halt the night, and return once its tasks are interrupted. False if none was running."""
        if not self._is_running():
            return False
        await self._store.write(lambda db: tasks.update_night(db, stop=True))
        try:
            async with asyncio.timeout(STOP_TIMEOUT_SECONDS * 2):
                while self._is_running():
                    await asyncio.sleep(POLL_SECONDS)
        except TimeoutError:
            message = "The night was asked to stop, and its process does not respond."
            raise Conflict("RUN_BUSY", message, "If it is suspended, let it go on.") from None
        return True

    def _is_running(self) -> bool:
        return self._store.read(lambda db: tasks.is_running(db, tasks.night(db)))

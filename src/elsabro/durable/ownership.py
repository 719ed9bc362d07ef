"""The runs that this process owns: claiming and releasing them, and their signals.

A signal is what another process has left in the store for a run's owner: an answer, a request to
cancel, or a claim that takes the run away. Deadlines that have passed are found the same way.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import msgspec

from elsabro.durable.questions import deliver
from elsabro.durable.run import Run, close_journal
from elsabro.durable.tasks import detached, install_task_factory, remove_task_factory
from elsabro.durable.transitions import record_interruption
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Closed, Event, RunStopped
from elsabro.model.ids import RunId
from elsabro.model.state import DIED, RunState, fold
from elsabro.model.status import RunStatus
from elsabro.model.time import Clock
from elsabro.model.views import summarize
from elsabro.store import Store, events, interrupts, runs
from elsabro.store.database import Op, Sql

R = TypeVar("R", bound=Run)

POLL_SECONDS = 0.1
_MAX_SUMMARY_BYTES = 32_768


class Owner:
    """This process, as the owner of runs in one store."""

    def __init__(self, store: Store, clock: Clock) -> None:
        self.live: dict[RunId, Run] = {}
        self._store, self._clock = store, clock
        self._claiming: set[RunId] = set()
        self._listening: asyncio.Task[None] | None = None

    @property
    def is_open(self) -> bool:
        return self._listening is not None

    def open(self) -> None:
        """Show other processes that this one is alive, and listen for signals."""
        if self._listening is None:
            self._store.database.hold(self._store.owner)
            self._listening = detached(self._listen())
        install_task_factory(self)

    async def stop_listening(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])

    def close(self) -> None:
        remove_task_factory(self)

    async def claim(
        self,
        run_id: RunId,
        load: Callable[[RunState, runs.RunRow], Awaitable[R]],
        *,
        force: bool = False,
        first: Op[Any] | None = None,
    ) -> R:
        """Take over a run, and bring its journal up to date with what happened meanwhile.

        `force` takes it from an owner that seems alive. `first` shares the claim's transaction.
        """
        if run_id in self.live or run_id in self._claiming:
            raise runs.busy(run_id)

        def take(db: Sql) -> tuple[runs.RunRow, list[Event], list[Closed]]:
            if first:
                first(db)
            row = runs.claim(db, run_id, self._store.owner, force=force)
            return row, events.read(db, row), interrupts.expire(db, self._clock.now(), run_id)

        self._claiming.add(run_id)
        taking = self._store.write(take)
        try:
            await asyncio.wait([taking])  # which a cancellation leaves to go on
            row, history, outcomes = taking.result()
            state = fold(run_id, history)
            state.branch = row.branch
            run = await load(state, row)
        except BaseException:
            with suppress(ElsabroError):  # then it was never ours
                await self._disown(run_id, (await taking)[0].epoch + 1)
            raise
        finally:
            self._claiming.discard(run_id)
        self.live[run_id] = run
        # Only a remote run is ACTIVE while it waits for an owner.
        if state.status is RunStatus.ACTIVE and (run.inherited or not state.remote):
            record_interruption(run, DIED, at=state.updated_at)
        deliver(run, outcomes)
        if row.cancel is not None:
            run.stop(RunStopped(RunStatus.CANCELLED, reason=row.cancel))
        return run

    async def release(self, run: Run) -> None:
        """Commit what is left and give the run up. Raises if its journal could not be written."""
        if run.released.is_set():
            return
        state = run.state
        summary = msgspec.json.encode(summarize(state))
        kept = summary if len(summary) <= _MAX_SUMMARY_BYTES else None
        status, at, seq = state.status, state.updated_at, state.seq
        run.stopping = True
        run.attach(lambda db: runs.release(db, run.id, status, at, seq, kept))
        try:
            await run.flush()
        except asyncio.CancelledError:
            if run.failure is None:
                raise
        finally:
            close_journal(run)
            del self.live[run.id]
            run.released.set()
        if run.failure is not None:
            with suppress(ElsabroError):
                await self._disown(run.id, run.epoch)
            raise run.failure

    async def _disown(self, run_id: RunId, epoch: int) -> None:
        await self._store.write(lambda db: runs.disown(db, run_id, epoch))

    async def _listen(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if self.live:
                with suppress(ElsabroError):  # a store that stays broken stops runs at a write
                    await self.receive_signals()

    async def receive_signals(self) -> None:
        """Act at once on the signals for this process's runs."""
        store, now = self._store, self._clock.now()
        stored = [run for run in self.live.values() if run.is_stored]
        going = [run for run in stored if not run.stopping]
        asking = any(run.state.questions for run in going)
        if asking:  # no answer reaches a store that was replaced, and a waiting run writes nothing
            try:
                store.database.check()
            except ElsabroError as error:
                for run in going:
                    run.fail(error)
                return
        signals = await store.read_async(lambda db: runs.signals(db, store.owner))
        due = await store.read_async(partial(interrupts.due_runs, now=now)) if asking else []
        for run in stored:
            epoch, cancel = signals.get(run.id, (None, None))
            if epoch != run.epoch and not run.stopping:
                run.fail(runs.lost(run.id))
            if run.id in due and not run.stopping:
                outcomes = await store.write(partial(interrupts.expire, now=now, run_id=run.id))
                if not run.stopping:
                    deliver(run, outcomes)
            if cancel is not None and epoch == run.epoch:
                # Whoever asked takes the run over if these heartbeats stop.
                run.attach(partial(runs.heartbeat, run_id=run.id, now=time.time()))
                if not run.stopping:
                    run.stop(RunStopped(RunStatus.CANCELLED, reason=cancel))

"""One run's events on their way to the disk."""

import asyncio
from collections.abc import Callable
from typing import Any

from elsabro.model.errors import ElsabroError
from elsabro.model.events import Event
from elsabro.model.ids import RunId
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.values import MAX_OUTPUT_BYTES
from elsabro.store import Store, appending, events, runs
from elsabro.store.database import Op, Sql

_LINGER_SECONDS = 0.05
"""Seconds for which an event that nobody awaits may wait for a commit to ride with."""


class Journal:
    """The writer of one run's events.

    `append` changes the state at once, and `commit` waits for the disk.

    Events reach the disk in order and each batch is atomic, so what survives a crash is always a
    state that the run really had. After one failed write nothing more is written.
    """

    def __init__(
        self,
        store: Store,
        state: RunState,
        number: int | None,
        epoch: int,
        on_failure: Callable[[Exception], None],
    ) -> None:
        self.state = state
        self.epoch = epoch
        self.number = number
        """The run's number in the store. None until a new run's first commit."""
        self.failure: Exception | None = None
        self._store = store
        self._on_failure = on_failure
        self._loop = asyncio.get_running_loop()
        self._lines: list[bytes] = []
        self._ops: list[Op[Any]] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._sealed_waiters: list[asyncio.Future[None]] = []
        self._queued = self._closed = False
        self._timer: asyncio.TimerHandle | None = None

    def append(self, event: Event) -> None:
        line = events.encode(event)
        if len(line) > MAX_OUTPUT_BYTES:
            raise ElsabroError(
                "OUTPUT_TOO_LARGE",
                f"A value of {len(line) / 2**20:.0f} MB is above the limit of 64 MB for one output.",
                "Write it to a file, and pass the file's path on.",
            )
        self.state.apply(event)
        self._lines.append(line)
        if self._timer is None:
            self._timer = self._loop.call_later(_LINGER_SECONDS, self._linger_over)

    def attach(self, op: Op[Any]) -> None:
        """Have `op` run in the transaction of the events so far, if this is still the owner."""
        self._ops.append(op)
        if self._timer is None and self.state.seq:  # a new run is not stored before its first event
            self._timer = self._loop.call_later(_LINGER_SECONDS, self._linger_over)

    def commit(self) -> asyncio.Future[None]:
        """Wait until all so far is on disk.

        If the write fails, the run stops and this is cancelled.
        """
        waiter = self._loop.create_future()
        if self.failure or self._closed:
            waiter.cancel()
        else:
            self._waiters.append(waiter)
            self._enqueue()
        return waiter

    def _linger_over(self) -> None:
        self._timer = None
        if (self._lines or self._ops) and not (self.failure or self._closed):
            self._enqueue()

    def _enqueue(self) -> None:
        if not self._queued:
            self._queued = True
            self._store.writer.submit(self)

    def seal(self) -> Op[int | None]:
        state, number, lines, ops = self.state, self.number, self._lines, self._ops
        self._lines, self._ops, self._queued = [], [], False
        self._sealed_waiters, self._waiters = self._waiters, []
        if self.failure or not (lines or ops):
            return lambda db: number
        owner, first, data = self._store.owner, state.seq - len(lines) + 1, appending.pack(lines)

        def write(db: Sql) -> int:
            own = number or runs.insert(db, state.id, state.source.name, owner, state.created_at)
            if lines:
                appending.append(db, state.id, own, self.epoch, first, data)
            else:
                runs.check_epoch(db, state.id, own, self.epoch)
            for op in ops:
                op(db)
            return own

        return write

    def on_commit(self, result: int | None, error: Exception | None) -> None:
        if error:
            self.fail(error)
            return
        self.number = result
        for waiter in self._sealed_waiters:
            if not waiter.done():
                waiter.set_result(None)

    def fail(self, error: Exception) -> None:
        self.failure = self.failure or error
        self._on_failure(error)
        for waiter in (*self._sealed_waiters, *self._waiters):
            waiter.cancel()

    def close(self) -> None:
        """Refuse all further writes, such as those of work that outlives the run's release."""
        self._closed = True
        if self._timer:
            self._timer.cancel()


def insert_paused_run(db: Sql, run_id: RunId, flow: str, history: list[Event], now: float) -> None:
    """Store a whole journal as a new run that has no owner, as a fork does."""
    number = runs.insert(db, run_id, flow, 0, now)
    appending.append(db, run_id, number, 1, 1, appending.pack(list(map(events.encode, history))))
    runs.release(db, run_id, RunStatus.PAUSED, now, len(history), None)

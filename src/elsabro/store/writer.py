"""Group commit: all work that is ready at the same time shares one transaction and one sync."""

import asyncio
import contextvars
from dataclasses import dataclass
from typing import Any, Protocol

from elsabro.model.errors import StoreError
from elsabro.store.database import Database, Op, Sql, T


class Job(Protocol):
    def seal(self) -> Op[Any]:
        """Return the job's work.

        It is called just before the transaction, so a job can gather work until then.
        """

    def on_commit(self, result: Any, error: Exception | None) -> None: ...


@dataclass(slots=True)
class _Single:
    op: Op[Any]
    future: asyncio.Future[Any]

    def seal(self) -> Op[Any]:
        return self.op

    def on_commit(self, result: Any, error: Exception | None) -> None:
        if self.future.done():
            return
        if error:
            self.future.set_exception(error)
        else:
            self.future.set_result(result)


def _fail(jobs: list[Job], error: Exception) -> None:
    while jobs:
        jobs.pop().on_commit(None, error)


class Writer:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._queue: list[Job] = []
        self._wake: asyncio.Future[None] | None = None
        self._task: asyncio.Task[None] | None = None
        self._closing = False

    def submit(self, job: Job) -> None:
        self._queue.append(job)
        if self._wake is not None and not self._wake.done():
            self._wake.set_result(None)
            self._wake = None
        elif self._task is None:
            self._task = asyncio.create_task(self._serve(), context=contextvars.Context())

    def write(self, op: Op[T]) -> asyncio.Future[T]:
        """Run `op` in the next commit, even if the future is cancelled.

        If it raises, it has written nothing.
        """
        future = asyncio.get_running_loop().create_future()
        self.submit(_Single(op, future))
        return future

    async def _serve(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._queue or not self._closing:
                if self._queue:
                    jobs, self._queue = self._queue, []
                    await self._commit(jobs, [job.seal() for job in jobs])
                else:
                    self._wake = loop.create_future()
                    await self._wake
        finally:
            # A loop that is shutting down cancels every task, and runs then still record their end.
            self._task = self._wake = None
            if self._queue:
                self.submit(self._queue.pop())

    async def _commit(self, jobs: list[Job], ops: list[Op[Any]]) -> None:
        raised: list[tuple[int, Exception]] = []

        def run_all(db: Sql) -> list[Any]:
            results: list[Any] = []
            try:
                for op in ops:
                    results.append(op(db))
            except Exception as error:
                raised[:] = [(len(results), error)]
                raise
            return results

        while jobs:
            try:
                results = await self._database.transact(run_all)
            except Exception as error:
                index, own = raised.pop() if raised else (0, None)
                if own is not None and own in (error, error.__cause__):  # only that job is at fault
                    del ops[index]
                    jobs.pop(index).on_commit(None, error)
                else:
                    _fail(jobs, error)
            except BaseException:  # left unsettled, a journal would go on with a gap in it
                message = "The process was stopped in the middle of a write."
                _fail(jobs, StoreError("STORE_UNAVAILABLE", message, "`elsabro resume` goes on."))
                raise
            else:
                for job, result in zip(jobs, results, strict=True):
                    job.on_commit(result, None)
                return

    async def close(self) -> None:
        self._closing = True
        if self._wake is not None and not self._wake.done():
            self._wake.set_result(None)
            self._wake = None
        if self._task:
            await asyncio.wait([self._task])

"""The bulkhead: a limit on the calls that run at once, with a queue ordered by priority."""

import asyncio
from bisect import insort
from collections.abc import Awaitable, Callable
from itertools import count
from typing import Any

from elsabro.contracts.guard import Args, Guard, Kwargs, P, T, Work
from elsabro.model.errors import ElsabroError
from elsabro.model.policies import BulkheadPolicy
from elsabro.model.time import Clock, Span

_Waiter = tuple[float, int, asyncio.Future[bool]]
"""The negated priority, the number of arrival, and whether it got a slot."""


def refusal(
    name: str, active: int, limit: int, queued: int, waited: float | None = None
) -> ElsabroError:
    """The error for a full queue or, with `waited`, for a wait that ran out."""
    load = f"{active} of {limit} slots are taken and {queued} calls wait"
    details: dict[str, Any] = {"queueLength": queued, "activeSlots": active, "limit": limit}
    if waited is None:
        message = f"The queue of {name} is full: {load}."
        hint = "Raise `maxQueue` or the partition's limit."
        return ElsabroError("BULKHEAD_REJECTED", message, hint, details=details)
    details["waitedMs"] = round(waited * 1000)
    message = f"No slot in {name} came free in {waited:g} s: {load}."
    hint = "Raise `queueTimeout` or the partition's limit."
    return ElsabroError("BULKHEAD_TIMEOUT", message, hint, details=details)


def usage(active: int, limit: int, queued: int, total: int, rejected: int) -> dict[str, Any]:
    """The status of a bulkhead or a partition, as JSON."""
    return {
        "active": active,
        "limit": limit,
        "queued": queued,
        "total": total,
        "rejected": rejected,
        "utilization": round(active / limit, 4),
    }


class Bulkhead(Guard):
    """Lets `limit` calls run at once. By default twice as many may wait, for 60 s.

    A `queue_timeout` of None means for ever.
    """

    def __init__(
        self,
        limit: int = 3,
        *,
        name: str = "the bulkhead",
        max_queue: int | None = None,
        queue_timeout: Span | None = 60_000,
        clock: Clock | None = None,
    ) -> None:
        policy = self._policy(
            BulkheadPolicy, defaultLimit=limit, maxQueue=max_queue, queueTimeout=queue_timeout
        )
        self.name, self.limit, self.queue_timeout = name, limit, policy.queue_timeout
        self.max_queue = 2 * limit if max_queue is None else max_queue
        self._clock = clock or Clock()
        self._queue: list[_Waiter] = []
        self._arrivals = count()
        self._active = self._total = self._rejected = 0

    def status(self) -> dict[str, Any]:
        return usage(self._active, self.limit, len(self._queue), self._total, self._rejected)

    async def call_with_priority(
        self,
        priority: float,
        function: Callable[P, Awaitable[T]],
        /,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Waiters go by priority, higher first, and then by arrival."""
        return await self._around(function, args, kwargs, priority)

    async def _around(
        self, function: Work[T], args: Args, kwargs: Kwargs, priority: float = 0
    ) -> T:
        if self._active < self.limit:  # a freed slot is handed on at once, so nobody waits
            self._active += 1
        else:
            await self._wait(priority)
        self._total += 1
        try:
            return await function(*args, **kwargs)
        finally:
            self._release()

    async def _wait(self, priority: float) -> None:
        if len(self._queue) >= self.max_queue:
            raise self._reject(None)
        granted = asyncio.get_running_loop().create_future()
        waiter = (-priority, next(self._arrivals), granted)
        insort(self._queue, waiter)
        timer = None
        if self.queue_timeout is not None:
            timer = self._clock.call_later(self.queue_timeout, lambda: self._wake(waiter, False))
        try:
            await asyncio.shield(granted)
        except asyncio.CancelledError:
            self._wake(waiter, False)
            if granted.result():  # the slot came in the same instant
                self._release()
            raise
        finally:
            if timer:
                timer.cancel()
        if not granted.result():
            raise self._reject(self.queue_timeout)

    def _reject(self, waited: float | None) -> ElsabroError:
        self._rejected += 1
        return refusal(self.name, self._active, self.limit, len(self._queue), waited)

    def _wake(self, waiter: _Waiter, granted: bool) -> None:
        if not waiter[-1].done():
            self._queue.remove(waiter)
            waiter[-1].set_result(granted)

    def _release(self) -> None:
        if self._queue:
            self._wake(self._queue[0], True)
        else:
            self._active -= 1

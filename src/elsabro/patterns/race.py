"""Work with no barrier."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Generic, Self, TypeVar

from elsabro import durable

T = TypeVar("T")


class Race(Generic[T]):
    """`async with Race() as race:` Jobs are heard as they end, and on a replay in that same order.

    Hear every job out. One that was cancelled has no record, so a replay would start it again.
    """

    def __init__(self) -> None:
        self._running: dict[int, asyncio.Task[T]] = {}
        self._started = 0

    def __len__(self) -> int:
        return len(self._running)

    def start(self, job: Coroutine[Any, Any, T]) -> None:
        self._running[self._started] = asyncio.create_task(job)
        self._started += 1

    async def next(self) -> T:
        """The result of the job that ends first."""
        first = durable.memo("race", int)
        if (winner := first.get()) is None or winner not in self._running:
            await asyncio.wait(self._running.values(), return_when=asyncio.FIRST_COMPLETED)
            winner = next(number for number, task in self._running.items() if task.done())
            first.set(winner)
        return await self._running.pop(winner)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *raised: object) -> None:
        for task in self._running.values():
            if not task.cancelling():
                task.cancel()
        await asyncio.gather(*self._running.values(), return_exceptions=True)

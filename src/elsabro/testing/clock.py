"""A clock for tests, in which a night passes at once."""

import asyncio
import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count

from elsabro.durable import detached
from elsabro.model.time import Clock, Timer

_TICKS = 40
"""Turns of the event loop in which work that was woken comes to its next wait."""
_BREATH = 0.001
"""Real seconds before each jump, so that threads and processes are not starved."""


@dataclass(order=True, slots=True)
class _Alarm:
    due: float
    number: int
    callback: Callable[[], object] | None = field(compare=False)

    def cancel(self) -> None:
        self.callback = None


class FakeClock(Clock):
    """It stands still until `advance` moves it.

    With `auto` it also jumps ahead whenever something sleeps on it, as a retry or a provider's
    wait does. A time limit alone never moves it, so real work is not cut short.
    """

    tick = math.inf  # all the time that a test lets pass counts

    def __init__(self, start: float = 1_800_000_000, *, auto: bool = False) -> None:
        self.auto = auto
        self.sleepers = 0
        self._now = start
        self._alarms: list[_Alarm] = []
        self._numbers = count()
        self._jumping: asyncio.Task[None] | None = None

    def now(self) -> float:
        return self._now

    def monotonic(self) -> float:
        return self._now

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        alarm = _Alarm(self._now + max(seconds, 0), next(self._numbers), callback)
        heapq.heappush(self._alarms, alarm)
        return alarm

    async def sleep(self, seconds: float) -> None:
        woken = asyncio.Event()
        alarm = self.call_later(seconds, woken.set)
        self.sleepers += 1
        if self.auto and (self._jumping is None or self._jumping.done()):
            self._jumping = detached(self._jump())
        try:
            await woken.wait()
        finally:
            self.sleepers -= 1
            alarm.cancel()

    async def advance(self, seconds: float) -> None:
        """Move on, and let each thing that falls due on the way happen at its own time."""
        until = self._now + seconds
        await _let_tasks_run()
        while self._ring_next(until):
            await _let_tasks_run()
        self._now = max(self._now, until)

    async def _jump(self) -> None:
        while self.sleepers:
            await asyncio.sleep(_BREATH)
            await _let_tasks_run()
            if self.sleepers and self.auto:
                self._ring_next(float("inf"))

    def _ring_next(self, until: float) -> bool:
        while self._alarms and self._alarms[0].due <= until:
            alarm = heapq.heappop(self._alarms)
            if alarm.callback:
                self._now = max(self._now, alarm.due)
                alarm.callback()
                return True
        return False


async def _let_tasks_run() -> None:
    for _ in range(_TICKS):
        await asyncio.sleep(0)

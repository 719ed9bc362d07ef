"""Time limits: a warning at 80%, then cancellation, which ends the step's processes.

A limit counts only the time in which this process could watch the work. It leaves out waits for a
person, and any time in which the machine slept or the process was suspended.
"""

import asyncio
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Self, TypeVar

from msgspec.structs import replace

from elsabro import durable
from elsabro.durable import outcome
from elsabro.engine.scope import current
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Note
from elsabro.model.time import Timer

T = TypeVar("T")

_WARN_AT = 0.8
_ROUNDING = 1e-6
"""Seconds that count as none: a clock that shows a date cannot move by much less."""


class TimeLimit:
    """`with TimeLimit(seconds):` raises TIMEOUT when its block has taken that long.

    With `idle` it also does so when `alive` has not been called for that long. None and 0 mean
    no limit.

    It reads the clock at least once a `Clock.tick`. A gap of more than two ticks between readings
    means that the process did not run, and counts as two ticks.
    """

    def __init__(self, seconds: float | None, idle: float | None = None) -> None:
        self._scope = current()
        self._clock = self._scope.run.clock
        self._seconds, self._idle = seconds, idle
        self.expects_silence = False
        """While this is true, the work counts as alive."""
        self._longest_gap = 2 * self._clock.tick
        self._elapsed = self._heard = 0.0
        """The seconds counted so far, and those that were counted at the last sign of life."""
        self._timer: Timer | None = None
        self._suspensions = 0
        self._warned = self._had_grace = False
        self.error: ElsabroError | None = None

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task is not None
        self._task, self._cancelling = task, task.cancelling()
        self._outer = self._scope.options
        self._scope.options = replace(self._outer, limits=(*self._outer.limits, self))
        self._last_reading = self._clock.monotonic()
        self._check()
        return self

    def __exit__(
        self, kind: type | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._scope.options = self._outer
        self.suspend()
        if self.error and self._task.uncancel() <= self._cancelling:
            raise self.error from None

    def alive(self) -> None:
        self._heard = self._elapsed + self._uncounted()

    def suspend(self) -> None:
        self._suspensions += 1
        if self._timer:
            self._timer.cancel()
            self._timer = None
            self._elapsed += self._uncounted()

    def resume(self) -> None:
        self._suspensions -= 1
        if not self._suspensions and not self.error:
            self._last_reading, self._heard = self._clock.monotonic(), self._elapsed
            self._check()

    def _uncounted(self) -> float:
        return min(self._clock.monotonic() - self._last_reading, self._longest_gap)

    def _check(self) -> None:
        gap = self._uncounted()
        self._elapsed, self._last_reading = self._elapsed + gap, self._clock.monotonic()
        self._timer = None
        left = self._time_left()
        if not left:
            return
        setting = min(left, key=left.__getitem__)
        if left[setting] > _ROUNDING:
            delay = min(left[setting], self._clock.tick)
        elif gap == self._longest_gap and not self._had_grace:
            # The process has just woken, and a result that came in time may be waiting to be read.
            delay, self._had_grace = self._longest_gap, True
        else:
            self._expire(setting)
            return
        self._timer = self._clock.call_later(delay, self._check)

    def _time_left(self) -> dict[str, float]:
        """The seconds until each limit needs attention, by the name of its setting."""
        left = {}
        if self._seconds:
            if not self._warned and self._elapsed >= self._seconds * _WARN_AT - _ROUNDING:
                self._warned = True
                data = {"node": self._scope.node, "limitMs": self._seconds * 1000}
                self._scope.run.emit(Note("timeout.warning", self._scope.key, data))
            left["timeout"] = self._seconds * (1 if self._warned else _WARN_AT) - self._elapsed
        if self.expects_silence:
            self._heard = self._elapsed
        if self._idle:
            left["idleTimeout"] = self._heard + self._idle - self._elapsed
        return left

    def _expire(self, setting: str) -> None:
        name, is_idle = self._scope.node or "The step", setting == "idleTimeout"
        seconds = (self._idle if is_idle else self._seconds) or 0
        self.error = ElsabroError(
            "TIMEOUT",
            f"{name} {'was silent for' if is_idle else 'took more than'} {seconds:g} s"
            " and was stopped.",
            f"Raise its `{setting}`, or give it less to do."
            ' A bare number is milliseconds: for seconds, write "30s".',
            details={"limit": seconds * 1000},
        )
        self._task.cancel()


async def within(seconds: float, work: Callable[[], Awaitable[T]]) -> T:
    """Put a limit around several steps. If it runs out, that is recorded for a replay."""
    scope = current()
    key = scope.next_key("timeout")
    if (step := scope.run.state.steps.get(key)) and step.error:
        outcome(scope, step)
    limit = TimeLimit(seconds)
    try:
        with limit:
            return await work()
    except ElsabroError as error:
        if error is not limit.error:
            raise
    expired = limit.error

    async def fail() -> None:
        raise expired

    result: T = await durable.step("timeout", None, fail, key=key)
    return result

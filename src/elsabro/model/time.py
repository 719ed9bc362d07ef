"""Durations as people write them, and the clock that the engine is given."""

import asyncio
import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Protocol, Self

SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
DURATION_PATTERN = r"^(\d+(?:\.\d+)?) ?(ms|s|m|h|d)$"
_LONGEST = 100 * 365 * 86400
Span = float | str | timedelta
"""A duration as an argument: milliseconds, a text such as "30s", or a `timedelta`."""


class Duration(float):
    """Seconds. In a file it is a number of milliseconds, or a text such as "30s"."""

    @classmethod
    def parse(cls, value: object) -> Self:
        seconds = math.nan
        if isinstance(value, Duration):
            seconds = value
        elif isinstance(value, timedelta):
            seconds = value.total_seconds()
        elif isinstance(value, int | float) and not isinstance(value, bool):
            seconds = value / 1000
        elif isinstance(value, str) and (match := re.match(DURATION_PATTERN, value)):
            seconds = float(match[1]) * SECONDS_IN[match[2]]
        if not 0 <= seconds <= _LONGEST:
            raise ValueError(
                f'{value!r} is no duration: give milliseconds, or a text such as "30s" or "5m"'
            )
        return cls(seconds)


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """Wall time in seconds. `elsabro.testing` has one that tests move by hand."""

    tick = 0.25
    """How often a time limit reads `monotonic`, to notice that the process was suspended."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        """Seconds on a clock that stands still while the machine sleeps, and is never set."""
        return time.monotonic()

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)

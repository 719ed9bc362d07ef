"""The times that `--until` and `--since` take. They are on the local clock."""

import re
from contextlib import suppress
from datetime import datetime, time, timedelta

from elsabro.model.errors import BadInput
from elsabro.model.time import DURATION_PATTERN, Duration

_CLOCK = re.compile(r"(\d\d?)(?:[:.](\d\d)(?::(\d\d))?)? ?(?:([ap])\.?m\.?)?", re.IGNORECASE)


def next_time(text: str, now: float) -> float:
    """The moment that `text` means, looking forward from `now`."""
    return _parse(text, now, 1)


def last_time(text: str, now: float) -> float:
    """The moment that `text` means, looking back from `now`."""
    return _parse(text, now, -1)


def _parse(text: str, now: float, direction: int) -> float:
    text = text.strip()
    with suppress(ValueError, OverflowError):
        if re.match(DURATION_PATTERN, text):
            return now + direction * Duration.parse(text)
        if not (found := _CLOCK.fullmatch(text)):
            return datetime.fromisoformat(text).timestamp()
        today = datetime.combine(datetime.fromtimestamp(now).date(), _clock_time(found))
        is_on_that_side = (today.timestamp() - now) * direction > 0
        return (today if is_on_that_side else today + timedelta(days=direction)).timestamp()
    hint = "Write one such as 07:00, 7am, 8h or 2030-01-31T07:00."
    raise BadInput("INVALID_ARGUMENT", f"{text!r} is no time.", hint)


def _clock_time(found: re.Match[str]) -> time:
    hour, minute, second = (int(part or 0) for part in found.groups()[:3])
    if half := found[4]:
        if not 1 <= hour <= 12:
            raise ValueError(hour)
        hour = hour % 12 + 12 * (half.lower() == "p")
    return time(hour, minute, second)

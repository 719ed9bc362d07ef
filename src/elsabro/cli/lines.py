"""Styled lines, tables and number formats.

Styles are data, and only `Output` makes escape codes of them, so content cannot inject its own.
This module avoids rich, which would take as long to import as `status` takes to run.
"""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import compress

from elsabro.model.agents import Usage
from elsabro.model.text import printable

Line = str | Sequence[str]
"""A text, or texts side by side. Any of them may be `styled`."""

_COLOURS = {
    "COMPLETE": "green",
    "ACTIVE": "cyan",
    "PAUSED": "yellow",
    "INTERRUPTED": "yellow",
    "DEGRADED": "yellow",
    "FAILED": "red",
    "CANCELLED": "red",
}


class Styled(str):
    style: str


def styled(text: object, style: str) -> Styled:
    """Attach a style to a text. It is any of: bold dim red green yellow blue magenta cyan."""
    made = Styled(text)
    made.style = style
    return made


def spans(line: Line) -> list[tuple[str, str]]:
    """Split a line into its texts, with control characters escaped, and their styles."""
    parts = [line] if isinstance(line, str) else line
    return [(printable(part), getattr(part, "style", "")) for part in parts]


def colour_of(status: str) -> str:
    return _COLOURS.get(status, "dim")


def status_word(status: str) -> Styled:
    return styled(status, colour_of(status))


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def brief(text: str, most: int = 100) -> str:
    """Shorten a text to one line of at most `most` characters."""
    line = " ".join(text[: most * 10].split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[Line]:
    """Align rows in columns. A cell may be a `Line`, and an empty column is left out."""
    body = [[_cell(value) for value in row] for row in rows]
    used = [any(column) for column in zip(*body, strict=True)]
    heads = [[_cell(styled(heading.upper(), "dim")) for heading in headings]] if headings else []
    cells = [list(compress(row, used)) for row in heads + body] if body else []
    widths = [max(width_of("".join(c)) for c in column) for column in zip(*cells, strict=True)]
    for row in cells:
        while row and not row[-1]:
            row.pop()
        line: list[str] = []
        for cell, width in zip(row, widths, strict=False):
            line += [*cell, " " * (width - width_of("".join(cell)) + 2)]
        yield line[:-1]


def _cell(value: object) -> list[Styled]:
    line = value if isinstance(value, str | list) else "" if value is None else str(value)
    return [styled(re.sub("[\n\t]", " ", text), style) for text, style in spans(line) if text]


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def byte_size(amount: int) -> str:
    return f"{amount / 2**20:,.1f} MB" if amount >= 2**20 else f"{amount / 2**10:,.0f} KB"


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{max(seconds, 0):.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 48:
        return f"{hours // 24}d {hours % 24}h"
    return (
        f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
    )


def ago(when: datetime | float) -> str:
    """Format a time relative to the present, such as "5m ago" or "in 23h"."""
    seconds = time.time() - (when.timestamp() if isinstance(when, datetime) else when)
    for size, least, unit in ((86400, 2, "d"), (3600, 1, "h"), (60, 1, "m"), (1, 1, "s")):
        if abs(seconds) >= size * least:
            amount = f"{round(abs(seconds) / size)}{unit}"
            return f"{amount} ago" if seconds > 0 else f"in {amount}"
    return "just now"


def cost(usage: Usage, *, so_far: bool = False) -> str:
    """Format what calls cost. A cost that nobody reported is shown as unknown, and not as 0.

    With `so_far`, calls are still running, so missing costs are not mentioned.
    """
    unknown = usage.unpriced_calls > 0 and not so_far
    if usage.cost_usd is None:
        return "cost unknown" if unknown else ""
    digits = 4 if 0 < usage.cost_usd < 0.01 else 2
    return f"${usage.cost_usd:,.{digits}f}{' + unknown' * unknown}"

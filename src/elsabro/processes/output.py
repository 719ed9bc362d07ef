"""Sinks for a program's output. Memory and time stay bounded, whatever it prints."""

import re
from collections.abc import Callable

from elsabro.model.errors import ElsabroError
from elsabro.model.values import MAX_OUTPUT_BYTES

_BURST = 200
_TAIL = 2000
_CUT_WORD = re.compile(r"\A\S{1,200}")


def check_size(size: int) -> None:
    if size > MAX_OUTPUT_BYTES:
        raise ElsabroError(
            "OUTPUT_TOO_LARGE",
            f"The program printed more than {MAX_OUTPUT_BYTES >> 20} MB, and was stopped.",
            "Have it write to a file, and pass on the file's name.",
        )


def tail_of(text: str, length: int) -> str:
    """The end of a text, less a word that was cut: half of a secret would not be redacted."""
    return text if len(text) <= length else _CUT_WORD.sub("", text[-length:])


def _head_of(line: str) -> str:
    return tail_of(line[: _TAIL + 1][::-1], _TAIL)[::-1]


class Lines:
    """Hands on whole lines, however they were split on the way."""

    def __init__(self, take: Callable[[str], None], burst: int = -1) -> None:
        """Of the lines that arrive at once, those past `burst` are only counted."""
        self._take, self._burst = take, burst
        self._begun = bytearray()

    def __call__(self, data: bytes) -> None:
        whole, newline, rest = data.rpartition(b"\n")
        if newline or (self._begun and not data):
            lines = (self._begun + whole).decode(errors="replace").split("\n", self._burst)
            self._begun.clear()
            if more := lines[-1].count("\n"):
                lines[-1:] = [f"({more} more lines)", lines[-1].rpartition("\n")[2]]
            for line in lines:
                self._take(line.removesuffix("\r"))
        self._begun += rest
        check_size(len(self._begun))


class Log(Lines):
    """Lines for people, the last of which may explain a failure."""

    def __init__(self, take: Callable[[str], None]) -> None:
        super().__init__(self._keep, _BURST)
        self._show, self._tail = take, ""

    def _keep(self, line: str) -> None:
        self._tail = tail_of(f"{self._tail}\n{_head_of(line)}", _TAIL)
        self._show(line)

    @property
    def tail(self) -> str:
        return self._tail.strip()


class Capture:
    """Keeps all of it."""

    def __init__(self, on_line: Callable[[str], None] | None = None) -> None:
        self.data = bytearray()
        self._lines = Lines(on_line, _BURST) if on_line else None

    def __call__(self, data: bytes) -> None:
        check_size(len(self.data) + len(data))
        self.data += data
        if self._lines:
            self._lines(data)

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

"""Writing styled lines and JSON to a stream."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, TextIO, cast

import msgspec

from elsabro.cli.lines import Line, spans, styled, width_of
from elsabro.model.values import encode_hook

if TYPE_CHECKING:
    from rich.console import Console

_CODES = {
    "bold": "1",
    "dim": "2",
    "red": "31",
    "green": "32",
    "yellow": "33",
    "blue": "34",
    "magenta": "35",
    "cyan": "36",
}


class Output:
    """An output stream, with colour if it is a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.terminal = stream.isatty() and os.environ.get("TERM") != "dumb"
        self.colour = self.terminal and not os.environ.get("NO_COLOR")
        self.gone = False
        """True once the reader has closed the stream, as `head` does. Later text is dropped."""

    def print(self, *lines: Line) -> None:
        self.write("".join(f"{self.paint(line)}\n" for line in lines))

    def json(self, value: Any) -> None:
        """Print a value as JSON: on one line, or indented on a terminal."""
        self.write(f"{json_text(value, indent=2 if self.terminal else -1)}\n")

    @property
    def columns(self) -> int:
        """The terminal's width. It is 0 if there is no terminal, or one that has hung up."""
        try:
            return os.get_terminal_size(self.stream.fileno()).columns
        except OSError:
            return 0

    def fit(self, line: Line) -> Line:
        """Truncate a line to the terminal's width, so that a table's row does not wrap."""
        if not (room := self.columns):
            return line
        parts = spans(line)
        if sum(width_of(text) for text, _ in parts) <= room:
            return line
        kept, room = [], room - 1
        for text, style in parts:
            size = min(len(text), max(room, 0))
            while size and width_of(text[:size]) > room:
                size -= 1
            kept.append(styled(text[:size], style))
            room -= width_of(text)
        return [*kept, "…"]

    def paint(self, line: Line) -> str:
        return "".join(
            f"\x1b[{';'.join(_CODES[word] for word in style.split())}m{text}\x1b[0m"
            if style and text and self.colour
            else text
            for text, style in spans(line)
        )

    def write(self, text: str | bytes) -> None:
        """Write without escaping. It must be known to be safe, or the stream to be no terminal."""
        if self.gone:
            return
        try:
            if isinstance(text, str):
                self.stream.write(text)
            elif binary := getattr(self.stream, "buffer", None):
                binary.write(text)
            else:
                self.stream.write(text.decode(errors="surrogateescape"))
            self.stream.flush()
        except OSError as error:
            self.gone = True
            # Else the interpreter's last flush would fail too, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
            if not (isinstance(error, BrokenPipeError) or self.terminal):
                raise

    def flush(self) -> None:
        """Do nothing, since `write` flushes. Rich needs this method of a file."""

    @cached_property
    def console(self) -> "Console":
        """A rich console on this stream. Give it only text that has been through `printable`."""
        from rich.console import Console

        return Console(
            file=cast(TextIO, self),
            force_terminal=self.terminal,
            color_system="standard" if self.colour else None,
            markup=False,
            emoji=False,
            highlight=False,
        )


def json_text(value: Any, indent: int = -1) -> str:
    """Encode a value as ASCII-only JSON, which is safe on any terminal and in any encoding."""
    try:
        data = msgspec.json.encode(value, enc_hook=encode_hook)
        if data.isascii() and b"\x7f" not in data:
            return msgspec.json.format(data, indent=indent).decode()
    except UnicodeEncodeError:  # a file's name that is not UTF-8
        pass
    import json

    plain = msgspec.to_builtins(value, enc_hook=encode_hook)
    return json.dumps(plain, indent=indent if indent > 0 else None)

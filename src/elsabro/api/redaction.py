"""Redaction of secrets from what a run's Python code prints."""

import sys
import threading
from collections.abc import Iterable
from functools import partial
from typing import Any, TextIO

from elsabro import durable


def redact_streams() -> None:
    """Wrap the present standard output and error."""
    sys.stdout, sys.stderr = _RedactingStream(sys.stdout), _RedactingStream(sys.stderr)


class _RedactingStream:
    """A wrapper of a standard stream that redacts the secrets of the run that writes to it.

    It buffers such a run's text by line, since half of a secret would not be recognised, and
    writes the rest when the run stops.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._partial_lines: dict[durable.Run, str] = {}

    def write(self, text: str) -> int:
        scope = durable.current_or_none()
        self._stream.write(
            self._lines(scope.run, text) if scope and scope.run.secrets.values else text
        )
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def _lines(self, run: "durable.Run", text: str) -> str:
        with self._lock:
            if run not in self._partial_lines:
                soon = run.stopped.get_loop().call_soon_threadsafe
                soon(run.stopped.add_done_callback, partial(self._finish, run))
            text = self._partial_lines.get(run, "") + text
            lines, end, self._partial_lines[run] = text.rpartition("\n")
        return run.secrets.redact(lines + end)

    def _finish(self, run: "durable.Run", _: object) -> None:
        with self._lock:
            rest = self._partial_lines.pop(run)
        if rest:
            self._stream.write(f"{run.secrets.redact(rest)}\n")

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

"""Counting a program's model requests from the file in which it records its conversation.

Codex tells its client what a request used only after that request's tools have ended, and Gemini
CLI only at the end of a turn that was not cancelled. Both write it to their transcripts at once.
"""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from elsabro.agents.wire import Message

_POLL_SECONDS = 0.2


class Transcript:
    """A growing file of JSON objects, one a line unless `indented`. It need not exist yet."""

    def __init__(
        self, path: Path, take: Callable[[Message], None], *, indented: bool = False
    ) -> None:
        self._path, self._take, self._indented = path, take, indented
        self._offset = 0

    def skip(self) -> None:
        """Pass over all that has been written so far."""
        self._offset = self._path.stat().st_size if self._path.is_file() else 0

    def read(self) -> None:
        """Hand on the records that are new."""
        if not self._path.is_file():
            return
        with self._path.open("rb") as file:
            file.seek(self._offset)
            record = bytearray()
            for line in file:
                record += line
                if line == b"}\n" or (not self._indented and line.endswith(b"\n")):
                    self._offset += len(record)
                    with suppress(msgspec.DecodeError):
                        self._take(msgspec.json.decode(record, type=Message))
                    record.clear()


async def polling(read: Callable[[], None]) -> None:
    """Call `read` again and again, so that a kill during a long command loses no usage."""
    while True:
        await asyncio.sleep(_POLL_SECONDS)
        read()

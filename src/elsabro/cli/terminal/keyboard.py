"""Reading single keys from a terminal."""

import asyncio
import os
import select
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TextIO


class Keyboard:
    def __init__(self, stdin: TextIO) -> None:
        self._fd = stdin.fileno()

    @contextmanager
    def cbreak(self) -> Iterator[None]:
        """Receive keys one by one, without echo. Ctrl-C is still a signal."""
        before = termios.tcgetattr(self._fd)
        tty.setcbreak(self._fd)
        try:
            yield
        finally:
            with suppress(termios.error):  # the terminal has hung up
                termios.tcsetattr(self._fd, termios.TCSADRAIN, before)

    def discard_input(self) -> None:
        """Discard typeahead, so that it cannot answer a question that was not yet shown."""
        termios.tcflush(self._fd, termios.TCIFLUSH)

    def pressed(self) -> str | None:
        if select.select([self._fd], [], [], 0)[0]:
            return os.read(self._fd, 1).decode("ascii", "replace").lower()
        return None

    async def choose(self, keys: str) -> str:
        while not ((key := self.pressed()) and key in keys):
            await asyncio.sleep(0.02)
        return key

"""Keeping what a run's own process prints in the run's log, where secrets are redacted."""

import asyncio
import os
import select
import sys
import threading
from contextlib import suppress

from elsabro.engine.run import LiveRun
from elsabro.model.events import Note

_MOST = 16 * 2**20
_FULL = b"(16 MB were printed. The rest is dropped.)\n"


class OutputCapture:
    """Takes over standard output and error, so it also hears children and C libraries."""

    def __init__(self) -> None:
        self._pipe, writer = os.pipe()
        for stream in (sys.stdout, sys.stderr):
            os.dup2(writer, stream.fileno())
        os.close(writer)
        os.set_blocking(self._pipe, False)
        sys.stdout = sys.stderr  # which is flushed at each line
        self._loop = asyncio.get_running_loop()
        self._lock = threading.Lock()
        self._heard = bytearray()
        self._room = _MOST
        self._run: LiveRun | None = None
        # A thread, since a step that prints on the loop would fill the pipe and wait for ever.
        threading.Thread(target=self._listen, daemon=True).start()

    def log_to(self, run: LiveRun) -> None:
        self._run = run
        self._log()
        run.stopped.add_done_callback(self._finish)

    def _listen(self) -> None:
        while select.select([self._pipe], [], []) and self._hear():
            self._loop.call_soon_threadsafe(self._log)

    def _hear(self) -> bool:
        """False once nothing can write any more."""
        with self._lock, suppress(BlockingIOError):
            if not (chunk := os.read(self._pipe, 2**20)):  # all that a pipe holds
                return False
            if self._room > 0:
                self._heard += chunk
                self._room -= len(chunk)
                if self._room <= 0:
                    self._heard[self._heard.rfind(b"\n") + 1 :] = _FULL
        return True

    def _finish(self, _: object) -> None:
        sys.stderr.flush()
        self._hear()
        self._log(whole=True)
        self._run = None

    def _log(self, *, whole: bool = False) -> None:
        """Whole lines only, since half of a secret would not be recognised."""
        if self._run is None:
            return
        with self._lock:
            end = len(self._heard) if whole else self._heard.rfind(b"\n") + 1
            text, self._heard = self._heard[:end].decode(errors="replace"), self._heard[end:]
        if text:
            self._run.emit(Note("process.output", data={"text": text.removesuffix("\n")}))

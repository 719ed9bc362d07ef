"""The owner's end of the watchdog, which ends the owner's children if the owner is killed."""

import os
import subprocess
import sys
import threading

from elsabro.processes import sweep


class Watchdog:
    def __init__(self, mark: str, temporary: str) -> None:
        self._arguments = (mark, temporary)
        self._sessions: set[int] = set()
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()  # Python steps start children from threads

    def start(self) -> None:
        """Call before each child starts. It also replaces a watchdog that somebody killed."""
        with self._lock:
            if self._process and self._process.poll() is None:
                return
            self._dismiss()
            self._process = subprocess.Popen(
                [sys.executable, "-P", sweep.__file__, str(os.getpid()), *self._arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                cwd="/",
                start_new_session=True,
            )
            for session in self._sessions:
                self._tell(session)

    def add(self, session: int) -> None:
        with self._lock:
            self._sessions.add(session)
            self._tell(session)

    def discard(self, session: int) -> None:
        with self._lock:
            self._sessions.discard(session)
            self._tell(-session)

    def stop(self) -> None:
        """For an owner that has ended its children itself."""
        with self._lock:
            self._dismiss()

    def _tell(self, number: int) -> None:
        if self._process and self._process.stdin:
            try:
                self._process.stdin.write(b"%d\n" % number)
            except BrokenPipeError:
                self._dismiss()

    def _dismiss(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
            self._process = None

"""Keeping the machine from going to sleep, where the system allows it."""

import threading
from collections.abc import Callable

_POLL_SECONDS = 10
"""Work that ends sooner never pays for importing wakepy, or for asking the system."""


class StayAwake:
    """Holds off the system's sleep whenever `is_needed` says so. The screen may still go dark."""

    def __init__(self, is_needed: Callable[[], bool]) -> None:
        self._is_needed = is_needed
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Begin to watch, unless that has begun. It takes a thread, as wakepy's calls block."""
        if self._thread is None:
            self._thread = threading.Thread(target=self._watch, name="elsabro-awake", daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._closed.set()
        if self._thread:
            self._thread.join(timeout=1)

    def _watch(self) -> None:
        while not self._closed.wait(_POLL_SECONDS):
            if self._is_needed():
                from wakepy import keep

                with keep.running(on_fail="pass"):
                    while self._is_needed() and not self._closed.wait(_POLL_SECONDS):
                        pass

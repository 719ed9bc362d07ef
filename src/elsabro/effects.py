"""Changes to the whole process that must be undone when the last project that needs them closes."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class SharedEffect:
    """A context that is entered for its first holder, and left when its last one lets go."""

    def __init__(self, effect: Callable[[], AbstractContextManager[object]]) -> None:
        self._effect = effect
        self._undo = ExitStack()
        self._holders: set[object] = set()
        self._lock = threading.Lock()  # each thread may have a loop and a project of its own

    def acquire(self, holder: object) -> None:
        """Doing so again for the same holder changes nothing."""
        if holder in self._holders:
            return
        with self._lock:
            if not self._holders:
                self._undo.enter_context(self._effect())
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            if not self._holders:
                self._undo.close()

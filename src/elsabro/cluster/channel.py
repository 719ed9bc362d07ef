"""The pipe between a worker and a run's process, by which each learns that the other is lost."""

import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

_HEARTBEAT = "heartbeat"
_BEATS_PER_TIMEOUT = 5


class Channel:
    def __init__(self, connection: "Connection[Any, Any]", timeout: float) -> None:
        self._connection = connection
        self._interval = timeout / _BEATS_PER_TIMEOUT
        self._sending = threading.Lock()

    def send(self, message: object) -> None:
        with self._sending, suppress(OSError):  # `messages` notices that the other end is gone
            self._connection.send(message)

    def messages(self) -> Iterator[Any]:
        """Exchange heartbeats, and yield all else, until the other end dies or freezes.

        Iterate in a thread, since a slow step or store may block an event loop that is healthy.
        """
        missed, next_beat = 0, 0.0
        try:
            while missed < _BEATS_PER_TIMEOUT:
                if (now := time.monotonic()) >= next_beat:
                    self.send(_HEARTBEAT)
                    next_beat = now + self._interval
                missed += 1
                if self._connection.poll(self._interval):
                    missed = 0
                    if (message := self._connection.recv()) != _HEARTBEAT:
                        yield message
        except (EOFError, OSError):
            return

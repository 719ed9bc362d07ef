"""Typed values that a run keeps in its journal, beside the outcomes of its steps."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from elsabro.model.events import Event, MemoSet
from elsabro.model.state import RunState
from elsabro.model.values import plain

T = TypeVar("T")


class Memo(Generic[T]):
    """A value of one type under one key. It is forgotten with the steps around that key.

    The type is part of the stored format: add fields to it, but change none. Secrets are not
    redacted here, since a memo steers the run: redact any text from a step before you set it.
    """

    __slots__ = ("_append", "_flush", "_kind", "_state", "key")

    def __init__(
        self,
        state: RunState,
        append: Callable[[Event], None],
        flush: Callable[[], asyncio.Future[None]],
        key: str,
        kind: type[T],
    ) -> None:
        self.key, self._kind = key, kind
        self._state, self._append, self._flush = state, append, flush

    @property
    def exists(self) -> bool:
        return self._state.has_memo(self.key)

    def get(self) -> T | None:
        return self._state.memo(self.key, self._kind)

    def set(self, value: T | None) -> None:
        """It reaches the disk before any result that is recorded after it."""
        self._append(MemoSet(self.key, plain(value)))

    def commit(self, value: T) -> asyncio.Future[None]:
        """Set it, and write it at once. Await that before an effect that a crash must not hide."""
        self.set(value)
        return self._flush()

    def once(self, make: Callable[[], T]) -> T:
        """Return what `make` gave the first time, which a replay does not call again."""
        if not self.exists:
            self.set(make())
        value: T = self.get()  # type: ignore[assignment]  # None only if `make` gave that
        return value

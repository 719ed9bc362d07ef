"""Locks on a folder, which hold among tasks and among processes."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from elsabro.model.ids import RunId
from elsabro.store.sqlite import unwritable

_POLL = 0.02


class FileLock:
    """A lock on a file, which the system frees when its holder dies.

    With no file it spans one process.
    """

    def __init__(self, path: Path | None) -> None:
        self._path = path
        self._queue = asyncio.Lock()

    @asynccontextmanager
    async def hold(
        self, name: str = "", on_wait: Callable[[], object] | None = None
    ) -> AsyncIterator[None]:
        """Hold the lock for the run `name`.

        A process that this run started shares it, or each would wait for the other.
        """
        if on_wait and self._queue.locked():
            on_wait()
            on_wait = None
        async with self._queue:
            if self._path is None:
                yield
                return
            try:
                descriptor = os.open(self._path, os.O_CREAT | os.O_RDWR, 0o600)
            except OSError as error:
                raise unwritable(self._path, error) from error
            try:
                while not (_try_lock(descriptor, name) or _held_by_parent(descriptor)):
                    if on_wait:
                        on_wait()
                        on_wait = None
                    await asyncio.sleep(_POLL)
                yield
            finally:
                os.close(descriptor)


def _try_lock(descriptor: int, name: str) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    with suppress(OSError):  # on a full disk the lock holds all the same
        if _holder(descriptor) != name.encode():  # a write would add to the next sync
            os.pwrite(descriptor, name.encode(), 0)
    return True


def _held_by_parent(descriptor: int) -> bool:
    parent = os.environb.get(b"ELSABRO_RUN_ID")
    return bool(parent) and _holder(descriptor) == parent


def _holder(descriptor: int) -> bytes:
    return os.pread(descriptor, 64, 0)


@dataclass(slots=True)
class _Share:
    users: int = 0
    gate: asyncio.Lock = field(default_factory=asyncio.Lock)
    held: AsyncExitStack | None = None


class RunLock:
    """A lock that one run holds at a time, and that all of that run's tasks share."""

    def __init__(self, path: Path | None) -> None:
        self._lock = FileLock(path)
        self._shares: dict[RunId, _Share] = {}

    @asynccontextmanager
    async def take(self, run_id: RunId, on_wait: Callable[[], object]) -> AsyncIterator[None]:
        share = self._shares.setdefault(run_id, _Share())
        share.users += 1
        try:
            if share.gate.locked():
                on_wait()
            async with share.gate:
                if share.held is None:
                    held = AsyncExitStack()
                    await held.enter_async_context(self._lock.hold(run_id, on_wait))
                    share.held = held
            yield
        finally:
            share.users -= 1
            if not share.users:
                del self._shares[run_id]
                if share.held:
                    await share.held.aclose()

"""The file locks of the embedded store.

SQLite's own locks are POSIX record locks, which a process loses as soon as any of its code closes
the locked file, as a Python step does that reads every file. The next process would take itself
for the only one, and reset or delete a log that is still being written. So each lock that matters
is repeated with `flock`, which belongs to a descriptor, on a file that SQLite does not touch.
"""

import fcntl
import os
import struct
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_DATABASE_IN_USE = (0x40000002, 510)
_INDEX_IN_USE = (128, 1)
"""The start and length of the read locks that an open connection keeps on `.db` and `.db-shm`."""

_HOLD_READ_LOCK = """import fcntl, os, sys
fcntl.lockf(os.open(sys.argv[1], os.O_RDONLY), fcntl.LOCK_SH, int(sys.argv[3]), int(sys.argv[2]))
os.write(1, b"!")
os.read(0, 1)
"""


@contextmanager
def in_turn(folder: Path | None) -> Iterator[None]:
    """Hold the lock under which one process at a time opens, closes or moves a folder's databases.

    SQLite's busy handler does not cover the switch to WAL. And one that closes gives up its locks
    before it removes the log, which must not be some newcomer's by then.
    """
    if folder is None or not folder.exists():  # in memory, or deleted while it was open
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)  # a thread may have forked meanwhile
        os.close(descriptor)


def in_use(folder: Path) -> bool:
    """True if a process has the store in this folder open, be it elsabro or another program."""
    if any(map(_is_locked, folder.glob("*.lock"))):
        return True
    start, length = _DATABASE_IN_USE
    for path in folder.glob("*.db"):
        with path.open("r+b") as file:
            try:
                fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, length, start)
            except (BlockingIOError, PermissionError):
                return True
    return any(map(_is_locked, folder.glob("*-owner-*")))


def _is_locked(path: str | Path) -> bool:
    try:
        with open(path) as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            fcntl.flock(file, fcntl.LOCK_UN)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


class LockFiles:
    """Open files that carry locks. The kernel drops those the instant that their process dies."""

    def __init__(self) -> None:
        self._descriptors: list[int] = []
        _OPEN.add(self)

    def open(self, path: str | Path, lock: int | None = None) -> int:
        self._descriptors.append(descriptor := os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        if lock is not None:
            fcntl.flock(descriptor, lock)
        return descriptor

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


_OPEN: weakref.WeakSet[LockFiles] = weakref.WeakSet()


def _close_inherited() -> None:
    """Close the locks in a forked child, which would else make its dead parent seem alive."""
    for files in _OPEN:
        files.close()


os.register_at_fork(after_in_child=_close_inherited)


class Locks(LockFiles):
    """The locks of one connection to the database at `path`."""

    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = path
        self._owners: list[int] = []
        self._writing: list[int] = []

    def has_other_users(self) -> bool:
        """True if others have the database open.

        Call it inside `in_turn`, before `join` or after `release`.
        """
        return _is_locked(f"{self._path}-users.lock")

    @contextmanager
    def preserving_index(self) -> Iterator[None]:
        """Keep SQLite from resetting the log's index, which the other users have in memory.

        It spares the index only if it sees somebody else's lock on it, and theirs may be gone.
        """
        index = f"{self._path}-shm"
        if _lock_by_descriptor(self, index, _INDEX_IN_USE) is not None:
            yield
            return
        import subprocess

        command = [sys.executable, "-ISc", _HOLD_READ_LOCK, index, *map(str, _INDEX_IN_USE)]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            if not (holder.stdout and holder.stdout.read(1)):
                raise OSError("its index cannot be locked")
            try:
                yield
            finally:
                holder.kill()

    def join(self) -> None:
        """Count as a user of the database, whose log and index exist by now."""
        self.open(f"{self._path}-users.lock", fcntl.LOCK_SH)
        self._writing = [self.open(f"{self._path}-writer.lock")]
        # Other programs, and elsabro's first release, know nothing of those two files. Where the
        # system allows it, they are shown the locks that they do look for.
        _lock_by_descriptor(self, self._path, _DATABASE_IN_USE)
        if (index := _lock_by_descriptor(self, f"{self._path}-shm", _INDEX_IN_USE)) is not None:
            self._writing.append(index)

    def begin_writing(self) -> None:
        """Take the write lock, or raise BlockingIOError if another connection is writing."""
        for descriptor in self._writing:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def end_writing(self) -> None:
        for descriptor in self._writing:
            fcntl.flock(descriptor, fcntl.LOCK_UN)

    def hold(self, owner: int) -> None:
        self.open(self._owner_file(owner), fcntl.LOCK_EX)
        self._owners.append(owner)

    def held(self, owner: int) -> bool:
        """True if the process that holds this number is alive. No reused pid can fool it."""
        try:
            with open(self._owner_file(owner)) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                os.unlink(file.name)
        except BlockingIOError:
            return True
        except (FileNotFoundError, NotADirectoryError):
            pass
        return False

    def release(self) -> None:
        while self._owners:
            with suppress(OSError):
                os.unlink(self._owner_file(self._owners.pop()))
        self.close()

    def close(self) -> None:
        self._writing = []
        super().close()

    def _owner_file(self, owner: int) -> str:
        return f"{self._path}-owner-{owner:x}"


def _lock_by_descriptor(files: LockFiles, path: str, region: tuple[int, int]) -> int | None:
    """Take a record lock that lasts as long as its descriptor, which is returned. Only on Linux."""
    if sys.platform != "linux":
        return None
    descriptor = files.open(path)
    request = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, *region, 0)
    fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, request)
    return descriptor

"""Telling whether a path still leads to the file or folder that it once did."""

import fcntl
import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from elsabro.model.errors import StoreError

_FS_IOC_GETVERSION = 0x80087601
"""Linux's request for an inode's generation."""
_TICK_NS = 50_000_000
_COARSE_TICK_NS = 2_000_000_000
"""Two changes within so long may get one timestamp, the latter where those are whole seconds."""


def of_folder(path: Path) -> str:
    """A name that a folder keeps when it is renamed, and that neither a copy nor a successor has.

    Inode numbers are soon reused, so the name includes the generation or the time of birth.
    """
    descriptor = os.open(path, os.O_RDONLY)
    try:
        status = os.fstat(descriptor)
        birth = getattr(status, "st_birthtime", 0)
        if sys.platform == "linux":
            with suppress(OSError):  # not every file system keeps one
                birth = fcntl.ioctl(descriptor, _FS_IOC_GETVERSION, bytes(8))[:4].hex()
        return f"{status.st_ino:x}-{birth}"
    finally:
        os.close(descriptor)


class OpenFiles:
    """The database files that a store has open.

    Writes to a file that was deleted, or that another was renamed over, succeed and are lost.
    """

    def __init__(self, folder: Path | None) -> None:
        self._folder = str(folder)
        self._inodes: dict[str, int] = {}
        self._checked: tuple[int, int] | None = None

    def add(self, *paths: str) -> None:
        # A new dictionary, because other threads may be going through the old one.
        self._inodes = self._inodes | {path: os.stat(path).st_ino for path in paths}

    def discard(self, *paths: str) -> None:
        self._inodes = {path: inode for path, inode in self._inodes.items() if path not in paths}

    def is_intact(self, path: str) -> bool:
        try:
            return os.stat(path).st_ino == self._inodes.get(path)
        except OSError:
            return False

    def check(self) -> None:
        """Raise STORE_DAMAGED unless each file is still at its path.

        The files are looked at only if their folder has changed, because a `stat` of the log makes
        its next sync half as slow again.
        """
        if not self._inodes:
            return
        try:
            folder = os.stat(self._folder)
        except OSError as error:
            raise replaced(self._folder) from error
        if (stamp := (folder.st_ino, folder.st_ctime_ns)) == self._checked:
            return
        age = time.time_ns() - folder.st_ctime_ns
        for path in self._inodes:
            if not self.is_intact(path):
                raise replaced(path)
        if age > (_TICK_NS if folder.st_ctime_ns % 10**9 else _COARSE_TICK_NS):
            self._checked = stamp


def replaced(path: str) -> StoreError:
    return StoreError(
        "STORE_DAMAGED",
        f"The store is damaged: {path} was deleted, moved or replaced while it was in use.",
        "Keep commands such as `rm`, `git clean -ffx` and `sed -i` away from that folder. Once no"
        " elsabro process is using it, `elsabro checkpoint verify` shows what is left.",
    )

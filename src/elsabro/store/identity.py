"""Telling whether a path still leads to the file or folder that it once did."""

import fcntl
import os
import sys
from contextlib import suppress
from pathlib import Path

from elsabro.model.errors import StoreError

_FS_IOC_GETVERSION = 0x80087601
"""Linux's request for an inode's generation."""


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

    def __init__(self) -> None:
        self._inodes: dict[str, int] = {}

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
        """Raise STORE_DAMAGED unless each file is still at its path."""
        for path in self._inodes:
            if not self.is_intact(path):
                raise replaced(path)


def replaced(path: str) -> StoreError:
    return StoreError(
        "STORE_DAMAGED",
        f"The store is damaged: {path} was deleted, moved or replaced while it was in use.",
        "Keep commands such as `rm`, `git clean -ffx` and `sed -i` away from that folder. Once no"
        " elsabro process is using it, `elsabro checkpoint verify` shows what is left.",
    )

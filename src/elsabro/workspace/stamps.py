"""Telling that files have not changed, without reading them.

A *stamp* is a file's times, size and inode. A file that changed so lately that a further change
might leave the same stamp has not *settled*, and its stamp proves nothing.
"""

import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

TICK_NS = 20 * 10**6
_COARSE_TICK_NS = 2 * 10**9

Stamp = tuple[int, int, int, int]


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def has_settled(status: os.stat_result, now_ns: int) -> bool:
    return ctime_has_settled(status.st_ctime_ns, now_ns)


def ctime_has_settled(ctime_ns: int, now_ns: int) -> bool:
    return ctime_ns < now_ns - (TICK_NS if ctime_ns % 10**9 else _COARSE_TICK_NS)


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a scan depended on. While it holds, another scan would give the same tree."""

    names: dict[bytes, list[bytes]]
    """By folder. Not every file system dates a folder when its entries change."""
    stamps: dict[bytes, Stamp]
    sources: dict[bytes, Stamp | None]
    """The stamps of the files that the rules come from. Links to those are followed."""

    @classmethod
    def gather(
        cls,
        names: dict[bytes, list[bytes]],
        unseen: Collection[bytes],
        sources: Iterable[bytes],
        since_ns: int,
    ) -> Self | None:
        """Stamp the folders, all in them but `unseen`, and `sources`, which need not exist.
        None if any of these may have changed after a scan that began at `since_ns` looked at it."""
        entries = {folder + name for folder in names for name in names[folder]}.difference(unseen)
        try:
            own = {path: os.lstat(path) for path in (*names, *entries)}
            outer = {path: _status(path) for path in sources}
        except OSError:
            return None
        found = filter(None, (*own.values(), *outer.values()))
        if not all(has_settled(status, since_ns) for status in found):
            return None
        return cls(
            names,
            {path: stamp_of(status) for path, status in own.items()},
            {path: _stamp(status) for path, status in outer.items()},
        )

    def holds(self) -> bool:
        try:
            return (
                all(os.listdir(path) == names for path, names in self.names.items())
                and all(stamp_of(os.lstat(path)) == stamp for path, stamp in self.stamps.items())
                and all(_stamp(_status(path)) == stamp for path, stamp in self.sources.items())
            )
        except OSError:
            return False


def _status(path: bytes) -> os.stat_result | None:
    # Most sources do not exist, and asking is quicker than catching an error.
    return os.stat(path) if os.access(path, os.F_OK) else None


def _stamp(status: os.stat_result | None) -> Stamp | None:
    return stamp_of(status) if status else None

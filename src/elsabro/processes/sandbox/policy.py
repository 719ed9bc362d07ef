"""The files that a confined process can reach."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Policy:
    """Absolute paths without links. Each stands for itself and all that lies beneath it.

    Only `write` can be changed. Everything can be read but `hide`, to which `read` and `write` are
    exceptions: the longest path decides.
    """

    write: tuple[str, ...] = ()
    hide: tuple[str, ...] = ()
    read: tuple[str, ...] = ()

    def can_write(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self.write if path.startswith(folder))

    def can_read(self, path: str) -> bool:
        def depth(folders: Iterable[str]) -> int:
            return max((len(folder) for folder in folders if is_within(path, folder)), default=0)

        return depth((*self.read, *self.write)) >= depth(self.hide)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def resolved(paths: Iterable[str | os.PathLike[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(os.path.realpath, paths)))


def outermost(paths: Iterable[str | os.PathLike[str]]) -> list[str]:
    """The paths that lie in none of the others, going by their names alone.

    Writable paths pass through this before they are resolved. Otherwise a process could replace an
    inner one with a link, and the next process would be allowed to write wherever that leads.
    """
    names = dict.fromkeys(map(os.path.abspath, paths))
    return [a for a in names if not any(a != b and is_within(a, b) for b in names)]


def leads_out(path: Path, writable: Iterable[Path]) -> bool:
    """True if a path leaves a writable folder through a link, which a process may have put there."""
    around = [folder for folder in writable if folder in path.parents]
    return bool(around) and not Policy(resolved(outermost(around))).can_write(
        os.path.realpath(path)
    )

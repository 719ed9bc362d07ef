"""Tells whether installed dependencies have been changed. Caches inside them do not count."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from elsabro.workspace.dependencies.inventory import Inventory, Status
from elsabro.workspace.dependencies.record import Record, as_roots
from elsabro.workspace.dependencies.relocation import stands_for_target
from elsabro.workspace.ignore import outward

CACHE = re.compile(rb"(?:^|/)(?:__pycache__|node_modules/\.(?:cache|tmp|vite|vite-temp))(?:/|$)")


class Fingerprint(NamedTuple):
    """It differs after any file has been added, changed or removed."""

    files: int = 0
    last_change_ns: int = 0


def fingerprint(folder: Path, paths: Sequence[str]) -> Fingerprint:
    found = _changes(folder, paths, {})
    times = [new.ctime_ns for _, new in found if new and not new.is_folder]
    return Fingerprint(len(times), max(times, default=0))


def originals_remain(source: Path, paths: Sequence[str], record: Path) -> bool:
    """True if `source` still has all that `sync` copied from it. It may have gained more."""
    return not any(old for old, _ in _changes(source, paths, Record.load(record).originals))


def copies_are_unchanged(folder: Path, paths: Sequence[str], record: Path) -> bool:
    """True if the workspace `folder` has exactly what `sync` gave it."""
    changes = _changes(folder, paths, Record.load(record).copies)
    return not any(old or (new and not new.is_folder) for old, new in changes)


def _changes(
    folder: Path, paths: Sequence[str], earlier: dict[bytes, bytes]
) -> Iterator[tuple[Status | None, Status | None]]:
    top, roots = os.path.realpath(bytes(folder)), as_roots(paths)
    links = {root for root in roots if stands_for_target(top, root, roots)}
    for path, old, new in Inventory.take(top, roots, links).changes_since(Inventory(earlier)):
        if not (CACHE.search(path) or roots.isdisjoint(outward(path))):
            yield old, new

"""Applies what a parallel branch installed or removed to its parent's dependencies."""

import os
import stat
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path

from elsabro.workspace.dependencies.auditing import CACHE
from elsabro.workspace.dependencies.copier import Copier
from elsabro.workspace.dependencies.files import is_direct, remove
from elsabro.workspace.dependencies.inventory import Inventory, Status, status_at
from elsabro.workspace.dependencies.record import Record, as_roots
from elsabro.workspace.dependencies.relocation import Relocation
from elsabro.workspace.walk import DRAFT


def carry_back(folder: Path, parent: Path, paths: Sequence[str], record: Path) -> None:
    """Apply to the workspace `parent` what has changed in `paths` of `folder` since `sync`.

    A file that has changed in `parent` too stays as it is there. Caches are not carried. After a
    kill, a second call finishes the job.
    """
    known, roots = Record.load(record), as_roots(paths)
    branch, top = os.path.realpath(bytes(folder)), os.path.realpath(bytes(parent))
    copies = Inventory(known.copies)
    for root in known.roots - roots:
        copies.forget(root)
    relocation = Relocation(branch, top, roots, [bytes(folder)])
    target = _Parent(top, Inventory(known.originals), Copier(branch, top, relocation, set()))
    for path, _, status in Inventory.take(branch, roots).changes_since(copies):
        if not CACHE.search(path):
            target.apply(path, status)


class _Parent:
    """The parent's dependencies, which were as in `originals` when the branch copied them."""

    def __init__(self, top: bytes, originals: Inventory, copier: Copier) -> None:
        self._top = top
        self._originals = originals
        self._copier = copier
        self._is_direct = cache(partial(is_direct, top))

    def apply(self, path: bytes, status: Status | None) -> None:
        """Give a path what the branch has there, which is nothing if `status` is None."""
        place = self._top + b"/" + path
        folder = os.path.dirname(place)
        if not self._is_direct(os.path.dirname(path)):
            return
        original = self._originals.get(path)
        if original and (not status or status.is_folder != original.is_folder):
            self._remove(path)
            original = None
        if not status or not _same(status_at(place), original):
            return
        if not original and not self._originals.get(os.path.dirname(path)):
            os.makedirs(folder, exist_ok=True)
        if not os.path.isdir(folder):  # another branch has removed it
            return
        if status.is_folder:
            os.makedirs(place, stat.S_IMODE(status.mode) | stat.S_IRWXU, exist_ok=True)
        else:
            self._copier.copy(path, status, draft=folder + b"/" + DRAFT)

    def _remove(self, path: bytes) -> None:
        """Remove what the branch had a copy of, and keep what others have put there since."""
        place, original = self._top + b"/" + path, self._originals.get(path)
        if not original or not _same(status_at(place), original):
            return
        if original.is_folder:
            for name in self._originals.listing(path):
                self._remove(path + b"/" + name)
            # A folder with only bytecode in it would still be imported, as an empty package.
            if not all(CACHE.search(path + b"/" + name) for name in os.listdir(place)):
                return
        remove(place)


def _same(found: Status | None, original: Status | None) -> bool:
    """Whether a path is unchanged. Its inode may differ, if the parent has been built again."""
    if not (found and original):
        return found == original
    if stat.S_IFMT(found.mode) != stat.S_IFMT(original.mode):
        return False
    return (found.size, found.mtime_ns) == (original.size, original.mtime_ns)

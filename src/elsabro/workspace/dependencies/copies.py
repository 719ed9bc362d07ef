"""Keeps a pooled workspace's copies equal to their originals, by copying only what differs.

The record is saved before the first change and after the last. A kill in between leaves files
whose status is not the recorded one, and the next call replaces those.
"""

import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from elsabro.workspace.dependencies.copier import Copier
from elsabro.workspace.dependencies.files import is_direct, remove
from elsabro.workspace.dependencies.inventory import Inventory, Status, status_at, status_of
from elsabro.workspace.dependencies.record import Record, as_roots
from elsabro.workspace.dependencies.relocation import Relocation, stands_for_target
from elsabro.workspace.ignore import outward
from elsabro.workspace.stamps import ctime_has_settled

_MAX_PASSES = 4


def sync(source: Path, folder: Path, paths: Sequence[str], record: Path, checkout: Path) -> None:
    """Make `paths` in the workspace `folder` private copies of those in `source`.

    Earlier copies are reused where they are still right, and removed where they are not wanted.
    Paths that name `source` or `checkout` are rewritten to name `folder`.
    """
    copies = _Copies(folder, record)
    origin = os.path.realpath(bytes(source))
    roots = {root for root in as_roots(paths) if is_direct(copies.top, os.path.dirname(root))}
    copies.claim(roots)
    relocation = Relocation(origin, copies.top, roots, [bytes(source), bytes(checkout)])
    copier = copies.copier(origin, relocation)
    # The source may be changed or deleted meanwhile, and half of a package is worse than none.
    for _ in range(_MAX_PASSES):
        if not copies.update(origin, copier):
            break
    copies.save()


def release(folder: Path, record: Path) -> None:
    """Remove what a run changed in its copies, which spares the next `sync` the search.

    Call it before the workspace's files are reset. A second call does not look again.
    """
    copies = _Copies(folder, record)
    copies.discard_changes()
    copies.save(released=True)


class _Copies:
    """The copies in one workspace, with their record."""

    def __init__(self, folder: Path, file: Path) -> None:
        self.top = os.path.realpath(bytes(folder))
        self._file = file
        self._record = Record.load(file)
        self._originals = Inventory(self._record.originals)
        self._copies = Inventory(self._record.copies)

    def save(self, *, released: bool = False) -> None:
        record = self._record
        record.originals, record.copies = self._originals.encoded(), self._copies.encoded()
        record.released = released
        record.save(self._file)

    def discard_changes(self) -> None:
        """Remove all that is not as it was copied."""
        if self._record.released:
            return
        found = Inventory.take(self.top, self._record.roots)
        for path, _, status in found.changes_since(self._copies):
            if status:
                remove(self.top + b"/" + path)
            self._forget(path)

    def claim(self, roots: set[bytes]) -> None:
        """Leave only unchanged copies, all at `roots`, and note that more may appear there."""
        record = self._record
        self.discard_changes()
        for root in record.roots:
            # Resetting the workspace's files may have taken a copy along with its folder.
            if root not in roots or status_at(self.top + b"/" + root) != self._copies.get(root):
                self._retire(root)
        for root in roots:
            if not self._copies.get(root):
                remove(self.top + b"/" + root)
        record.roots = roots
        self.save()

    def copier(self, source: bytes, relocation: Relocation) -> Copier:
        """A copier from `source`. The copies that another relocation rewrote are removed."""
        record = self._record
        if relocation.moves != record.moves:
            for path in record.relocated:
                if self._copies.get(path):
                    self._drop(path)
            record.moves, record.relocated = relocation.moves, set()
        return Copier(source, self.top, relocation, record.relocated)

    def update(self, source: bytes, copier: Copier) -> bool:
        """Copy what has changed in `source`, and say whether anything had."""
        began_ns = time.time_ns()
        roots = self._record.roots
        links = {root for root in roots if stands_for_target(source, root, roots)}
        found = Inventory.take(source, roots, follow=links)
        changes = {path: status for path, _, status in found.changes_since(self._originals)}
        doubted = {path: found.get(path) for path in self._record.unsettled - changes.keys()}
        self._record.unsettled = set()
        for path, status in (changes | doubted).items():
            if status is None:
                self._drop(path)
            elif not self._copy(path, status, copier):
                self._drop(path)
                self._record.unsettled.add(path)
            elif not status.is_folder and not ctime_has_settled(status.ctime_ns, began_ns):
                self._record.unsettled.add(path)
        self._originals = found
        return bool(changes)

    def _copy(self, path: bytes, status: Status, copier: Copier) -> bool:
        place, old = self.top + b"/" + path, self._copies.get(path)
        if old and old.is_folder != status.is_folder:
            self._drop(path)
        if path in self._record.roots:
            os.makedirs(os.path.dirname(place), exist_ok=True)
        if status.is_folder:
            if not (old and old.is_folder):
                os.mkdir(place, stat.S_IRWXU)
            os.chmod(place, stat.S_IMODE(status.mode) | stat.S_IRWXU)
        elif not copier.copy(path, status):
            return False
        self._copies.put(path, status_of(os.lstat(place)))
        return True

    def _drop(self, path: bytes) -> None:
        """Remove a copy, if there is one."""
        if self._copies.get(path) and is_direct(self.top, os.path.dirname(path)):
            remove(self.top + b"/" + path)
        self._forget(path)

    def _retire(self, root: bytes) -> None:
        """Remove the copy at a root, and the folders that were made for it.

        What has been written there since `release` belongs to the workspace's tree, and stays.
        """
        if is_direct(self.top, os.path.dirname(root)):
            self._remove_unchanged(root)
            with suppress(OSError):
                for outer in outward(os.path.dirname(root)):
                    os.rmdir(self.top + b"/" + outer)
        self._forget(root)

    def _remove_unchanged(self, path: bytes) -> None:
        place, status = self.top + b"/" + path, self._copies.get(path)
        if not status or status != status_at(place):
            return
        if not status.is_folder:
            os.unlink(place)
            return
        for name in self._copies.listing(path):
            self._remove_unchanged(path + b"/" + name)
        if not os.listdir(place):
            os.rmdir(place)

    def _forget(self, path: bytes) -> None:
        self._originals.forget(path)
        self._copies.forget(path)

"""Putting trees and changes into a real folder."""

import errno
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from elsabro.model.errors import StoreError
from elsabro.model.ids import TreeId
from elsabro.workspace.ignore import outward
from elsabro.workspace.leaves import create_leaf, create_leaves, discard, read_leaf
from elsabro.workspace.objects import id_of
from elsabro.workspace.stamps import stamp_of
from elsabro.workspace.trees import Change, Entry, Trees, is_leaf, shown
from elsabro.workspace.walk import DRAFT

_NO_ROOM = frozenset({errno.ENOSPC, errno.EDQUOT, errno.EFBIG})


class _Occupied(Exception):
    """What is on disk is not what the change starts from, so the store may not hold it."""


def write_tree(trees: Trees, tree: TreeId, root: Path) -> None:
    """Fill a folder that holds none of the tree's paths. It is not safe against a crash."""
    try:
        root.mkdir(parents=True, exist_ok=True)
        folders: list[tuple[bytes, Entry]] = []
        leaves = _lay_out(trees, trees.snapshot(tree).root, os.fsencode(root), folders)
        for error in create_leaves(trees, leaves).values():
            raise error
        for path, entry in folders:
            os.chmod(path, entry.mode)
    except OSError as error:
        raise _unwritable(root, error) from error


def _lay_out(
    trees: Trees, folder: Entry, place: bytes, made: list[tuple[bytes, Entry]]
) -> Iterator[tuple[bytes, Entry]]:
    """Yield each file and link once its folder exists. `made` gets the folders, innermost first."""
    for name, entry in trees.listing(folder).items():
        path = b"%s/%s" % (place, name)
        if entry.kind == "dir":
            os.mkdir(path)
            yield from _lay_out(trees, entry, path, made)
            made.append((path, entry))
        else:
            yield path, entry


def check_held(trees: Trees, changes: Iterable[Change]) -> None:
    """Raise unless the store can give back both sides of every change."""
    for change in changes:
        for entry in (change.before, change.after):
            if entry and is_leaf(entry):
                trees.check(entry)


def apply(
    trees: Trees, root: Path, changes: Sequence[Change], *, sync: bool = True
) -> dict[str, str]:
    """Make `changes`, in the order of `Trees.diff`. Returns the paths left alone, with reasons.

    A file is replaced whole, and only while it holds what its change starts from. Nothing is
    written through a link. After a crash or a full disk, call it again with the same changes.

    Without `sync` it is much quicker, but a crash can leave files half written. That is for
    folders that can be built anew.
    """
    target = _Target(trees, os.fsencode(root), sync)
    try:
        for change, before in _removals(changes):
            with target.attempt(change) as path:
                target.remove(path, before, change.after)
        for change in changes if sync else target.create_all(changes):
            if change.after:
                with target.attempt(change) as path:
                    target.put(path, change.before, change.after)
    finally:
        target.finish()
    return target.left


def obstacles(root: Path, changes: Sequence[Change]) -> dict[str, str]:
    """The paths that `apply` would leave alone, with the reasons. Nothing is written."""
    target = _DryRun(os.fsencode(root))
    for change, before in _removals(changes):
        with target.attempt(change) as path:
            target.remove(path, before, change.after)
    for change in changes:
        if change.after:
            with target.attempt(change) as path:
                target.put(path, change.before, change.after)
    return target.left


def _removals(changes: Sequence[Change]) -> Iterator[tuple[Change, Entry]]:
    """The changes that first take an entry away, each with that entry, innermost first."""
    for change in reversed(changes):
        before, after = change.before, change.after
        if before and (after is None or is_leaf(before) != is_leaf(after)):
            yield change, before


class _Attempts:
    """Collects the paths in a folder that cannot be changed."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        self.left: dict[str, str] = {}

    @contextmanager
    def attempt(self, change: Change) -> Iterator[bytes]:
        """One path that cannot be written stops no other, unless the disk is at fault."""
        try:
            yield b"%s/%s" % (self._root, os.fsencode(change.path))
        except _Occupied:
            self.left[change.path] = "something that no checkpoint holds is in its place"
        except OSError as error:
            if error.errno in _NO_ROOM or error.errno in (errno.EIO, errno.EROFS):
                raise _unwritable(shown(change.path), error) from error
            self.left[change.path] = f"cannot be written: {error.strerror}"


class _DryRun(_Attempts):
    """Fails where `_Target` would, and writes nothing."""

    def __init__(self, root: bytes) -> None:
        super().__init__(root)
        self._removed: set[bytes] = set()
        self._folders = {root}

    def remove(self, path: bytes, before: Entry, after: Entry | None) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            if not self._is_folder(os.path.dirname(path)):
                return
            if stat.S_ISDIR(os.lstat(path).st_mode):
                inside = {b"%s/%s" % (path, name) for name in os.listdir(path) if name != DRAFT}
                if before.kind != "dir" or not inside <= self._removed:
                    return
            elif not _holds(found := _on_disk(path), before):
                if not _holds(found, after):
                    raise _Occupied
                return
            _check_writable(os.path.dirname(path))
            self._removed.add(path)

    def put(self, path: bytes, before: Entry | None, after: Entry) -> None:
        if self._is_folder(path) if after.kind == "dir" else self._is_in_place(path, before, after):
            return
        _check_writable(next(outer for outer in outward(path) if outer in self._folders))

    def _is_in_place(self, path: bytes, before: Entry | None, after: Entry) -> bool:
        is_there = self._is_folder(os.path.dirname(path)) and path not in self._removed
        found = _on_disk(path) if is_there else None
        if found and not (_holds(found, before) or _holds(found, after)):
            raise _Occupied
        return _holds(found, after)

    def _is_folder(self, path: bytes) -> bool:
        """False if nothing will be there. Raises if a file or a link is on the way."""
        if path in self._removed:
            return False
        if path not in self._folders:
            if not (self._is_folder(os.path.dirname(path)) and os.path.lexists(path)):
                return False
            _folder_mode(path)
            self._folders.add(path)
        return True


class _Target(_Attempts):
    """The folder that changes are applied to."""

    def __init__(self, trees: Trees, root: bytes, sync: bool) -> None:
        super().__init__(root)
        self._trees = trees
        self._sync = sync
        self._modes: dict[bytes, int] = {}
        """The real folders that have been entered, each with the mode that it is to end with."""

    def create_all(self, changes: Sequence[Change]) -> list[Change]:
        """Create the new files in bulk. Returns the changes that are still to be made."""
        new: dict[str, bytes] = {}

        def leaves() -> Iterator[tuple[bytes, Entry]]:
            for change in changes:
                if change.after and is_leaf(change.after) and not is_leaf(change.before):
                    path = b"%s/%s" % (self._root, os.fsencode(change.path))
                    with suppress(OSError):  # `put` meets it again, and reports it
                        self._enter(path.rpartition(b"/")[0], create=True)
                        new[change.path] = path
                        yield path, change.after

        failed = create_leaves(self._trees, leaves())
        return [c for c in changes if c.path not in new or new[c.path] in failed]

    def remove(self, path: bytes, before: Entry, after: Entry | None) -> None:
        with suppress(FileNotFoundError, NotADirectoryError):
            self._enter(os.path.dirname(path), create=False)
            if stat.S_ISDIR(os.lstat(path).st_mode):
                if before.kind == "dir" and not os.listdir(path):
                    os.rmdir(path)
                    self._modes.pop(path, None)
            elif _holds(found := _on_disk(path), before):
                os.unlink(path)
            elif not _holds(found, after):
                raise _Occupied

    def put(self, path: bytes, before: Entry | None, after: Entry) -> None:
        folder = os.path.dirname(path)
        self._enter(folder, create=True)
        if after.kind == "dir":
            self._enter(path, create=True)
            self._modes[path] = after.mode
            return
        found = _on_disk(path)
        if _holds(found, after):
            if found != after:
                os.chmod(path, after.mode)
            return
        if found and not _holds(found, before):
            raise _Occupied
        draft = b"%s/%s" % (folder, DRAFT)
        try:
            create_leaf(self._trees, after, draft, sync=self._sync)
            if _on_disk(path) != found:  # the sync took long enough for someone to save it
                raise _Occupied
            os.replace(draft, path)
        finally:
            discard(draft)

    def _enter(self, folder: bytes, *, create: bool) -> None:
        """See that all the way to `folder` is real folders, which their owner may write to."""
        if folder in self._modes:
            return
        if folder != self._root:
            self._enter(os.path.dirname(folder), create=create)
            if create and not os.path.lexists(folder):
                os.mkdir(folder)
        mode = _folder_mode(folder)
        if mode & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(folder, mode | stat.S_IRWXU)
        self._modes[folder] = mode
        discard(b"%s/%s" % (folder, DRAFT))

    def finish(self) -> None:
        """Give the folders their modes, and sync them."""
        for folder, mode in reversed(self._modes.items()):
            with suppress(OSError):  # another user's folder keeps its mode
                descriptor = os.open(folder, os.O_RDONLY)
                try:
                    if stat.S_IMODE(os.fstat(descriptor).st_mode) != mode:
                        os.fchmod(descriptor, mode)
                    if self._sync:
                        os.fsync(descriptor)
                finally:
                    os.close(descriptor)


def _folder_mode(folder: bytes) -> int:
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode):
        raise NotADirectoryError(errno.ENOTDIR, "a file or a link is where its folder was")
    return stat.S_IMODE(status.st_mode)


def _check_writable(folder: bytes) -> None:
    """Raise if a folder is closed to us, and not ours to open."""
    if os.lstat(folder).st_uid != os.geteuid() and not os.access(folder, os.W_OK | os.X_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def _on_disk(path: bytes) -> Entry | None:
    """The file or link that is there, unless it changes while it is read."""
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
        entry = read_leaf(path, status, id_of)
        if stamp_of(os.lstat(path)) == stamp_of(status):
            return entry
    raise _Occupied


def _holds(found: Entry | None, wanted: Entry | None) -> bool:
    if found is None or wanted is None:
        return False
    return (found.kind, found.size, found.id) == (wanted.kind, wanted.size, wanted.id)


def _unwritable(path: object, error: OSError) -> StoreError:
    return StoreError(
        "DISK_FULL" if error.errno in _NO_ROOM else "WORKSPACE_UNWRITABLE",
        f"Cannot write {path}: {error.strerror}.",
        "Make room, or mend the disk, and try again. Nothing is lost.",
    )

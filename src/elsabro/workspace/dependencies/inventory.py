"""Lists every file beneath some paths with its status, so that changes show without reading."""

import os
import stat
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter

import msgspec
from msgspec import Struct

from elsabro.workspace.dependencies.files import is_direct


class Status(Struct, frozen=True, array_like=True, gc=False):
    """What `lstat` says of a path. A folder has only its mode, as its entries speak for it."""

    mode: int
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    inode: int = 0

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)


_Listing = dict[bytes, Status]
_fields = attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(_Listing).decode


def status_of(found: os.stat_result) -> Status:
    return Status(found.st_mode) if stat.S_ISDIR(found.st_mode) else Status(*_fields(found))


def status_at(place: bytes) -> Status | None:
    try:
        return status_of(os.lstat(place))
    except (FileNotFoundError, NotADirectoryError):
        return None


class Inventory:
    """The status of some *roots*, which are paths in one folder, and of all beneath them.

    It keeps a listing for each folder, under that folder's path, and lists the roots under the
    empty path. A listing stays encoded until it is needed, as most are only compared.
    """

    def __init__(self, encoded: dict[bytes, bytes]) -> None:
        self._encoded = dict(encoded)
        self._decoded: dict[bytes, _Listing] = {}

    @classmethod
    def take(cls, top: bytes, roots: Iterable[bytes], follow: Container[bytes] = ()) -> "Inventory":
        """Look at the disk. A root in `follow` counts as what its link leads to."""
        listing: _Listing = {}
        for root in sorted(roots):
            if is_direct(top, os.path.dirname(root)):
                with suppress(OSError):
                    found = os.stat(top + b"/" + root, follow_symlinks=root in follow)
                    listing[root] = status_of(found)
        encoded = {b"": _encode(listing)}
        todo = [root for root, status in listing.items() if status.is_folder]
        while todo:
            folder = todo.pop()
            encoded[folder], inner = _list(top + b"/" + folder)
            todo += [folder + b"/" + name for name in inner]
        return cls(encoded)

    def encoded(self) -> dict[bytes, bytes]:
        return self._encoded | {path: _encode(items) for path, items in self._decoded.items()}

    def listing(self, folder: bytes) -> _Listing:
        if folder not in self._decoded:
            data = self._encoded.pop(folder, None)
            self._decoded[folder] = _decode(data) if data else {}
        return self._decoded[folder]

    def get(self, path: bytes) -> Status | None:
        listing, name = self._locate(path)
        return listing.get(name)

    def put(self, path: bytes, status: Status) -> None:
        """Note a path. It is a root unless the folder around it has been noted."""
        listing, name = self._locate(path)
        listing[name] = status
        if status.is_folder:
            self.listing(path)

    def forget(self, path: bytes) -> None:
        """Drop a path and all beneath it."""
        listing, name = self._locate(path)
        if (status := listing.pop(name, None)) and status.is_folder:
            for inner in list(self.listing(path)):
                self.forget(path + b"/" + inner)
            del self._decoded[path]

    def changes_since(self, old: "Inventory") -> list[tuple[bytes, Status | None, Status | None]]:
        """Each path that differs, with its old and its new status, a folder before its entries.

        What lay in a folder that is gone is not listed.
        """
        return [
            change
            for folder in sorted(self._encoded.keys() | self._decoded.keys())
            if folder not in self._encoded or self._encoded[folder] != old._encoded.get(folder)
            for change in _compare(folder, old._peek(folder), self._peek(folder))
        ]

    def _peek(self, folder: bytes) -> _Listing:
        """A folder's listing, to be read only."""
        data = self._encoded.get(folder)
        return _decode(data) if data else self._decoded.get(folder, {})

    def _locate(self, path: bytes) -> tuple[_Listing, bytes]:
        """The listing that a path belongs in, and its name there."""
        folder, _, name = path.rpartition(b"/")
        if folder in self._decoded or folder in self._encoded:
            return self.listing(folder), name
        return self.listing(b""), path


def _compare(
    folder: bytes, old: _Listing, new: _Listing
) -> Iterator[tuple[bytes, Status | None, Status | None]]:
    if old != new:
        for name in sorted(old.keys() | new.keys()):
            if old.get(name) != new.get(name):
                yield os.path.join(folder, name), old.get(name), new.get(name)


def _list(place: bytes) -> tuple[bytes, list[bytes]]:
    """A folder's encoded listing, and the names of the folders in it.

    Reusing a workspace spends nearly all its time in this loop, hence the plain tuples.
    """
    listing: dict[bytes, tuple[int, ...]] = {}
    folders = []
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        # Looking a name up in an open folder is quicker than following a whole path.
        opened = os.open(place, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in os.listdir(place):
                try:
                    found = os.lstat(name, dir_fd=opened)
                except FileNotFoundError:
                    continue
                if stat.S_ISDIR(found.st_mode):
                    listing[name] = (found.st_mode, 0, 0, 0, 0)
                    folders.append(name)
                else:
                    listing[name] = _fields(found)
        finally:
            os.close(opened)
    return _encode(listing), folders

"""Reading and creating the leaves of a tree, its files and links, with few system calls."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice

from elsabro.workspace.trees import CHUNK, Entry, Trees, file_entry

_SMALL, _PER_READ = 2**16, 200
"""Files of up to so many bytes are fetched from the store so many at a time."""


def read_leaf(path: bytes, status: os.stat_result, add: Callable[[bytes], bytes]) -> Entry:
    """The entry of a file or a link as it is on disk."""
    if stat.S_ISLNK(status.st_mode):
        target = os.readlink(path)
        return Entry("link", 0, len(target), add(target))
    return file_entry(_pieces(path, status.st_size), stat.S_IMODE(status.st_mode), add)


def _pieces(path: bytes, size: int) -> Iterator[bytes]:
    """A file's content, which is expected to be `size` bytes long."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        # For a small file, a file object would double the system calls.
        if size < CHUNK and len(whole := os.read(descriptor, size + 1)) == size:
            yield whole
            return
        os.lseek(descriptor, 0, os.SEEK_SET)
        with open(descriptor, "rb", closefd=False) as file:
            while piece := file.read(CHUNK):
                yield piece
                if len(piece) < CHUNK:  # it was the end, though the file may have grown since
                    return
    finally:
        os.close(descriptor)


def holds_any(path: bytes, status: os.stat_result, secrets: frozenset[bytes]) -> bool:
    """Whether it has a secret in it. A pass of its own, so that no piece reaches the store."""
    overlap, window = max(map(len, secrets)), b""
    for piece in (
        [os.readlink(path)] if stat.S_ISLNK(status.st_mode) else _pieces(path, status.st_size)
    ):
        window = window[-overlap:] + piece
        if any(secret in window for secret in secrets):
            return True
    return False


def create_leaves(trees: Trees, leaves: Iterable[tuple[bytes, Entry]]) -> dict[bytes, OSError]:
    """Create many in folders that exist, unsynced. Returns the failures by path.

    Threads would spend more time passing the interpreter's lock around than they save.
    """
    rest, failures = iter(leaves), {}
    while batch := list(islice(rest, _PER_READ)):
        small = {path: e.id for path, e in batch if e.kind == "file" and e.size <= _SMALL}
        contents = trees.objects.get_many(list(small.values()))
        for path, entry in batch:
            try:
                if path in small:
                    _create_file(path, [contents[entry.id]], entry.mode, sync=False)
                else:
                    create_leaf(trees, entry, path, sync=False)
            except OSError as error:
                failures[path] = error
    return failures


def create_leaf(trees: Trees, entry: Entry, path: bytes, *, sync: bool) -> None:
    """Create a file or a link where there is nothing. If that fails, nothing is left there."""
    if entry.kind == "link":
        os.symlink(trees.read(entry), path)
    else:
        _create_file(path, trees.pieces(entry), entry.mode, sync=sync)


def _create_file(path: bytes, pieces: Iterable[bytes], mode: int, *, sync: bool) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        for piece in pieces:
            done = 0
            while done < len(piece):
                done += os.write(descriptor, piece[done:])
        os.fchmod(descriptor, mode)
        if sync:
            os.fsync(descriptor)
    except BaseException:
        discard(path)
        raise
    finally:
        os.close(descriptor)


def discard(path: bytes) -> None:
    with suppress(OSError):
        os.unlink(path)

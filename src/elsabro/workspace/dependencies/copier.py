"""Copies one file or link from a folder to the same path in another, relocated."""

import errno
import os
import stat
from io import FileIO

from elsabro.workspace.dependencies.files import holds_same, open_regular, remove, write_new
from elsabro.workspace.dependencies.inventory import Status, status_at
from elsabro.workspace.dependencies.relocation import Relocation

_MAX_TEXT_BYTES = 2**22
"""A larger file is a program or a model's weights, which name no paths as text."""

_SECOND_NS = 10**9
_OUT_OF_REACH = {errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.EINVAL, errno.EACCES, errno.EPERM}


class Copier:
    """Copies from `source` to `target`, and notes in `relocated` the paths that it rewrote."""

    def __init__(
        self, source: bytes, target: bytes, relocation: Relocation, relocated: set[bytes]
    ) -> None:
        self._source = source
        self._target = target
        self._relocation = relocation
        self._relocated = relocated

    def copy(self, path: bytes, status: Status, *, draft: bytes | None = None) -> bool:
        """Replace what the target has at `path`, unless it is the same already.

        The result is False if the original is gone, unreadable, or a socket or the like. With
        `draft`, the copy is written there and then renamed, so that a kill leaves no half of it.
        """
        original, place = self._source + b"/" + path, self._target + b"/" + path
        try:
            if stat.S_ISLNK(status.mode):
                content: bytes | FileIO = os.readlink(original)
            elif stat.S_ISREG(status.mode):
                content = open_regular(original)
            else:
                return False
        except OSError as error:
            if error.errno in _OUT_OF_REACH:
                return False
            raise
        if isinstance(content, bytes):
            self._link(path, content, place, draft)
        else:
            with content:
                self._file(path, status, content, place, draft)
        return True

    def _link(self, path: bytes, target: bytes, place: bytes, draft: bytes | None) -> None:
        moved = self._relocation.link(path, target)
        if moved != target:
            self._relocated.add(path)
        if not (os.path.islink(place) and os.readlink(place) == moved):
            remove(draft or place)
            os.symlink(moved, draft or place)
            if draft:
                os.rename(draft, place)

    def _file(
        self, path: bytes, status: Status, original: FileIO, place: bytes, draft: bytes | None
    ) -> None:
        content: bytes | FileIO = original
        size, mtime_ns = status.size, status.mtime_ns
        if size <= _MAX_TEXT_BYTES and self._relocation.applies_to(path):
            data = original.readall()
            content = self._relocation.text(path, data)
            if content != data:
                self._relocated.add(path)
                # Python trusts bytecode whose source has the same size and time, to the second.
                size, mtime_ns = len(content), mtime_ns + _SECOND_NS
        old = status_at(place)
        if old and (old.mode, old.size) == (status.mode, size) and holds_same(place, content):
            # Bytecode goes by its source's time. It is copied by `sync`, but not carried back.
            if not draft and old.mtime_ns != mtime_ns:
                os.utime(place, ns=(mtime_ns, mtime_ns))
            return
        if old or draft:
            remove(draft or place)
        write_new(draft or place, content, status.mode, mtime_ns)
        if draft:
            os.rename(draft, place)

"""Copies and removes single paths, and never writes into a file that exists or through a link."""

import fcntl
import os
import shutil
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from io import FileIO

from elsabro.workspace.ignore import outward

_FICLONE = 0x40049409  # `fcntl` has it from Python 3.12
_CHUNK = 2**16


def is_direct(top: bytes, folder: bytes) -> bool:
    """Whether no link or file lies on the way from `top` down to a folder, which may be missing."""
    for outer in outward(folder):
        with suppress(FileNotFoundError, NotADirectoryError):
            if not stat.S_ISDIR(os.lstat(top + b"/" + outer).st_mode):
                return False
    return True


def remove(place: bytes) -> None:
    """Remove whatever is at a path, read-only folders included."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISDIR(os.lstat(place).st_mode):
            os.unlink(place)
            return
        os.chmod(place, stat.S_IRWXU)
        for name in os.listdir(place):
            remove(place + b"/" + name)
        os.rmdir(place)


def open_regular(place: bytes) -> FileIO:
    """Open a file for reading, without waiting if a pipe has taken its place."""
    return FileIO(place, opener=lambda path, flags: os.open(path, flags | os.O_NONBLOCK))


def holds_same(place: bytes, content: bytes | FileIO) -> bool:
    """Whether the file at `place` has some bytes, or those of an open file."""
    with suppress(PermissionError), open_regular(place) as file:
        if isinstance(content, bytes):
            return file.readall() == content
        while True:
            piece = os.pread(content.fileno(), _CHUNK, file.tell())
            if piece != file.read(_CHUNK):
                break
            if not piece:
                return True
    return False


def write_new(place: bytes, content: bytes | FileIO, mode: int, mtime_ns: int) -> None:
    """Make a file. It shares an open file's blocks where the file system can clone them."""
    if isinstance(content, bytes) or not _clone_on_macos(content, place):
        with open(place, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if isinstance(content, bytes):
                file.write(content)
            elif not _clone_on_linux(content, file.fileno()):
                shutil.copyfileobj(content, file)
    os.chmod(place, stat.S_IMODE(mode))
    os.utime(place, ns=(mtime_ns, mtime_ns))


def _clone_on_linux(original: FileIO, descriptor: int) -> bool:
    if sys.platform == "linux":
        with suppress(OSError):
            return fcntl.ioctl(descriptor, _FICLONE, original.fileno()) == 0
    return False


def _clone_on_macos(original: FileIO, place: bytes) -> bool:
    # The folder's descriptor, -1, is not looked at when the path is absolute.
    return sys.platform == "darwin" and _fclonefileat()(original.fileno(), -1, place, 0) == 0


@cache
def _fclonefileat() -> Callable[[int, int, bytes, int], int]:
    import ctypes

    return ctypes.CDLL(None).fclonefileat

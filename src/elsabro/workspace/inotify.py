"""Linux's inotify, as far as watching folders needs it.

The libraries for it deliver events from a thread, a little later, and so cannot say that none is
pending. The kernel queues an event before the call that caused it returns, so reading the queue
here proves that nothing done so far has been missed.
"""

import ctypes
import fcntl
import os
import struct
import termios
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

MODIFY, ATTRIB, CLOSE_WRITE = 0x2, 0x4, 0x8
MOVED_FROM, MOVED_TO, CREATE, DELETE = 0x40, 0x80, 0x100, 0x200
UNMOUNT, OVERFLOW, WATCH_ENDED, IS_FOLDER = 0x2000, 0x4000, 0x8000, 0x4000_0000
RENAMING = MOVED_FROM | MOVED_TO | CREATE | DELETE
"""The events after which a name stands for something else, or for nothing."""

_ONLY_FOLDER = 0x100_0000
_KEEP_MASK = 0x2000_0000
"""Without it, watching a folder again clears its mask for an instant, and can lose an event."""
_MASK = MODIFY | ATTRIB | CLOSE_WRITE | RENAMING | _ONLY_FOLDER | _KEEP_MASK
_HEADER = struct.Struct("iIII")
_LOCAL_FILE_SYSTEMS = {
    0xEF53: "ext4",
    0x5846_5342: "xfs",
    0x9123_683E: "btrfs",
    0x2FC1_2FC1: "zfs",
    0xF2F5_2010: "f2fs",
    0xCA45_1A4E: "bcachefs",
    0x0102_1994: "tmpfs",
    0x794C_7630: "overlay",
}
"""By magic number. Others, such as NFS, FUSE and a container's shares, can change unreported."""

_libc = ctypes.CDLL(None, use_errno=True)


class Event(NamedTuple):
    watch: int
    mask: int
    name: bytes
    """Empty if the event is about the watched folder itself."""


class Inotify:
    """One queue of events. Making it, or adding a watch, raises `OSError` at the system's limits."""

    def __init__(self) -> None:
        self._descriptor = _checked(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._release = weakref.finalize(self, os.close, self._descriptor)

    def watch(self, folder: bytes) -> int:
        """A number for the folder, which stays the same if that is renamed or watched again."""
        return _checked(_libc.inotify_add_watch(self._descriptor, folder, _MASK))

    def pending_bytes(self) -> int:
        size: int = struct.unpack("i", fcntl.ioctl(self._descriptor, termios.FIONREAD, bytes(4)))[0]
        return size

    def events(self) -> Iterator[Event]:
        """Take all that are queued at this moment."""
        size = self.pending_bytes()
        data, at = os.read(self._descriptor, size) if size else b"", 0
        while at < len(data):
            watch, mask, _, length = _HEADER.unpack_from(data, at)
            at += _HEADER.size + length
            yield Event(watch, mask, data[at - length : at].rstrip(b"\0"))

    def close(self) -> None:
        """Close it in a thread, since the kernel takes milliseconds over that."""
        threading.Thread(target=self._release, name="elsabro-inotify", daemon=True).start()


def is_local(folder: bytes) -> bool:
    """Whether the folder's file system reports every change."""
    status = (ctypes.c_ulong * 32)()  # room for a `struct statfs`, which begins with the type
    return _libc.statfs(folder, status) == 0 and status[0] & 0xFFFF_FFFF in _LOCAL_FILE_SYSTEMS


def max_watches() -> int:
    """How many all of the user's programs may have together."""
    return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text())


def _checked(result: int) -> int:
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result

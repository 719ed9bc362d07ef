"""Learning from the system which folders have changed, so that a scan can skip the others.

Two kinds of change are not reported, and wait for a full scan or the next change in their folder:

- A write through a new hard link that no scan meets, because it is elsewhere, ignored or gone again.
- A write to a memory mapping that is still open, unless its file was also written in another way.
"""

import errno
from dataclasses import dataclass, field

from elsabro.workspace import inotify
from elsabro.workspace.ignore import outward

_FILE_DONE = inotify.CLOSE_WRITE | inotify.DELETE | inotify.MOVED_FROM


@dataclass(slots=True)
class Changes:
    """Folders by their paths from the root, each with a final slash."""

    touched: set[bytes] = field(default_factory=set)
    """Something in or beneath these may have changed."""
    replaced: set[bytes] = field(default_factory=set)
    """These may be other folders than before, so nothing that was known beneath them holds."""


class Watcher:
    """Watches the folders of one tree. Making one raises `OSError` if the system cannot.

    A scan asks for `changes`, calls `watch` before it reads a folder, and calls `caught_up` once it
    has succeeded.
    """

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._limit = inotify.max_watches() // 2  # the user's editor needs some too
        self._is_local: dict[int, bool] = {}
        self._start()
        self.is_exhausted = False
        """There are too many folders to watch, so it had best be closed."""

    def _start(self) -> None:
        self._inotify = inotify.Inotify()
        self._root_watch = self._inotify.watch(self._root)
        self._paths: dict[int, set[bytes]] = {}
        """By watch, each path under which its folder was met."""
        self._being_written: set[tuple[int, bytes]] = set()
        """Files that are still open after a write. They may be mapped into memory."""
        self._changes: Changes | None = None

    def watch(self, prefix: bytes, device: int) -> bool:
        """Report the changes in a folder from now on. False if that is not possible."""
        place = b"%s/%s" % (self._root, prefix)
        if device not in self._is_local:
            self._is_local[device] = inotify.is_local(place)
        self.is_exhausted |= len(self._paths) >= self._limit
        if self.is_exhausted or not self._is_local[device]:
            return False
        try:
            self._paths.setdefault(self._inotify.watch(place), set()).add(prefix)
        except OSError as error:
            self.is_exhausted = error.errno in (errno.ENOSPC, errno.ENOMEM)
            return False
        return True

    def changes(self) -> Changes | None:
        """All since `caught_up`, or None if they are not known."""
        changes, watches = self._changes or Changes(), set()
        complete = self._has_same_root()
        for watch, mask, name in self._inotify.events():
            watches.add(watch)
            if mask & (inotify.OVERFLOW | inotify.UNMOUNT):
                complete = False
            elif mask & inotify.WATCH_ENDED:
                self._paths.pop(watch, None)
            elif mask & inotify.IS_FOLDER:
                if mask & inotify.RENAMING:
                    changes.replaced.update(
                        b"%s%s/" % (at, name) for at in self._paths.get(watch, ())
                    )
            elif mask & inotify.MODIFY:
                self._being_written.add((watch, name))
            elif mask & _FILE_DONE:
                self._being_written.discard((watch, name))
        if not complete:  # starting anew also drops the watches of folders that no longer matter
            self._inotify.close()
            self._start()
        self._being_written = {file for file in self._being_written if file[0] in self._paths}
        for watch in watches.union(watch for watch, _ in self._being_written):
            for prefix in self._paths.get(watch, ()):
                changes.touched.update(outer + b"/" for outer in outward(prefix[:-1]))
        return self._changes

    def caught_up(self) -> None:
        self._changes = Changes()

    def is_quiet(self) -> bool:
        """Whether nothing has changed since `changes` was last called."""
        return not (self._being_written or self._inotify.pending_bytes()) and self._has_same_root()

    def close(self) -> None:
        self._inotify.close()

    def _has_same_root(self) -> bool:
        try:
            return self._inotify.watch(self._root) == self._root_watch
        except OSError:
            return False

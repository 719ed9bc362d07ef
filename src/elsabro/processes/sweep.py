"""Finding and ending process trees. Run as a script, this is the watchdog.

A process belongs to a tree if it is in one of the tree's POSIX sessions, carries its mark in its
environment, or descends from a process that does. Each test alone leaves survivors: `setsid`
leaves the session, `env -i` drops the mark, and a daemon has no parent.

Nothing here imports elsabro, so that the watchdog is small and starts at once.
"""

import os
import select
import signal
import sys
import time
from collections import defaultdict, namedtuple
from collections.abc import Collection, Iterator
from contextlib import suppress

MARKS = "ELSABRO_MARKS"
"""Holds one mark for each run that a process is inside of: a step may itself run elsabro."""

_GRACE = 2
"""Seconds between the polite signal and the one that cannot be ignored."""
_GIVE_UP = 10
"""A process that is stuck in the kernel dies when it comes out. Nobody need wait for that."""

Row = namedtuple("Row", "pid parent session born marks")


def linux_table() -> Iterator[Row]:
    """The same as `portable_table`, several times faster."""
    for pid in filter(str.isdigit, os.listdir("/proc")):
        marks = b""
        with suppress(OSError, ValueError):
            with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
                state, parent, _, session, *rest = file.read().rpartition(b")")[2].split()
            with suppress(OSError), open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                marks = file.read().partition(f"{MARKS}=".encode())[2].partition(b"\0")[0]
            if state not in b"ZX":
                yield Row(int(pid), int(parent), int(session), rest[15], os.fsdecode(marks))


def portable_table() -> Iterator[Row]:
    """Every living process."""
    import psutil

    for process in psutil.process_iter(["ppid", "status", "create_time", "environ"]):
        info, pid = process.info, process.pid
        with suppress(OSError):
            if pid and info["status"] != psutil.STATUS_ZOMBIE:
                marks = (info["environ"] or {}).get(MARKS, "")
                yield Row(pid, info["ppid"], os.getsid(pid), info["create_time"], marks)


table = linux_table if sys.platform == "linux" else portable_table


def sweep(mark: str, sessions: Collection[int]) -> None:
    """Block until the tree is dead. `mark` is any part of its mark."""
    # Remembered, because a process that was found by descent loses that link as its parent dies.
    seen: set[tuple[int, object]] = set()
    skipped = {os.getpid()}
    began, pause, quiet = time.monotonic(), 0.001, False
    while (waited := time.monotonic() - began) < _GIVE_UP:
        found, children = [], defaultdict(list)
        for row in table():
            if row.pid in skipped:
                continue
            if row.session in sessions or mark in row.marks or (row.pid, row.born) in seen:
                found.append(row)
            else:
                children[row.parent].append(row)
        if quiet and not found:
            return
        quiet = not found  # one look is not enough: in mid-exec a process shows no environment
        for row in found:
            found.extend(children.pop(row.pid, ()))
            try:
                if waited >= _GRACE:
                    os.kill(row.pid, signal.SIGKILL)
                elif (row.pid, row.born) not in seen:
                    os.kill(row.pid, signal.SIGTERM)
                    os.kill(row.pid, signal.SIGCONT)
            except ProcessLookupError:
                pass
            except PermissionError:  # started through sudo
                skipped.add(row.pid)
            seen.add((row.pid, row.born))
        time.sleep(pause)
        pause = min(pause * 2, 0.1)


def remove_folder(folder: str) -> None:
    """Remove as much as can be, also of what a program has made read-only."""
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if os.path.isdir(folder) and not os.path.islink(folder):
        for outer, names, _ in os.walk(folder):
            for inner in (os.path.join(outer, name) for name in names):
                if not os.path.islink(inner):
                    with suppress(OSError):
                        os.chmod(inner, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def watch(owner: int, mark: str, temporary: str) -> None:
    """Follow the owner's sessions (`123` began, `-123` is empty), and end them when it is gone.

    Then remove its temporary folders, whose paths begin with `temporary`.
    """
    for polite in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(polite, signal.SIG_IGN)
    sessions: set[int] = set()
    unread = b""
    while True:
        if select.select([0], [], [], 0.5)[0]:
            if not (data := os.read(0, 65536)):
                break
            *lines, unread = (unread + data).split(b"\n")
            for number in map(int, lines):
                (sessions.add if number > 0 else sessions.discard)(abs(number))
        elif os.getppid() != owner:  # a fork of the owner keeps the pipe open
            break
    sweep(mark, sessions)
    for entry in os.scandir(os.path.dirname(temporary)):
        if entry.path.startswith(temporary):
            remove_folder(entry.path)


if __name__ == "__main__":
    watch(int(sys.argv[1]), *sys.argv[2:])

"""Running work in a process of its own, and killing it with SIGKILL at a chosen moment."""

import asyncio
import gc
import importlib
import itertools
import os
import pickle
import re
import signal
import sys
import tempfile
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import apsw
import psutil

_HANG_SECONDS = 120
_CLEANUP_SECONDS = 30
_DIGEST = re.compile(r"[0-9a-f]{12,}")


class Violation(AssertionError):
    """The engine broke a promise."""


def watch_commits(callback):
    """Call `callback("before")` and `callback("after")` around each commit of each database.

    This is the one place that reaches beneath the public interface. It hooks into SQLite's driver,
    so it does not depend on how the store is built.
    """

    def watch(connection):
        committing = []

        def before():
            callback("before")
            committing.append(True)
            return False  # True would roll back

        def statement_ended(_):
            if committing:
                committing.clear()
                callback("after")

        connection.set_commit_hook(before)
        connection.trace_v2(apsw.SQLITE_TRACE_PROFILE, statement_ended)

    apsw.connection_hooks.append(watch)


class Crash:
    """When a process is to be killed. This one is never."""

    def arm(self, name):
        """Called in the process before its work, with the name of that work."""

    def on_event(self, run, event):
        """Called in the process with each event of a run."""

    def on_call(self, label):
        """Called in the process in the middle of each function and agent."""

    def now(self, where):
        """Freeze the process, so that its parent can list its children before killing it."""
        _report(where)
        signal.raise_signal(signal.SIGSTOP)


@dataclass
class AtCommit(Crash):
    side: str
    number: int

    def arm(self, name):
        sides = []

        def count(side):
            sides.append(side)
            if side == self.side and sides.count(side) == self.number:
                self.now(self)

        watch_commits(count)


@dataclass
class InCall(Crash):
    number: int

    def arm(self, name):
        self._numbers = itertools.count(1)

    def on_call(self, label):
        if next(self._numbers) == self.number:
            self.now(self)


@dataclass
class AfterSeconds(Crash):
    """This reaches the moments between commits, but a seed does not reproduce it exactly."""

    seconds: float

    def arm(self, name):
        threading.Timer(self.seconds, self.now, [self]).start()


@dataclass
class AtNamedPoint(Crash):
    """At the first commit or call that is among `wanted`. The name of each is added to `journal`.

    A commit is named by the last event of a step before it, and by how many came in between. Unlike
    its number, that name does not depend on the crashes before it.
    """

    side: str
    journal: Path
    wanted: set[str] = field(default_factory=set)

    def arm(self, name):
        self._anchor, self._count = name, 0
        watch_commits(self._on_commit)

    def on_event(self, run, event):
        if key := getattr(event, "key", None):
            self._anchor, self._count = f"{type(event).__name__} {_DIGEST.sub('*', key)}", 0

    def on_call(self, label):
        self._reach(f"in {label}")

    def _on_commit(self, side):
        if side == self.side:
            self._count += 1
            self._reach(f"{side} commit {self._count} since {self._anchor}")

    def _reach(self, name):
        if name in self.wanted:
            self.now(name)
        with self.journal.open("a") as journal:
            journal.write(f"{name}\n")


_reports = None
_reporting = threading.Lock()


def _report(value):
    """Hand the parent a value. Only the first thread to get here does so."""
    _reporting.acquire()
    pickle.dump((value, list(sys.modules)), _reports)
    _reports.flush()


def in_process(work):
    """Await `work()` in a child. Return whether it was killed, and its result or where it died."""
    global _reports
    with tempfile.TemporaryFile() as _reports:
        if not (pid := os.fork()):
            _child(work)
        status = os.waitpid(pid, os.WUNTRACED)[1]
        if killed := os.WIFSTOPPED(status):
            children = psutil.Process(pid).children(recursive=True)
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            expect_to_end(children)
        elif (code := os.waitstatus_to_exitcode(status)) == -signal.SIGALRM:
            raise Violation(f"It hung for {_HANG_SECONDS} s.")
        elif code not in (0, 1):
            raise Violation(f"Its process ended with {code}.")
        _reports.seek(0)
        value, modules = pickle.load(_reports)
    _preload(modules)
    if status and not killed:
        raise Violation(f"It raised an exception.\n{value}")
    return killed, value


def _preload(modules):
    """Import what a child had to, so that the next one starts at once."""
    for name in modules:
        if name not in sys.modules:
            with suppress(ImportError):  # a Python flow is loaded by its path
                importlib.import_module(name)


def _child(work):
    code = 1
    try:
        gc.disable()  # a collection would copy every page of the parent
        signal.alarm(_HANG_SECONDS)
        _report(asyncio.run(work()))
        code = 0
    except BaseException:
        _report(traceback.format_exc())
    finally:
        os._exit(code)


def expect_to_end(processes):
    """Wait for processes that a dead process started. None may outlive it for long."""
    deadline, survivors = time.monotonic() + _CLEANUP_SECONDS, []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    survivors.append(process.cmdline())
                    process.kill()
                    break
                time.sleep(0.003)
    if survivors:
        raise Violation(f"These outlived the run's process: {survivors}")

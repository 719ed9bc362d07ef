"""Noticing that a Python step wrote files.

Most such steps write none, and take far less time than a snapshot would. So the interpreter's
audit events say which steps need one. What a C library writes by itself is seen by the next.
"""

import os
import sys
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

_MAY_WRITE = frozenset(
    [
        "open",
        *("os.chmod", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"),
        *("os.fork", "os.posix_spawn", "os.system", "os.truncate"),
        *("sqlite3.connect", "subprocess.Popen"),
    ]
)


@dataclass(slots=True)
class WriteDetector:
    root: Path
    seen: bool = False


DETECTOR: ContextVar[WriteDetector | None] = ContextVar("detector", default=None)


@cache
def install_hook() -> None:
    """From now on, mark the context's `DETECTOR` when its code may have written beneath `root`.

    An audit hook cannot be removed. This one does nothing outside a step, where `DETECTOR` is unset.
    """
    sys.addaudithook(_on_audit_event)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _MAY_WRITE and (detector := DETECTOR.get()) and not detector.seen:
        detector.seen = event != "open" or _writes_in(detector.root, arguments[0], arguments[2])


def _writes_in(root: Path, path: Any, flags: int) -> bool:
    """True if opening `path` with `flags` may write beneath `root`.

    It must not raise, or the step's own call would fail.
    """
    if isinstance(path, int) or not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT):
        return False
    return not os.path.isabs(path) or Path(os.path.realpath(os.fsdecode(path))).is_relative_to(root)

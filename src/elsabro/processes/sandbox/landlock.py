"""Enforcing a policy with Landlock, which Linux offers to every user.

Landlock restricts the thread that asks for it, and whatever that thread starts. So a process is
started from a thread made for the purpose, and no Python runs between `fork` and `exec`.
"""

import ctypes
import os
import stat
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from functools import cache
from typing import TypeVar

from elsabro.processes.sandbox.policy import Policy

T = TypeVar("T")

MIN_VERSION = 2
"""The first version lets no file move between folders, which few build tools survive."""
SIGNALS_VERSION = 6
_TRUNCATE_VERSION = 3

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION, _PATH_BENEATH, _SCOPE_SIGNAL, _SET_NO_NEW_PRIVS = 1, 1, 2, 38

_WRITE_FILE, _READ_FILE, _TRUNCATE = 1 << 1, 1 << 2, 1 << 14
_MAKE_DEVICE = 1 << 6 | 1 << 11
_CHANGE_FOLDER = sum(1 << bit for bit in (4, 5, 7, 8, 9, 10, 12, 13))
"""Removing entries, making those that are no devices, and moving them between folders."""

_CAPABILITY_FORMAT = 0x20080522
_KEPT_CAPABILITIES = sum(1 << bit for bit in (0, 1, 3, 4, 5, 6, 7, 10))
"""Root may still ignore files' owners, become another user and bind a low port."""

_libc = ctypes.PyDLL(None, use_errno=True)
"""These calls take microseconds, which is less than handing the interpreter's lock over."""


@cache
def version() -> int:
    """The kernel's version of Landlock, or 0 if it has none or it is switched off."""
    return max(int(_libc.syscall(_CREATE_RULESET, None, ctypes.c_size_t(0), _ASK_VERSION)), 0)


def confine(policy: Policy, start: Callable[[], T]) -> T:
    """Call `start` so that the processes which it starts are held to the policy."""
    ruleset, result = _ruleset(policy), Future[T]()

    def restricted() -> None:
        try:
            _restrict_this_thread(ruleset)
            result.set_result(start())
        except BaseException as error:
            result.set_exception(error)
        finally:
            os.close(ruleset)

    thread = threading.Thread(target=restricted, name="elsabro-sandbox", daemon=True)
    thread.start()
    thread.join()
    return result.result()


def _ruleset(policy: Policy) -> int:
    write_file = _WRITE_FILE | (_TRUNCATE if version() >= _TRUNCATE_VERSION else 0)
    handled = _READ_FILE | write_file | _CHANGE_FOLDER | _MAKE_DEVICE
    scopes = _SCOPE_SIGNAL if version() >= SIGNALS_VERSION else 0
    attributes = struct.pack("=QQQ", handled, 0, scopes)
    size = ctypes.c_size_t(len(attributes))
    ruleset = _checked(_libc.syscall(_CREATE_RULESET, attributes, size, 0))
    try:
        for path in _readable(policy):
            _allow(ruleset, path, _READ_FILE)
        for path in policy.write:
            _allow(ruleset, path, write_file, _CHANGE_FOLDER)
    except BaseException:
        os.close(ruleset)
        raise
    return ruleset


def _readable(policy: Policy) -> Iterator[str]:
    """Landlock can only allow, so a path is hidden by allowing each of its neighbours."""
    hidden, above_hidden = set(policy.hide).difference(policy.read, policy.write), set()
    for path in hidden:
        folder = path
        while folder != "/" and (folder := os.path.dirname(folder)) not in above_hidden:
            above_hidden.add(folder)
    todo, listed = ["/", *policy.read, *policy.write], set()
    while todo:
        if (path := todo.pop()) not in above_hidden:
            yield path
        elif path not in listed:
            listed.add(path)
            with suppress(OSError), os.scandir(path) as entries:
                todo += [e.path for e in entries if e.path not in hidden and not e.is_symlink()]


def _allow(ruleset: int, path: str, rights: int, folder_rights: int = 0) -> None:
    """A rule for a link has no effect: what lies at its end is judged by its own place."""
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except OSError:  # it is not there, or is out of this user's reach anyway
        return
    try:
        if folder_rights and stat.S_ISDIR(os.fstat(descriptor).st_mode):
            rights |= folder_rights
        # A file system that takes no rules refuses, and then the path stays closed.
        _libc.syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
    finally:
        os.close(descriptor)


def _restrict_this_thread(ruleset: int) -> None:
    _checked(_libc.prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0))))
    # With all its capabilities, root could read other processes' variables, or load a module.
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_FORMAT, 0)
    held = (ctypes.c_uint32 * 6)()
    _checked(_libc.capget(header, held))
    kept = (ctypes.c_uint32 * 6)(*(bits & _KEPT_CAPABILITIES for bits in held[:3]))
    _checked(_libc.capset(header, kept))
    _checked(_libc.syscall(_RESTRICT_SELF, ruleset, 0))


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(f"Landlock failed: {os.strerror(ctypes.get_errno())}")
    return result

"""The sandbox that this operating system offers."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TypeVar

from elsabro.processes.sandbox import seatbelt
from elsabro.processes.sandbox.policy import Policy

T = TypeVar("T")


def why_unavailable() -> str | None:
    """Why this system cannot confine a process, or None if it can."""
    if sys.platform != "linux":
        has_seatbelt = os.path.exists(seatbelt.PROGRAM)
        return None if has_seatbelt else "This system has neither Landlock nor Seatbelt."
    from elsabro.processes.sandbox import landlock

    if landlock.version() >= landlock.MIN_VERSION:
        return None
    return "This system has no sandbox, which needs Linux 5.19 or later with Landlock enabled."


def describe_system() -> str:
    if sys.platform != "linux":
        return "Seatbelt"
    from elsabro.processes.sandbox import landlock

    stops_signals = landlock.version() >= landlock.SIGNALS_VERSION
    return f"Landlock {landlock.version()}{'' if stops_signals else ', which cannot stop signals'}"


def confine(policy: Policy, argv: Sequence[str], start: Callable[[Sequence[str]], T]) -> T:
    """Have `start` run a command under a policy. It may be called in another thread."""
    if sys.platform != "linux":
        return start(seatbelt.command(policy, argv))
    from elsabro.processes.sandbox import landlock

    return landlock.confine(policy, lambda: start(argv))

"""Deciding where checks get the user's dependencies from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from elsabro.workspace.dependencies.auditing import (
    Fingerprint,
    copies_are_unchanged,
    fingerprint,
    originals_remain,
)


@dataclass(frozen=True, slots=True)
class Dependencies:
    paths: list[str] = field(default_factory=list)
    fingerprint: Fingerprint | None = None
    from_workspace: bool = False
    lost: list[str] = field(default_factory=list)
    """The run began with these, and they are nowhere to be had."""
    may_be_tampered: bool = False
    """True if they changed while agents could write to them."""


def choose(
    checkout: Path,
    present: list[str],
    given: tuple[Path, Sequence[str], Path] | None,
    began_at: float,
) -> Dependencies:
    """Prefer the checkout's. If the user has since removed or replaced those, take the workspace's
    copies, unless a step has changed them.

    `present` is what the checkout has. `given` is the run's workspace, the paths that it was given
    and the record of them. It is None for a run in place.
    """
    found = fingerprint(checkout, present)
    if given is None:
        return Dependencies(present, found, may_be_tampered=found.last_change_ns > began_at * 1e9)
    workspace, paths, record = given
    if originals_remain(checkout, paths, record):
        return Dependencies(present, found)
    if copies_are_unchanged(workspace, paths, record):
        return Dependencies(list(paths), fingerprint(workspace, paths), from_workspace=True)
    return Dependencies(present, found, lost=[path for path in paths if path not in present])

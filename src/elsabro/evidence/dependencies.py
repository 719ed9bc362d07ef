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
    fingerprint: Fingerprint = field(default_factory=Fingerprint)
    from_workspace: bool = False
    lost: list[str] = field(default_factory=list)
    """The run began with these, and they are nowhere to be had."""
    may_be_tampered: bool = False
    """True if they changed while agents could write to them."""

    def survive_in(self, later: "Dependencies") -> bool:
        """False if some were removed by the time of a later look."""
        same_place = (self.paths, self.from_workspace) == (later.paths, later.from_workspace)
        return same_place and self.fingerprint.files <= later.fingerprint.files


@dataclass(frozen=True, slots=True)
class Copies:
    """The dependencies that a run's workspace was given."""

    folder: Path
    paths: Sequence[str]
    record: Path
    links: Sequence[str]
    """The paths that it shares with the checkout instead."""


def choose(checkout: Path, present: list[str], copies: Copies | None, began: float) -> Dependencies:
    """Prefer those that are `present` in the checkout. If the user has since removed or replaced
    them, take the workspace's copies, unless a step has changed these. A run in place has none.
    """
    found = fingerprint(checkout, present)
    links = [Path(link) for link in copies.links] if copies else [Path()]
    exposed = [path for path in present if any(map(Path(path).is_relative_to, links))]
    changed_at = (found if exposed == present else fingerprint(checkout, exposed)).last_change_ns
    tampered = changed_at > began * 1e9
    if copies is None or originals_remain(checkout, copies.paths, copies.record):
        return Dependencies(present, found, may_be_tampered=tampered)
    if copies_are_unchanged(copies.folder, copies.paths, copies.record):
        own = fingerprint(copies.folder, copies.paths)
        return Dependencies([*copies.paths], own, from_workspace=True, may_be_tampered=tampered)
    lost = [path for path in copies.paths if path not in present]
    return Dependencies(present, found, lost=lost, may_be_tampered=tampered)

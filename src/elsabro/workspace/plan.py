"""Which of the differences between the present and an earlier tree a restore may undo."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from elsabro.model.ids import TreeId
from elsabro.workspace.ignore import ignores, outward
from elsabro.workspace.trees import Change, Snapshot, Trees

_EARLIER = "it is part of the flow, or an earlier restore preserved it"


@dataclass(slots=True)
class Plan:
    changes: list[Change] = field(default_factory=list)
    preserved: list[tuple[Change, str]] = field(default_factory=list)
    """Each with the reason."""
    newly_preserved: list[bytes] = field(default_factory=list)


class SnapshotExclusions:
    """The paths that one snapshot left out, because they were ignored or could not be stored."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._rules = snapshot.rules
        self._excluded = {path for path, _ in snapshot.excluded}

    def excludes(self, path: bytes) -> bool:
        return not self._excluded.isdisjoint(outward(path))

    def ignores(self, path: bytes, folder: bool) -> bool:
        return ignores(self._rules, path, folder)

    def misses(self, change: Change) -> bool:
        """Whether a path that is gone in this snapshot may merely have been out of its sight."""
        path = os.fsencode(change.path)
        return change.after is None and (
            self.excludes(path) or self.ignores(path, not change.is_file)
        )


def plan(
    trees: Trees,
    root: Path | None,
    present: TreeId,
    target: TreeId,
    preserved: Mapping[bytes, tuple[TreeId, float]] | None = None,
    taken_at: float = 0,
) -> Plan:
    """`present` is a snapshot of `root`, if that is on this machine.

    `preserved` has what earlier restores left alone: on the way to which tree, and when.
    """
    now, then = (
        SnapshotExclusions(trees.snapshot(present)),
        SnapshotExclusions(trees.snapshot(target)),
    )
    preserved, result, in_target = preserved or {}, Plan(), trees.finder(target)

    def stays_preserved(path: bytes, change: Change) -> bool:
        # The restore may itself have put back the ignore rules under which the path was preserved.
        tree, since = preserved[path]
        if tree == target and taken_at <= since:
            return True
        lacked = taken_at <= since or in_target(path) is None
        return change.after is None and lacked

    def is_ignored_now(path: bytes, folder: bool) -> bool:
        # What the target has in spite of its own rules, git tracked. It comes back if it is gone.
        return now.ignores(path, folder) and (
            not then.ignores(path, folder)
            or bool(root and os.path.lexists(root / os.fsdecode(path)))
        )

    for change in trees.diff(present, target):
        path = os.fsencode(change.path)
        folder = not change.is_file
        if then.misses(change):
            reason = "it was ignored or excluded then"
        elif change.before is None and (now.excludes(path) or is_ignored_now(path, folder)):
            reason = "it is ignored or excluded now"
        elif any(stays_preserved(outer, change) for outer in outward(path) if outer in preserved):
            reason = _EARLIER
        else:
            result.changes.append(change)
            continue
        result.preserved.append((change, reason))
        if reason != _EARLIER:
            result.newly_preserved.append(path)
    return result

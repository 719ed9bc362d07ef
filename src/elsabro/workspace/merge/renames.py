"""Renames, applied to all three trees of a merge so that an edit meets the file it was for."""

from collections.abc import Callable
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from elsabro.model.ids import TreeId
from elsabro.workspace.compare import find_renames
from elsabro.workspace.git.command import has_git
from elsabro.workspace.merge.conflict import MergeConflict, Side
from elsabro.workspace.trees import Entry, Trees, is_leaf, shown


class Aligned(NamedTuple):
    """Three trees in which a file that both sides touched has one path."""

    base: TreeId
    ours: TreeId
    theirs: TreeId
    conflicts: list[MergeConflict]


def follow_renames(
    trees: Trees, base: TreeId, ours: TreeId, theirs: TreeId, favour: Side, compress: bool
) -> Aligned:
    """Align the trees. Git is asked only if one side removed a file that the other touched."""
    old, our, their = versions = [_Version(trees, base, tree) for tree in (base, ours, theirs)]
    conflicts = []
    for change in trees.diff(base, theirs):
        path = change.path
        if not is_leaf(change.before) or our.find(path) == change.before:
            continue
        if conflict := _align(path, old, our, their, favour):
            conflicts.append(conflict)
    base, ours, theirs = (
        trees.edit(v.tree, v.edits, compress=compress) if v.edits else v.tree for v in versions
    )
    return Aligned(base, ours, theirs, conflicts)


class _Version:
    """One of the three trees, and the moves that are planned in it."""

    def __init__(self, trees: Trees, base: TreeId, tree: TreeId) -> None:
        self.tree = tree
        self.find = trees.finder(tree)
        self.edits: dict[str, Entry | None] = {}
        self._renames: Callable[[], dict[str, str]] = cache(
            lambda: find_renames(trees, trees.diff(base, tree)) if has_git() else {}
        )

    def locate(self, path: str) -> str | None:
        """Where this tree has the file that the base has at `path`. None if it was deleted."""
        return path if is_leaf(self.find(path)) else self._renames().get(path)

    def can_move(self, old: str, new: str) -> bool:
        folders = (str(folder) for folder in PurePosixPath(new).parents)
        blocked = any(folder != old and is_leaf(self.find(folder)) for folder in folders)
        return not (blocked or self.find(new) or self.edits.get(new))

    def move(self, old: str, new: str) -> None:
        self.edits |= {old: None, new: self.find(old)}


def _align(
    path: str, base: _Version, ours: _Version, theirs: _Version, favour: Side
) -> MergeConflict | None:
    """Plan the moves for one file of the base. Where something is in the way, nothing moves."""
    our_path, their_path = ours.locate(path), theirs.locate(path)
    places = {ours: our_path, theirs: their_path}
    winner, loser = (theirs, ours) if favour == "theirs" else (ours, theirs)
    if places[winner] in (path, None):
        renamer, other = loser, winner
    else:
        renamer, other = winner, loser
    target, source = places[renamer], places[other]
    if target is None or target == path:
        return None
    if source is None and is_leaf(other.find(target)):
        source = target  # the same rename, with too many changes for git to see it
    our_entry = ours.find(our_path) if our_path else None
    their_entry = theirs.find(their_path) if their_path else None
    if source is None:
        if other is winner:
            renamer.edits[target] = None
        why = f"renamed from {shown(path)} on one side and deleted on the other"
        return MergeConflict(target, why, our_entry, their_entry)
    if base.can_move(path, target) and (source == target or other.can_move(source, target)):
        base.move(path, target)
        other.move(source, target)
    if our_path and their_path and source not in (path, target):
        why = f"two new names: ours is {shown(our_path)}, theirs is {shown(their_path)}"
        return MergeConflict(target, why, our_entry, their_entry)
    return None

"""Telling what steps did in a workspace from what was there already or could not be seen."""

import os
from collections.abc import Collection
from pathlib import PurePosixPath

from elsabro.model.ids import TreeId
from elsabro.workspace.merge import merge_trees
from elsabro.workspace.plan import SnapshotExclusions
from elsabro.workspace.trees import Change, Entry, Trees


def without(trees: Trees, tree: TreeId, paths: Collection[str]) -> TreeId:
    find = trees.finder(tree)
    edits = {path: None for path in paths if find(path)}
    return trees.edit(tree, edits) if edits else tree


def without_empty_folders(trees: Trees, origin: TreeId, work: TreeId) -> TreeId:
    """Return `work` less the new folders that have no file beneath them, as a commit has it."""
    added = [change for change in trees.diff(origin, work) if change.before is None]
    filled = {str(outer) for c in added if c.is_file for outer in PurePosixPath(c.path).parents}
    empty = {c.path for c in added if not c.is_file} - filled
    return without(trees, work, [p for p in empty if str(PurePosixPath(p).parent) not in empty])


def visible_changes(trees: Trees, before: TreeId, after: TreeId) -> list[Change]:
    """The changes between two snapshots. A file that has grown too large was not deleted."""
    exclusions = SnapshotExclusions(trees.snapshot(after))
    return [c for c in trees.diff(before, after) if not exclusions.excludes(os.fsencode(c.path))]


def work_of(
    trees: Trees, origin: TreeId, base: TreeId, seen: TreeId, hidden: Collection[str]
) -> TreeId:
    """Return `origin` with the steps' edits and no others.

    The workspace was built from `origin`, held `base` after its set-up, and now holds `seen`.
    Its snapshots do not look at the `hidden` paths.
    """
    excluded = [os.fsdecode(path) for path, _ in trees.snapshot(seen).excluded]
    in_base = trees.finder(base)
    unseen: dict[str, Entry | None] = {
        path: entry for path in (*hidden, *excluded) if (entry := in_base(path))
    }
    files = trees.edit(seen, unseen) if unseen else seen
    if trees.snapshot(origin).root == trees.snapshot(base).root:
        return files
    return merge_trees(trees, base, origin, files, "theirs")[0]

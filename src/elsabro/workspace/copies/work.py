"""What a branch did, told apart from what a snapshot of its copy merely could not see."""

import filecmp
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from elsabro.model.ids import TreeId
from elsabro.workspace.ignore import ignores
from elsabro.workspace.plan import SnapshotExclusions
from elsabro.workspace.repository import repository_around, rules_above
from elsabro.workspace.trees import Change, Entry, Trees
from elsabro.workspace.walk import DRAFT


def without(trees: Trees, tree: TreeId, paths: Collection[str]) -> TreeId:
    edits = {path: None for path in paths if trees.entry(tree, path)}
    return trees.edit(tree, edits) if edits else tree


def work_of(
    trees: Trees, base: TreeId, seen: TreeId, copy: Path, workspace: Path, links: Collection[str]
) -> TreeId:
    """`seen`, a snapshot of `copy`, so amended that it differs from `base` by real edits alone."""
    edits: dict[str, Entry | None] = {
        link: entry for link in links if (entry := trees.entry(base, link))
    }
    changes, blind = trees.diff(base, seen), SnapshotExclusions(trees.snapshot(seen))
    # A file that the branch has made too large was not deleted. Nor was an empty folder that now
    # has ignored files in it.
    for change in changes:
        if change.before and change.after is None:
            path = copy / change.path
            if change.is_file:
                unseen = blind.misses(change) and os.path.lexists(path)
            else:
                unseen = not change.before.size and os.path.isdir(path)
            if unseen:
                edits[change.path] = change.before
    # Ignore files above the workspace do not reach the copy.
    root = bytes(workspace)
    if (around := repository_around(root)) and (above := rules_above(around, root)):
        rules = [*above, *trees.snapshot(seen).rules]
        for change in changes:
            if change.before is None and ignores(
                rules, os.fsencode(change.path), not change.is_file
            ):
                edits[change.path] = None
    return trees.edit(seen, edits) if edits else seen


def catching_up(trees: Trees, rebuilt: TreeId, latest: TreeId) -> list[Change]:
    """What turns a copy that was built anew into the one that its last step left."""
    blind = SnapshotExclusions(trees.snapshot(latest))
    return [c for c in trees.diff(rebuilt, latest) if not blind.excludes(os.fsencode(c.path))]


def unheld(trees: Trees, seen: TreeId, copy: Path) -> Iterator[str]:
    """Files in the copy that no snapshot can hold. Sockets and pipes are nobody's work."""
    for name, _ in trees.snapshot(seen).excluded:
        path = os.fsdecode(name)
        if os.path.isfile(copy / path) or os.path.isdir(copy / path):
            yield path


def hand_over(copy: Path, folder: Path, path: str, *, replace: bool) -> bool:
    """Move a file out of a copy. False, with nothing changed, if that would cover another."""
    source, target = copy / path, folder / path
    draft = target.with_name(os.fsdecode(DRAFT))
    if target.parent.resolve() != target.parent:
        return False
    try:
        if replace or not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, draft)
            _sync(draft)
            draft.replace(target)
            _sync(target.parent)
        elif not filecmp.cmp(source, target, shallow=False):
            return False
        source.unlink()
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

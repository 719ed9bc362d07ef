"""The difference between two trees: as one patch to apply, or file by file to read."""

import re
from collections.abc import Sequence
from typing import Literal

from elsabro.model.checkpoints import Patch
from elsabro.model.ids import TreeId
from elsabro.model.workspaces import Diff, FileChange
from elsabro.workspace.compare import FileDiff, compare, file_diffs
from elsabro.workspace.git.command import has_git
from elsabro.workspace.trees import Change, Entry, Trees, is_leaf, shown

_MAX_SHOWN_BYTES = 2**21


def diff(trees: Trees, before: TreeId, after: TreeId) -> Diff:
    """A patch that `git apply` takes on the files of `before`, and the files that differ."""
    files = compare(trees, trees.diff(before, after))
    return Diff([_summary(file) for file in files], [file.patch for file in files])


def patches(
    trees: Trees, before: TreeId, after: TreeId, paths: Sequence[str] | None = None
) -> list[Patch]:
    """A unified diff of each file, or of those in `paths`. A renamed file has both its names."""
    changes = trees.diff(before, after)
    if paths is not None:
        changes = _with_possible_renames(changes, set(paths))
    with_git = has_git()
    return [
        Patch(shown(file.path), _header(file) + (_body(file) if with_git else "Diffs need git\n"))
        for file in (compare(trees, changes) if with_git else file_diffs(changes))
        if paths is None or shown(file.path) in paths or shown(file.renamed_from or "") in paths
    ]


def _with_possible_renames(changes: list[Change], paths: set[str]) -> list[Change]:
    """The changes at `paths`, and those that may be the other half of a rename."""
    chosen = [change for change in changes if shown(change.path) in paths]
    opposite = {(is_leaf(c.after), is_leaf(c.before)) for c in chosen} - {(True, True)}
    return [
        change
        for change in changes
        if shown(change.path) in paths
        or (is_leaf(change.before), is_leaf(change.after)) in opposite
    ]


def _summary(file: FileDiff) -> FileChange:
    hunks = _hunks(file)
    old_path = file.renamed_from and shown(file.renamed_from)
    added, removed = hunks.count(b"\n+"), hunks.count(b"\n-")
    return FileChange(shown(file.path), _status(file), added, removed, old_path)


def _status(file: FileDiff) -> Literal["added", "modified", "deleted", "renamed"]:
    if file.renamed_from:
        return "renamed"
    if file.before and file.after:
        return "modified"
    return "added" if file.after else "deleted"


def _hunks(file: FileDiff) -> bytes:
    """The file's patch without git's headers. It is empty for a binary file."""
    sections = re.split(rb"(?m)^diff --git ", file.patch)
    return b"".join(s[start + 1 :] for s in sections if (start := s.find(b"\n@@ ")) >= 0)


def _header(file: FileDiff) -> str:
    old = f"a/{shown(file.renamed_from or file.path)}" if file.before else "/dev/null"
    new = f"b/{shown(file.path)}" if file.after else "/dev/null"
    header = f"--- {old}\n+++ {new}\n"
    if file.before and file.after and _kind(file.before) != _kind(file.after):
        header += f"Was {_kind(file.before)}, is {_kind(file.after)}\n"
    return header


def _kind(entry: Entry) -> str:
    return "a link" if entry.kind == "link" else f"a file of mode {entry.mode:o}"


def _body(file: FileDiff) -> str:
    hunks = _hunks(file)
    sizes = [entry.size if entry else 0 for entry in (file.before, file.after)]
    if b"\nGIT binary patch\n" in file.patch or b"\0" in hunks:
        return "Binary files differ ({:,} and {:,} bytes)\n".format(*sizes)
    if len(hunks) > _MAX_SHOWN_BYTES:
        return "Large files differ ({:,} and {:,} bytes)\n".format(*sizes)
    return hunks.decode(errors="backslashreplace")

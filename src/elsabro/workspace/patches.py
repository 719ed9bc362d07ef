"""Unified diffs between two trees. Git compares the lines: difflib takes minutes on a long file."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from elsabro.model.checkpoints import Patch
from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import has_git, run_git
from elsabro.workspace.merge import is_binary
from elsabro.workspace.trees import CHUNK, Entry, Trees, is_leaf, shown

_MAX_BYTES = CHUNK
_DIFF = ("-c", f"core.attributesFile={os.devnull}", "diff", "--no-index", "--no-prefix", "--text")


def patches(
    trees: Trees, before: TreeId, after: TreeId, paths: Sequence[str] | None = None
) -> list[Patch]:
    heads: list[tuple[str, str]] = []
    with tempfile.TemporaryDirectory(prefix="elsabro-diff-") as name:
        sides = [Path(name, side) for side in "ab"]
        for side in sides:
            side.mkdir()
        for change in trees.diff(before, after):
            path = shown(change.path)
            if change.is_file and (paths is None or path in paths):
                old, new = (e if is_leaf(e) else None for e in (change.before, change.after))
                remark = _lay_out(trees, (old, new), [side / str(len(heads)) for side in sides])
                heads.append((path, _head(path, old, new) + remark))
        if heads and not has_git():
            return [Patch(path, f"{head}Comparing lines takes git\n") for path, head in heads]
        hunks = _hunks(Path(name)) if heads else {}
    return [Patch(path, head + hunks.get(number, "")) for number, (path, head) in enumerate(heads)]


def _head(path: str, old: Entry | None, new: Entry | None) -> str:
    head = f"--- {f'a/{path}' if old else '/dev/null'}\n+++ {f'b/{path}' if new else '/dev/null'}\n"
    if old and new and _what(old) != _what(new):
        head += f"Was {_what(old)}, is {_what(new)}\n"
    return head


def _what(entry: Entry) -> str:
    return "a link" if entry.kind == "link" else f"a file of mode {entry.mode:o}"


def _lay_out(trees: Trees, entries: tuple[Entry | None, Entry | None], files: list[Path]) -> str:
    """Write two texts for git to compare, or return why their lines are not shown."""
    old, new = entries
    if old and new and old.id == new.id:
        return ""
    sizes = [entry.size if entry else 0 for entry in entries]
    if max(sizes) > _MAX_BYTES:
        return "Large files differ ({:,} and {:,} bytes)\n".format(*sizes)
    texts = [trees.read(entry) if entry else b"" for entry in entries]
    if any(map(is_binary, texts)):
        return "Binary files differ ({:,} and {:,} bytes)\n".format(*sizes)
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text)
    return ""


def _hunks(folder: Path) -> dict[int, str]:
    """By the number that is the name of both files."""
    output = run_git(folder, *_DIFF, "a", "b", highest_exit=1).decode(errors="backslashreplace")
    _, *parts = re.split(r"(?m)^diff --git a/(\d+) .*\n(?:[^@].*\n)*", output)
    return dict(zip(map(int, parts[::2]), parts[1::2], strict=True))

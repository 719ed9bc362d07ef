"""One text file merged three-way, line by line, by `git merge-file`."""

import re
import tempfile
from pathlib import Path
from typing import Literal, NamedTuple

from elsabro.workspace.git.command import run_git

Side = Literal["ours", "theirs"]

_MOST_CLASHES = 127
"""`git merge-file` exits with the number of clashes, up to this, and with more if it fails."""


class Hunk(NamedTuple):
    """Lines that both sides changed."""

    line: int
    """Where it starts, from 1, in the file as merged in favour of `ours`."""
    ours: bytes
    base: bytes
    theirs: bytes


def merge_text(base: bytes, ours: bytes, theirs: bytes, favour: Side) -> tuple[bytes, list[Hunk]]:
    """The merged text, with `favour` taken where hunks clash, and those hunks."""
    # Longer than anything like it in the texts, which may well be about conflict markers.
    size = max(_longest_marker(text) for text in (base, ours, theirs)) + 7
    with tempfile.TemporaryDirectory(prefix="elsabro-merge-") as name:
        folder = Path(name)
        sides = {"ours": ours, "base": base, "theirs": theirs}
        for side, text in sides.items():
            (folder / side).write_bytes(text)

        def merge(*options: str) -> bytes:
            # Without --diff3 git joins clashes that lie close, with what is between them.
            words = ("merge-file", "--stdout", "--diff3", *options, *sides)
            return run_git(folder, *words, highest_exit=_MOST_CLASHES)

        marked = merge(f"--marker-size={size}")
        hunks = _hunks(marked, size)
        return (merge(f"--{favour}") if hunks else marked), hunks


def _longest_marker(text: bytes) -> int:
    return max(map(len, re.findall(rb"(?m)^[<|=>]+", text)), default=0)


def _hunks(marked: bytes, size: int) -> list[Hunk]:
    parts = re.split(rb"(?m)^[<|=>]{%d}.*\n" % size, marked)
    hunks, line = [], 1
    for start in range(0, len(parts) - 1, 4):
        before, ours, base, theirs = parts[start : start + 4]
        line += before.count(b"\n")
        hunks.append(Hunk(line, ours, base, theirs))
        line += ours.count(b"\n")
    return hunks


def has_markers(text: bytes) -> bool:
    return re.search(rb"(?m)^(<{7}|>{7})( |\r?$)", text) is not None

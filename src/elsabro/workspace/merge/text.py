"""One text file merged three-way, line by line, by `git merge-file`."""

import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from io import BytesIO
from itertools import takewhile
from pathlib import Path
from typing import Literal

from elsabro.workspace.git.command import run_git
from elsabro.workspace.merge.conflict import Hunk, Side

Strategy = Literal["text", "changelog", "union"]
"""Which conflicts are resolved by keeping both sides: none, those that only add lines, or all."""

_MAX_CONFLICTS = 127
"""`git merge-file` exits with the number of conflicts, up to this, and with more if it fails."""


def merge_text(
    base: bytes, ours: bytes, theirs: bytes, favour: Side, strategy: Strategy = "text"
) -> tuple[bytes, list[Hunk]]:
    """The merged text, in which `favour` won each conflict, and those conflicts."""
    # The final newline is merged apart from the lines. Otherwise, adding to a file that lacks one
    # would count as changing its last line.
    texts = (base, ours, theirs)
    newline = _newline(ours if b"\n" in ours else theirs)
    open_base, open_ours, open_theirs = open_ends = [t[-1:] not in (b"", b"\n") for t in texts]
    ended = [text + newline * is_open for text, is_open in zip(texts, open_ends, strict=True)]
    merged, hunks, last_winner = _merge_lines(ended[0], ended[1], ended[2], favour, strategy)
    theirs_ends = last_winner == "theirs" if last_winner else open_ours == open_base
    if open_theirs if theirs_ends else open_ours:
        merged = merged.removesuffix(newline if merged.endswith(newline) else b"\n")
    return merged, hunks


def has_markers(text: bytes) -> bool:
    return re.search(rb"(?m)^(<{7}|>{7})( |\r?$)", text) is not None


def is_binary(data: bytes) -> bool:
    return b"\0" in data


def _merge_lines(
    base: bytes, ours: bytes, theirs: bytes, favour: Side, strategy: Strategy
) -> tuple[bytes, list[Hunk], Side | None]:
    """The text, the conflicts, and the side that won if the text ends in a conflict."""
    # Longer than anything like it in the texts, which may well be about conflict markers.
    size = max(_longest_marker(text) for text in (base, ours, theirs)) + 7
    # Without --diff3 git joins conflicts that lie close, with what is between them.
    marked = _merge_file(base, ours, theirs, "--diff3", f"--marker-size={size}")
    *parts, tail = re.split(rb"(?m)^[<|=>]{%d}.*\n" % size, marked)
    merged, in_our_favour, hunks, line = [], [], [], 1
    for start in range(0, len(parts), 4):
        agreed, our, old, their = parts[start : start + 4]
        line += agreed.count(b"\n")
        in_our_favour += [agreed, our]
        if strategy == "union" or (strategy == "changelog" and not old):
            our = _join_entries(our, their)
            merged += [agreed, our]
        else:
            hunks.append(Hunk(line, our, old, their))
            merged += [agreed, _resolve(hunks[-1], favour)]
        line += our.count(b"\n")
    # Lines that an earlier merge kept from both sides may now line up with the base differently,
    # so whether `theirs` is merged already can only be told from the whole file.
    may_repeat = favour == "both" or (strategy != "text" and not hunks)
    deletes_nothing = may_repeat and _holds(b"".join([*in_our_favour, tail]), _lines(ours))
    if deletes_nothing and _holds(ours, _not_deleted_by_us(base, ours, theirs)):
        return ours, hunks, "ours"
    if strategy == "union" and parts:
        return _merge_file(base, ours, theirs, "--union"), [], None
    ends_in_conflict = hunks and not tail and favour != "both"
    return b"".join([*merged, tail]), hunks, favour if ends_in_conflict else None


def _merge_file(base: bytes, ours: bytes, theirs: bytes, *options: str) -> bytes:
    sides = {"ours": ours, "base": base, "theirs": theirs}
    with tempfile.TemporaryDirectory(prefix="elsabro-merge-") as name:
        for side, text in sides.items():
            Path(name, side).write_bytes(text)
        words = ("merge-file", "--stdout", *options, *sides)
        return run_git(Path(name), *words, highest_exit=_MAX_CONFLICTS)


def _resolve(hunk: Hunk, favour: Side) -> bytes:
    if favour == "both" and not _holds(hunk.ours, _lines(hunk.theirs)):
        return hunk.ours + hunk.theirs
    return hunk.theirs if favour == "theirs" else hunk.ours


def _join_entries(ours: bytes, theirs: bytes) -> bytes:
    """Our changelog entries and then theirs. A heading that both begin with is written once."""
    our, their = _lines(ours), _lines(theirs)
    if _holds(ours, their):
        return ours
    if _holds(theirs, our):
        return theirs
    shared = [a for a, _ in takewhile(lambda p: p[0] == p[1], zip(our, their, strict=False))]
    if not b"".join(shared).strip():
        return ours + theirs
    if our[-1].isspace() and our[-1] == their[-1] and len(our) > len(shared):
        our.pop()  # the blank line that ends the section
    return b"".join(our + their[len(shared) :])


def _not_deleted_by_us(base: bytes, ours: bytes, theirs: bytes) -> list[bytes]:
    """The lines of `theirs`, without those that came from the base and that `ours` has dropped."""
    old, our, their = (Counter(_lines(text)) for text in (base, ours, theirs))
    return [line for line in _lines(theirs) if our[line] or their[line] > old[line]]


def _holds(text: bytes, lines: Iterable[bytes]) -> bool:
    """Whether `text` has all of `lines` in their order, with or without others between them."""
    rest = iter(_lines(text))
    return all(line in rest for line in lines)


def _lines(text: bytes) -> list[bytes]:
    """Unlike `splitlines`, and like git, this does not end a line at a lone carriage return."""
    return BytesIO(text).readlines()


def _newline(text: bytes) -> bytes:
    return b"\r\n" if text.rpartition(b"\n")[0].endswith(b"\r") else b"\n"


def _longest_marker(text: bytes) -> int:
    return max(map(len, re.findall(rb"(?m)^[<|=>]+", text)), default=0)

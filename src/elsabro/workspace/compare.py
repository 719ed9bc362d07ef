"""Changed files, compared by git in a scratch repository that holds nothing else."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from elsabro.workspace.git.command import run_git
from elsabro.workspace.trees import Change, Entry, Trees, is_leaf

_IMPORT_SETTINGS = (
    "core.compression=0",
    "fastimport.unpackLimit=0",
    # A tree's names are taken as they are, whatever this machine's file system makes of them.
    "core.ignoreCase=false",
    "core.protectHFS=false",
    "core.protectNTFS=false",
)
_DIFF = ("diff-tree", "-r", "-z", "--raw", "--find-renames", "--no-rename-empty")
_RAW_RECORD = re.compile(rb":[^\0]* (?:R\d+\0([^\0]+)|(\w))\0([^\0]+)\0")


class FileDiff(NamedTuple):
    """How one file or link differs."""

    path: str
    renamed_from: str | None
    before: Entry | None
    after: Entry | None
    patch: bytes = b""
    """In git's format. It is empty if only permissions differ that git does not record."""


def compare(trees: Trees, changes: Sequence[Change]) -> list[FileDiff]:
    """The files among `changes`, sorted, each with its patch. A renamed file is one item."""
    files = {file.path: file for file in file_diffs(changes)}
    if not files:
        return []
    with _repository(trees, list(files.values())) as folder:
        output = run_git(folder, *_DIFF, "--patch", "--binary", "before", "after")
    records, _, patch = output.partition(b"\0\0")
    sections = iter(re.split(rb"(?m)^(?=diff --git )", patch)[1:])
    for old, status, new in _RAW_RECORD.findall(records + b"\0"):
        # Git writes a change between file and link as a deletion and an addition.
        file = files[os.fsdecode(new)]
        file = file._replace(patch=next(sections) + (next(sections) if status == b"T" else b""))
        if old:
            source = files.pop(os.fsdecode(old))
            file = file._replace(renamed_from=source.path, before=source.before)
        files[file.path] = file
    return list(files.values())


def find_renames(trees: Trees, changes: Sequence[Change]) -> dict[str, str]:
    """The new path of each file that `changes` rename, by its old path."""
    added = [file for file in file_diffs(changes) if not file.before]
    deleted = [file for file in file_diffs(changes) if not file.after]
    if not (added and deleted):
        return {}
    with _repository(trees, added + deleted) as folder:
        records = _RAW_RECORD.findall(run_git(folder, *_DIFF, "before", "after"))
    return {os.fsdecode(old): os.fsdecode(new) for old, _, new in records if old}


def file_diffs(changes: Sequence[Change]) -> list[FileDiff]:
    """The files among `changes`, as far as they can be compared without git."""
    return [FileDiff(c.path, None, _leaf(c.before), _leaf(c.after)) for c in changes if c.is_file]


def _leaf(entry: Entry | None) -> Entry | None:
    return entry if is_leaf(entry) else None


@contextmanager
def _repository(trees: Trees, files: Sequence[FileDiff]) -> Iterator[Path]:
    """A repository whose branches `before` and `after` hold the two versions of `files`."""
    with tempfile.TemporaryDirectory(prefix="elsabro-diff-") as name:
        folder = Path(name)
        run_git(folder, "init", "--quiet", "--bare", "--template=")
        (folder / "info").mkdir()
        # This file outranks every other source of attributes, such as the user's own.
        (folder / "info/attributes").write_text("* !diff\n")
        before = _commit(trees, b"before", {f.path: f.before for f in files if f.before})
        after = _commit(trees, b"after", {f.path: f.after for f in files if f.after})
        settings = (word for setting in _IMPORT_SETTINGS for word in ("-c", setting))
        with tempfile.TemporaryFile() as stream:
            stream.writelines(chain(before, after))
            run_git(folder, *settings, "fast-import", "--quiet", "--depth=0", stdin=stream)
        yield folder


def _commit(trees: Trees, branch: bytes, files: dict[str, Entry]) -> Iterator[bytes]:
    """One commit in the format of `git fast-import`."""
    yield b"commit refs/heads/%s\ncommitter elsabro <> 0 +0000\ndata 0\n" % branch
    for path, entry in files.items():
        mode = 0o120000 if entry.kind == "link" else 0o755 if entry.mode & 0o100 else 0o644
        quoted = re.sub(rb'["\\\n]', lambda match: b"\\%03o" % ord(match[0]), os.fsencode(path))
        yield b'M %o inline "%s"\ndata %d\n' % (mode, quoted, entry.size)
        yield from trees.pieces(entry)
        yield b"\n"

"""Finding a folder's repository and what it has checked out, mostly without running git."""

import os
import re
from pathlib import Path

from elsabro.model.workspaces import GitPosition
from elsabro.workspace.git.command import Git, has_git
from elsabro.workspace.repository import repository_around
from elsabro.workspace.untrusted import is_inside, remove_ways_out, workspace_around

HEADS = "refs/heads/"

_SOUND_HEAD = re.compile(r"[0-9a-f]+|ref: refs/(?!.*\.\.).+")
"""Anything else might be the way to a file outside the repository."""
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply/applying": "am",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "sequencer": "cherry-pick",
    "BISECT_LOG": "bisect",
}
"""The files by which git remembers an unfinished operation."""


def read_text(path: Path) -> str:
    """The text of one of git's small files without the last newline, or "" if there is none."""
    try:
        return os.fsdecode(path.read_bytes()).removesuffix("\n") if path.is_file() else ""
    except OSError:
        return ""


def repository_at(top: Path) -> Git | None:
    """The repository whose working tree begins exactly at `top`.

    In a workspace, one that leads out of it does not count, and links that do are removed.
    """
    folder = top / ".git"
    if (pointer := read_text(folder)).startswith("gitdir: "):
        folder = (top / pointer.removeprefix("gitdir: ").strip()).resolve()
    if not os.path.lexists(folder / "HEAD"):
        return None
    common = read_text(folder / "commondir")
    git = Git(top, folder, (folder / common).resolve() if common else folder)
    if workspace := workspace_around(top):
        if not all(is_inside(place, workspace) for place in (top, git.folder, git.common)):
            return None
        for place in {git.folder, git.common}:
            remove_ways_out(place, workspace)
        if not _SOUND_HEAD.fullmatch(read_text(git.folder / "HEAD")):
            return None
    return git


def repository_of(folder: Path) -> Git | None:
    """The repository that holds a project folder and does not ignore it."""
    found = repository_around(os.fsencode(folder.resolve()))
    return repository_at(Path(os.fsdecode(found.top))) if found else None


def prefix_of(git: Git, folder: Path) -> str:
    """The path of a folder in its repository with a final slash, or "" for the top."""
    return "".join(f"{part}/" for part in folder.resolve().relative_to(git.top).parts)


def path_in_repository(checkout: Path) -> Path:
    """The name of the repository's top and the way from there, or outside git the folder's name."""
    git = repository_of(checkout)
    if git is None:
        return Path(checkout.resolve().name)
    return Path(git.top.name or "root", prefix_of(git, checkout))


def position(folder: Path) -> GitPosition | None:
    """What the folder's repository has checked out, or None outside a repository."""
    git = repository_of(folder)
    return position_of(git) if git else None


def position_of(git: Git) -> GitPosition:
    operations = (name for file, name in _OPERATIONS.items() if (git.folder / file).exists())
    operation = next(operations, None)
    head, ref = read_text(git.folder / "HEAD"), ""
    if head.startswith("ref: "):
        ref = head.removeprefix("ref: ")
        head = read_text(git.common / ref) or _packed_ref(git, ref)
    if (git.common / "reftable").is_dir() or head.startswith("ref: "):
        return _ask_position(git, operation) if has_git() else GitPosition()
    return GitPosition(head or None, ref.removeprefix(HEADS) or None, operation)


def _packed_ref(git: Git, ref: str) -> str:
    before, found, _ = f"{read_text(git.common / 'packed-refs')}\n".partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""


def _ask_position(git: Git, operation: str | None) -> GitPosition:
    """Ask git, where refs are not plain files. A reftable also holds two operations' markers."""
    ref = git.text("symbolic-ref", "--quiet", "HEAD", highest_exit=1)
    asked = b"HEAD\nCHERRY_PICK_HEAD\nREVERT_HEAD\n"
    answers = git.lines("cat-file", "--batch-check=%(objectname)", stdin=asked)
    head, picked, reverted = (None if " " in answer else answer for answer in answers)
    operation = operation or ("cherry-pick" if picked else "revert" if reverted else None)
    return GitPosition(head, ref.removeprefix(HEADS) or None, operation)

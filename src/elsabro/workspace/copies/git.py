"""Git, deaf to the user's settings, and a `.git` of its own for a folder that we made."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from elsabro.workspace.git.command import commit_all, has_git

_OF_THE_CHECKOUT = ("HEAD", "index", "sharedindex.*", "info/sparse-checkout")
_OF_THE_REPOSITORY = ("packed-refs", "shallow", "info/exclude", "info/attributes")
_OVERRIDES = b"""
[core]
    bare = false
    worktree = ..
    fsmonitor = false
    untrackedCache = false
[gc]
    auto = 0
[maintenance]
    auto = false
"""


def give_git(folder: Path, workspace: Path | None = None, hidden: Iterable[str] = ()) -> None:
    """Make `git status` and `git diff` work in `folder`, and keep `hidden` out of both.

    If `workspace` is the top of a repository, the folder gets that history, HEAD and index. Else
    it gets one commit of the files that it has now.
    """
    checkout = _git_folder(workspace) if workspace else None
    if checkout:
        _borrow(checkout, folder / ".git")
    elif has_git():
        commit_all(folder, "The files at the start")
    else:
        return
    (folder / ".git/info").mkdir(exist_ok=True)
    with (folder / ".git/info/exclude").open("ab") as exclude:
        exclude.writelines(b"\n/%s\n" % os.fsencode(path) for path in hidden)


def _git_folder(workspace: Path) -> Path | None:
    found = workspace / ".git"
    if found.is_file():  # a submodule, or a checkout made by `git worktree`
        found = workspace / os.fsdecode(found.read_bytes().removeprefix(b"gitdir:").strip())
    return found if (found / "HEAD").is_file() else None


def _borrow(checkout: Path, own: Path) -> None:
    """Copy all that git would write to, and read the objects where they are."""
    common = checkout
    if (checkout / "commondir").is_file():
        common = checkout / os.fsdecode((checkout / "commondir").read_bytes().strip())
    for name in ("objects/info", "info", "refs"):
        (own / name).mkdir(parents=True)
    for source, patterns in ((checkout, _OF_THE_CHECKOUT), (common, _OF_THE_REPOSITORY)):
        for path in (path for pattern in patterns for path in source.glob(pattern)):
            shutil.copyfile(path, own / path.relative_to(source))
    for name in ("refs", "reftable"):
        # The user's own git may be packing them right now.
        with suppress(FileNotFoundError, shutil.Error):
            ignore = shutil.ignore_patterns("*.lock")
            shutil.copytree(common / name, own / name, ignore=ignore, dirs_exist_ok=True)
    settings = (common / "config", checkout / "config.worktree")
    config = b"\n".join(path.read_bytes() for path in settings if path.is_file())
    (own / "config").write_bytes(config + _OVERRIDES)
    (own / "objects/info/alternates").write_bytes(bytes((common / "objects").resolve()) + b"\n")

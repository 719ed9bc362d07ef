"""Giving a workspace repositories of its own, and taking them away again."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path

from elsabro.model.workspaces import GitPosition, GitWork
from elsabro.workspace.git.borrowing import borrow, create, stands_at
from elsabro.workspace.git.command import Git, has_git, terminated
from elsabro.workspace.git.discovery import (
    position_of,
    prefix_of,
    read_text,
    repository_at,
    repository_of,
)
from elsabro.workspace.git.index import paths_beneath
from elsabro.workspace.git.notes import Layout, write_note
from elsabro.workspace.git.refs import find_commit
from elsabro.workspace.git.work import restore_work
from elsabro.workspace.trees import Trees

_NESTED_LIST = ".nested-repositories"
"""A file in the workspace's home, where it outlasts a step that deletes the outer `.git`."""

_DEPENDENCIES = (".venv", "node_modules")


def attach(
    trees: Trees,
    home: Path,
    folder: Path,
    source: Path | None,
    start: GitPosition | None,
    work: GitWork | None,
    hidden: Sequence[str],
) -> None:
    """Give `folder` a repository that behaves as `source`'s did at `start`, and lay `work` over it.

    Without a source repository it gets one commit of its files. No file in `folder` is changed.
    The paths in `hidden` stay out of `git status`.
    """
    if not has_git():
        return
    detach(home, folder)
    folder = folder.resolve()
    nested = dict(_nested_repositories(folder, source.resolve(), hidden)) if source else {}
    if nested:
        (home / _NESTED_LIST).write_bytes(terminated(nested, "\0"))

    original = repository_of(source) if source else None
    prefix = prefix_of(original, source) if original and source else ""
    top = Path(os.path.normpath(folder / ("../" * prefix.count("/"))))
    # The paths differ if a repository has been made around the source since the run began.
    if original and top / prefix == folder and home.resolve() in top.parents:
        start = start or position_of(original)
        git = borrow(original, top, prefix, start, [prefix + path for path in hidden])
        as_checked_out = not nested or stands_at(original, start)
    else:
        git = create(folder, (start and start.branch) or "main", hidden)
        prefix, as_checked_out = "", True

    made = [git]
    for path, inner in nested.items():
        done = work.nested.get(path) if work else None
        if done and done.start:
            inner_start = done.start
        elif as_checked_out:
            inner_start = position_of(inner)
        else:
            inner_start = _recorded_position(made, folder / path, inner)
        made.append(borrow(inner, folder / path, "", inner_start, paths_beneath(path, hidden)))
    write_note(git, "layout", Layout(prefix, list(hidden), list(nested)))
    restore_work(trees, folder, work)


def detach(home: Path, folder: Path) -> None:
    """Remove what `attach` made, and all that git checked out around `folder` since."""
    inside = folder.relative_to(home)
    if folder.resolve() != home.resolve() / inside:
        return  # a step has put a link on the way, and what lies beyond it is not ours
    for path in read_text(home / _NESTED_LIST).split("\0")[:-1]:
        _remove_git(folder, path)
    (home / _NESTED_LIST).unlink(missing_ok=True)
    way = [home.joinpath(*inside.parts[: depth + 1]) for depth in range(len(inside.parts))]
    for place in way:
        if (place / ".git/modules").is_dir():
            _remove_submodule_links(place)
    _remove(folder / ".git")
    for outer, inner in pairwise(way):
        for entry in outer.glob("*"):
            if entry != inner:
                _remove(entry)


def _nested_repositories(
    folder: Path, source: Path, hidden: Sequence[str]
) -> Iterator[tuple[str, Git]]:
    """The workspace's folders that are repositories in the source, each before those inside it."""
    skipped, todo = set(hidden), [""]
    while todo:
        prefix = todo.pop()
        with os.scandir(f"{folder}/{prefix}") as entries:
            folders = [entry for entry in entries if entry.is_dir(follow_symlinks=False)]
        for entry in folders:
            path = prefix + entry.name
            if entry.name == ".git" or entry.name in _DEPENDENCIES or path in skipped:
                continue
            is_new = os.access(f"{source}/{path}/.git", os.F_OK) and not os.path.lexists(
                f"{entry.path}/.git"
            )
            if is_new and (git := repository_at(source / path)):
                yield path, git
            # A folder with two links has no folder in it, which saves listing most files.
            if entry.stat().st_nlink != 2 and os.access(entry, os.R_OK | os.X_OK):
                todo.append(f"{path}/")


def _recorded_position(made: list[Git], top: Path, source: Git) -> GitPosition:
    """The commit that the repository around `top` records for it, else where its source stands."""
    outer = next(git for git in reversed(made) if git.top in top.parents)
    name = f"HEAD:{top.relative_to(outer.top)}"
    recorded = outer.text("rev-parse", "--verify", "--quiet", name, highest_exit=1)
    current = position_of(source)
    if recorded and recorded != current.head and find_commit(source, recorded):
        return GitPosition(recorded)
    return current


def _remove_submodule_links(top: Path) -> None:
    """Remove the `.git` files of submodules that steps initialised, which would lead nowhere."""
    for path in re.findall(r'^\s*path\s*=\s*"?(.*?)"?\s*$', read_text(top / ".gitmodules"), re.M):
        if top.resolve() in (top / path).resolve().parents and (top / path / ".git").is_file():
            _remove_submodule_links(top / path)
            _remove_git(top, path)


def _remove_git(folder: Path, path: str) -> None:
    """Remove a nested `.git`, unless a step has put a link on the way, which may lead anywhere."""
    top = folder.resolve() / path
    if top.resolve() == top:
        _remove(top / ".git")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    elif os.path.lexists(path):
        path.unlink()

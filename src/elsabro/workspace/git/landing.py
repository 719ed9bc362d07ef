"""Putting a branch's change on top of another branch, and moving that one forward."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from elsabro.model.errors import Conflict, ElsabroError
from elsabro.workspace.git.command import Git, terminated
from elsabro.workspace.git.committing import make_commit
from elsabro.workspace.git.discovery import HEADS, position_of, prefix_of, repository_at
from elsabro.workspace.git.index import Item, differences, edit_index
from elsabro.workspace.git.refs import (
    branch_tip,
    contains,
    find_commit,
    is_checked_out,
    require_repository,
    swap_ref,
)
from elsabro.workspace.git.scratch import scratch_worktree

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")


def fork_point(checkout: Path, start: str, tip: str, onto: str) -> str:
    """The commit from which a branch's own change is counted.

    It is `start`, unless the branch has since been merged with `onto` or rebased onto it.
    """
    git = require_repository(checkout)
    shared = git.text("merge-base", tip, onto, highest_exit=1)
    if not shared or (has_commit(checkout, tip, start) and contains(git, start, shared)):
        return start
    return shared


def has_commit(checkout: Path, tip: str, commit: str) -> bool:
    """Whether `commit` is in the history of `tip`. It may have been pruned from the repository."""
    git = require_repository(checkout)
    return find_commit(git, commit) is not None and contains(git, tip, commit)


def unseen_changes(
    checkout: Path, start: str, tip: str, onto: str, seen: Collection[str]
) -> tuple[dict[str, Item | None], list[str]]:
    """The changes from `start` to `tip` beyond the project's paths that were `seen`, and those of
    them that conflict with `onto`. They are submodules, large files and files outside the project.
    """
    git = require_repository(checkout)
    prefix = prefix_of(git, checkout)
    known = {prefix + path for path in seen}
    edits = {p: new for p, (_, new) in differences(git, start, tip).items() if p not in known}
    others = differences(git, start, onto) if edits else {}
    return edits, [path for path in edits if path in others and others[path][1] != edits[path]]


def amended(
    checkout: Path,
    commit: str,
    parents: list[str],
    message: str,
    *,
    edits: dict[str, Item | None] | None = None,
    patch: bytes = b"",
) -> str:
    """A commit with the files of `commit`, less or more what `edits` and `patch` say.

    If its only parent has those files, it is that parent.
    """
    git = require_repository(checkout)
    with scratch_worktree(git, commit) as scratch:
        edit_index(scratch, edits or {})
        if patch:
            scratch.run("apply", "--cached", "--whitespace=nowarn", stdin=patch)
        tree = scratch.text("write-tree", "--missing-ok")
    if len(parents) == 1 and tree == git.text("rev-parse", f"{parents[0]}^{{tree}}"):
        return parents[0]
    return make_commit(git, tree, parents, message)


def has_commit_hooks(checkout: Path) -> bool:
    git = require_repository(checkout)
    words = ("config", "--null", "--show-scope", "--get-all", "core.hooksPath")
    if set(git.records(*words, highest_exit=1)[::2]) - {"command"}:
        return True
    return any(os.access(git.common / "hooks" / name, os.X_OK) for name in _COMMIT_HOOKS)


def signed(checkout: Path, base: str, commits: list[str]) -> list[str]:
    """A line of commits on `base`, made anew with signatures if the user signs commits."""
    git = require_repository(checkout)
    if git.text("config", "--type=bool", "commit.gpgSign", highest_exit=1) != "true":
        return commits
    made = [base]
    for commit in commits:
        message = git.run("cat-file", "commit", commit).partition(b"\n\n")[2].decode()
        made.append(make_commit(git, f"{commit}^{{tree}}", made[-1:], message, sign=True))
    return made[1:]


def check_movable(checkout: Path, name: str) -> Git | None:
    """Return the worktree that has a branch checked out, or raise if git is busy with it."""
    top, found = "", None
    for line in require_repository(checkout).lines("worktree", "list", "--porcelain"):
        if line.startswith("worktree "):
            top = line.removeprefix("worktree ")
        elif line == f"branch {HEADS}{name}":
            found = repository_at(Path(top))
    if position_of(found).operation if found else is_checked_out(checkout, name):
        message = f"{name} is in the middle of a merge, a rebase or the like."
        raise Conflict("CHECKOUT_IN_THE_WAY", message, "Finish or abort that, and land again.")
    return found


def fast_forward(checkout: Path, name: str, new: str, old: str, *, resuming: bool) -> bool:
    """Move a branch forward, with the files of its worktree. False if it is not at `old`.

    Uncommitted edits stay, and if one is in the way nothing is written. An earlier attempt that
    was killed may have written some files, so when `resuming`, those are not in the way.
    """
    git = check_movable(checkout, name)
    if git is None:
        return swap_ref(require_repository(checkout), HEADS + name, new, old)
    if branch_tip(checkout, name) != old:
        return False
    if resuming:
        edit_index(git, _written_already(git, old, new))
    options = ("--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
    settings = ("-c", "submodule.recurse=false", "-c", f"branch.{name}.mergeOptions=")
    git = git.with_env({"GIT_REFLOG_ACTION": "elsabro land"})
    try:
        git.run(*settings, "merge", "--quiet", *options, new)
    except ElsabroError as error:
        if branch_tip(checkout, name) != old:
            return False
        said = error.message.partition(" failed: ")[2].removeprefix("error: ")
        raise Conflict(
            "CHECKOUT_IN_THE_WAY",
            f"{name} stays where it is, since git cannot update {git.top}:\n{said}",
            "Commit or stash what is in the way, and land again.",
        ) from None
    return True


def _written_already(git: Git, old: str, new: str) -> dict[str, Item | None]:
    """The files that `new` changes, that have nothing staged, and that are as `new` has them."""
    staged = set(git.records("diff-index", "--cached", "--name-only", "-z", old, "--"))
    wanted = {p: item for p, (_, item) in differences(git, old, new).items() if p not in staged}
    files = [p for p in wanted if "\n" not in p and (git.top / p).is_file()]
    found = zip(files, _ids_of(git, files), strict=True)
    return {path: item for path, id in found if (item := wanted[path]) and item.id == id}


def _ids_of(git: Git, paths: Iterable[str]) -> list[str]:
    return git.lines("hash-object", "--stdin-paths", stdin=terminated(f"./{p}" for p in paths))

"""Making a commit of a run's changes, without touching the checkout, its index or any ref."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from elsabro.model.errors import ElsabroError
from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import FALLBACK_IDENTITY, Git, terminated
from elsabro.workspace.git.discovery import prefix_of
from elsabro.workspace.git.index import (
    GITLINK,
    Item,
    differences,
    edit_index,
    folders_above,
    index_items,
)
from elsabro.workspace.git.refs import require_repository
from elsabro.workspace.git.scratch import scratch_worktree
from elsabro.workspace.trees import Entry, Trees, is_leaf, shown

_SYMLINK = "120000"


def commit_work(
    trees: Trees,
    checkout: Path,
    *,
    base: str,
    origin: TreeId,
    files: TreeId,
    parents: Sequence[str],
    message: str,
    unseen: Collection[str] = (),
) -> tuple[str | None, list[str]]:
    """Commit `base` with the changes from `origin` to `files`, and move no ref.

    Returns the commit, and the changed paths that it cannot hold because they lie in a nested
    repository. If a single parent already has that tree, the commit is that parent; if there is
    no parent and no change, it is None. The `unseen` paths, which fit in no tree, are as the last
    parent has them.
    """
    git = require_repository(checkout)
    prefix = prefix_of(git, checkout)
    parents = _independent(git, parents)
    changes = {prefix + c.path: c for c in trees.diff(origin, files) if c.is_file}
    with scratch_worktree(git, base) as scratch:
        if parents:
            edit_index(scratch, _beyond_the_files(git, base, parents[-1], prefix, set(unseen)))
        items = index_items(scratch)
        foreign = _in_nested_repositories(git, items, list(changes))
        own = {path: change for path, change in changes.items() if path not in foreign}
        edited = {p: c.before for p, c in own.items() if is_leaf(c.before) and is_leaf(c.after)}
        before = _staged(trees, git, base, edited)
        after = _stage(trees, scratch, {path: change.after for path, change in own.items()})
        edit_index(
            scratch,
            {
                path: _rebased(scratch, items.get(path), old, after[path])
                for path, old in before.items()
                if old != items.get(path)
            },
        )
        tree = scratch.text("write-tree", "--missing-ok")
    left_out = sorted(shown(path.removeprefix(prefix)) for path in foreign)
    if len(parents) <= 1 and tree == git.text("rev-parse", f"{(parents or [base])[0]}^{{tree}}"):
        return (parents[0] if parents else None), left_out
    return make_commit(git, tree, parents, message), left_out


def _independent(git: Git, commits: Sequence[str]) -> list[str]:
    """The commits that are in no other's history, in their order."""
    unique = list(dict.fromkeys(commits))
    if len(unique) < 2:
        return unique
    heads = git.lines("merge-base", "--independent", *unique)
    return [commit for commit in unique if commit in heads]


def _beyond_the_files(
    git: Git, base: str, parent: str, prefix: str, unseen: set[str]
) -> dict[str, Item | None]:
    """What a parent changed that no tree of the project shows: gitlinks, `unseen` paths, and paths outside it."""
    fork = git.text("merge-base", base, parent, highest_exit=1)
    if not fork:
        return {}  # the parent comes from a worker, whose history is made up
    return {
        path: new
        for path, (old, new) in differences(git, fork, parent).items()
        if not path.startswith(prefix)
        or path.removeprefix(prefix) in unseen
        or any(item and item.mode == GITLINK for item in (old, new))
    }


def _in_nested_repositories(git: Git, items: dict[str, Item], paths: list[str]) -> set[str]:
    """Those of `paths` that lie in a submodule, or in an untracked repository of the checkout."""
    nested = {
        folder
        for folder in {folder for path in paths for folder in folders_above(path)}
        if (folder in items and items[folder].mode == GITLINK)
        or (
            os.path.lexists(git.top / folder / ".git")
            and not any(path.startswith(f"{folder}/") for path in items)
        )
    }
    return {path for path in paths if not nested.isdisjoint(folders_above(path))}


def _staged(
    trees: Trees, git: Git, base: str, entries: Mapping[str, Entry | None]
) -> dict[str, Item]:
    """What `git add` would make of these files on top of the commit `base`."""
    if not entries:
        return {}
    with scratch_worktree(git, base) as scratch:
        return _stage(trees, scratch, entries)


def _stage(trees: Trees, scratch: Git, entries: Mapping[str, Entry | None]) -> dict[str, Item]:
    """Add the files and links to the index and remove the other paths. Returns what was added."""
    leaves = {path: entry for path, entry in entries.items() if entry and is_leaf(entry)}
    edit_index(scratch, dict.fromkeys(entries.keys() - leaves.keys()))
    for path, entry in leaves.items():
        place = scratch.top / path
        place.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind == "link":
            place.symlink_to(os.fsdecode(trees.read(entry)))
        else:
            with place.open("xb") as file:
                file.writelines(trees.pieces(entry))
            place.chmod(entry.mode | 0o400)
    scratch.run(
        "update-index", "--add", "--replace", "-z", "--stdin", stdin=terminated(leaves, "\0")
    )
    return {path: item for path, item in index_items(scratch).items() if path in leaves}


def _rebased(scratch: Git, base: Item | None, old: Item, new: Item) -> Item | None:
    """The run's edit of a file without the uncommitted edit that the file began with.

    Where the two cannot be told apart, it is the file as the run left it.
    """
    if old == new:
        return base
    if base is None or {base.mode, old.mode, new.mode} & {_SYMLINK, GITLINK}:
        return new
    mode = base.mode if old.mode == new.mode else new.mode
    if old.id == new.id:
        return Item(mode, base.id)
    sides = [scratch.top.with_name(name) for name in ("base", "old", "new")]
    for side, item in zip(sides, (base, old, new), strict=True):
        with side.open("wb") as file:
            scratch.run("cat-file", "blob", item.id, stdout=file)
    try:
        scratch.run("merge-file", "--quiet", *map(str, sides))
    except ElsabroError:  # a conflict, or a binary file
        return Item(mode, new.id)
    return Item(mode, scratch.text("hash-object", "-w", "--no-filters", str(sides[0])))


def make_commit(
    git: Git, tree: str, parents: Sequence[str], message: str, *, sign: bool = False
) -> str:
    """Write a commit with the user's identity. It runs no hook."""
    for role in ("GIT_AUTHOR", "GIT_COMMITTER"):
        if not git.run("var", f"{role}_IDENT", highest_exit=128):
            git = git.with_env({k: v for k, v in FALLBACK_IDENTITY.items() if k.startswith(role)})
    text = message.replace("\0", "").strip().encode(errors="backslashreplace") + b"\n"
    options = [word for parent in parents for word in ("-p", parent)]
    words = ("commit-tree", "--gpg-sign" if sign else "--no-gpg-sign", *options, tree)
    return git.text("-c", "i18n.commitEncoding=UTF-8", *words, stdin=text)

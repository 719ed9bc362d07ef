"""Turning a commit into a tree in the store, with its files as git would check them out."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec import structs

from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import Git, terminated
from elsabro.workspace.git.discovery import prefix_of, repository_at
from elsabro.workspace.git.index import GITLINK, Item, commit_items, folders_above
from elsabro.workspace.git.refs import find_commit, require_repository
from elsabro.workspace.git.scratch import scratch_worktree
from elsabro.workspace.git.storing import empty_snapshot, store_files, store_snapshot
from elsabro.workspace.trees import Entry, Trees


@dataclass(frozen=True)
class _Part:
    """What one repository gives to a project: the project's own, or a submodule."""

    git: Git
    commit: str
    prefix: str
    """The project's place in the repository."""
    place: str
    """The repository's place in the project. At most one of the two is not empty."""
    items: dict[str, Item]
    """By path in the project. A submodule is listed only if it has no part of its own."""
    attributes: list[tuple[str, Item]]

    def inner(self, path: str) -> str:
        """The path in the repository for a path in the project."""
        return self.prefix + path.removeprefix(self.place)


def tree_of_commit(
    trees: Trees,
    checkout: Path,
    commit: str,
    like: TreeId,
    known: tuple[str, TreeId] | None,
    max_file_bytes: int,
) -> TreeId:
    """The project's files at a commit, with the ignore rules of the snapshot `like`.

    If an earlier commit and its tree are `known`, only the files that differ are read.
    """
    git, model = require_repository(checkout), trees.snapshot(like)
    prefix = prefix_of(git, checkout)
    empty = empty_snapshot(trees, model.root.mode)
    tree, old_parts = empty, {}
    if known and find_commit(git, known[0]):
        tree, old_parts = known[1], {part.place: part for part in _parts(git, known[0], prefix, "")}
    find = trees.finder(tree)
    left_out = {os.fsdecode(path) for path, _ in trees.snapshot(tree).excluded}

    present: set[str] = set()
    edits: dict[str, Entry | None] = {}
    too_large = []
    for part in _parts(git, commit, prefix, ""):
        old = old_parts.get(part.place)
        same = old.items if old and old.attributes == part.attributes else {}
        if part.place and not trees.listing(find(part.place.removesuffix("/"))):
            same = {}  # the submodule was not initialised when the known tree was made
        wanted = []
        for path, item in part.items.items():
            if item.mode == GITLINK:
                edits[path] = structs.replace(trees.snapshot(empty).root, mode=0o755)
            elif same.get(path) != item or path in left_out:
                wanted.append(path)
        entries = _check_out(trees, part, wanted, max_file_bytes)
        edits |= entries
        too_large += [path for path in wanted if path not in entries]
        present.update(part.items)
    present.difference_update(too_large)

    gone = {path for part in old_parts.values() for path in part.items} - present
    snapshot = trees.snapshot(trees.edit(tree, dict.fromkeys(_outermost(gone, present)) | edits))
    reason = f"larger than workspace.maxFileBytes ({max_file_bytes})"
    excluded = sorted((os.fsencode(path), reason) for path in too_large)
    root = structs.replace(snapshot.root, mode=model.root.mode)
    return store_snapshot(trees, structs.replace(model, root=root, excluded=excluded))


def _parts(git: Git, commit: str, prefix: str, place: str) -> Iterator[_Part]:
    everything = commit_items(git, commit)
    items = {}
    for path, item in everything.items():
        if not path.startswith(prefix):
            continue
        in_project = place + path.removeprefix(prefix)
        inner = repository_at(git.top / path) if item.mode == GITLINK else None
        if inner and find_commit(inner, item.id):
            yield from _parts(inner, item.id, "", f"{in_project}/")
        else:
            items[in_project] = item
    attributes = [entry for entry in everything.items() if entry[0].endswith(".gitattributes")]
    yield _Part(git, commit, prefix, place, items, attributes)


def _check_out(trees: Trees, part: _Part, paths: list[str], limit: int) -> dict[str, Entry]:
    """Store those of `paths` that are within the limit once git has converted them."""
    if not paths:
        return {}
    with scratch_worktree(part.git, part.commit) as scratch:
        scratch.run(
            "checkout-index", "-z", "--stdin", stdin=terminated(map(part.inner, paths), "\0")
        )
        files = {path: scratch.top / part.inner(path) for path in paths}
        return store_files(trees, {p: f for p, f in files.items() if f.lstat().st_size <= limit})


def _outermost(gone: set[str], present: set[str]) -> set[str]:
    """What to remove so that the files in `gone` leave no empty folder behind."""
    if not gone:
        return gone
    parents = {path.rpartition("/")[0] for path in present}
    folders = {folder for parent in parents for folder in folders_above(f"{parent}/")}
    return {next((f for f in folders_above(path) if f not in folders), path) for path in gone}

"""Reading and editing an index without touching any file of the working tree."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from elsabro.workspace.git.command import Git, terminated

GITLINK = "160000"
"""The mode of a submodule's entry."""


class Item(NamedTuple):
    """What a commit or an index holds at one path."""

    mode: str
    id: str


def folders_above(path: str) -> Iterable[str]:
    """The folders that lead to a path, outermost first."""
    return (path[:at] for at, letter in enumerate(path) if letter == "/")


def index_items(git: Git) -> dict[str, Item]:
    rows = (record.split("\t", 1) for record in git.records("ls-files", "--stage", "-z"))
    return {path: Item(*fields.split()[:2]) for fields, path in rows}


def commit_items(git: Git, commit: str, prefix: str = "") -> dict[str, Item]:
    """The files and submodules of a commit beneath `prefix`, by their whole path."""
    records = git.records("ls-tree", "-r", "-z", commit, "--", f":(literal){prefix}")
    rows = (record.split("\t", 1) for record in records)
    return {path: Item(*fields.split()[::2]) for fields, path in rows}


def empty_tree(git: Git) -> str:
    return git.text("hash-object", "-t", "tree", "--stdin")


def differences(git: Git, old: str, new: str) -> dict[str, tuple[Item | None, Item | None]]:
    """Both sides of each path that differs between two commits."""
    fields = git.records("diff-tree", "-r", "-z", "--ignore-submodules=none", old, new, "--")
    found = {}
    for summary, path in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, status = summary.removeprefix(":").split()
        before = None if status == "A" else Item(old_mode, old_id)
        found[path] = before, None if status == "D" else Item(new_mode, new_id)
    return found


def edit_index(git: Git, edits: Mapping[str, Item | None]) -> None:
    """Set or remove entries, all or none of them."""
    if not edits:
        return
    null_id = "0" * len(empty_tree(git))
    removals = [f"0 {null_id}\t{path}" for path, item in edits.items() if item is None]
    additions = [f"{item.mode} {item.id}\t{path}" for path, item in edits.items() if item]
    git.run("update-index", "-z", "--index-info", stdin=terminated(removals + additions, "\0"))


def skipped_paths(git: Git) -> set[str]:
    """The paths whose files git does not look at, as in a sparse checkout."""
    return {record[2:] for record in git.records("ls-files", "-t", "-z") if record[0] == "S"}


def skip_paths(git: Git, paths: Iterable[str]) -> None:
    if listed := terminated(paths, "\0"):
        git.run("update-index", "-z", "--skip-worktree", "--stdin", stdin=listed)


def paths_beneath(folder: str, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that lie in a folder, relative to it."""
    return [path.removeprefix(f"{folder}/") for path in paths if path.startswith(f"{folder}/")]

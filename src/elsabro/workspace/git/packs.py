"""Carrying git objects from a workspace's repository to the store, and from there to another.

`GitWork.pack` has a folder for each repository. It holds `pack-HASH.pack` for each time that new
objects were found, and the contents of new Git LFS files under their ids.
"""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from elsabro.model.ids import TreeId
from elsabro.model.workspaces import GitWork
from elsabro.workspace.git.command import Git, has_git, terminated
from elsabro.workspace.git.discovery import repository_at, repository_of
from elsabro.workspace.git.screening import SecretFinder, holds_secret
from elsabro.workspace.git.storing import empty_snapshot, store_files
from elsabro.workspace.objects import id_of
from elsabro.workspace.trees import Entry, Trees


def tips_of(work: GitWork) -> set[str]:
    """The objects from which all the work in one repository can be reached."""
    return {*work.refs.values(), *filter(None, [work.position.head])}


def save_objects(
    trees: Trees,
    pack: TreeId | None,
    path: str,
    git: Git,
    *,
    tips: Iterable[str],
    known: Iterable[str],
    source: str | None,
    find: SecretFinder | None,
) -> TreeId | None:
    """Add to `pack` what `tips` reach and `known` do not, for the repository at `path`."""
    revisions = terminated([*tips, *(f"^{tip}" for tip in known)])
    with tempfile.TemporaryDirectory(dir=git.folder) as scratch, tempfile.TemporaryFile() as listed:
        words = ("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin")
        git.run("--no-replace-objects", *words, stdin=revisions, stdout=listed)
        if not os.fstat(listed.fileno()).st_size:
            return pack
        git.run("pack-objects", "--quiet", "--delta-base-offset", f"{scratch}/pack", stdin=listed)
        stored = trees.listing(trees.entry(pack, folder_name(path))) if pack else {}
        files = [*Path(scratch).glob("*.pack"), *_new_lfs_files(git, source)]
        new = {
            f"{folder_name(path)}/{file.name}": file
            for file in files
            if os.fsencode(file.name) not in stored and not _is_secret_lfs_file(file, find)
        }
        return trees.edit(pack or empty_snapshot(trees), store_files(trees, new))


def import_objects(trees: Trees, work: GitWork, folder: Path) -> None:
    """Put the work's objects in the folder's repository and in those nested in it."""
    for path in ("", *work.nested):
        if git := repository_in(folder, path):
            load_objects(trees, work.pack, path, git)


def repository_in(folder: Path, path: str) -> Git | None:
    """The repository nested at `path` in a project folder, or for "" the project's own."""
    if not has_git():
        return None
    return repository_at(folder.resolve() / path) if path else repository_of(folder)


def load_objects(trees: Trees, pack: TreeId | None, path: str, git: Git) -> None:
    """Put the objects saved for the repository at `path` in `git`, unless it has them."""
    files = trees.listing(trees.entry(pack, folder_name(path))) if pack else {}
    for name, entry in ((os.fsdecode(name), entry) for name, entry in files.items()):
        if not name.endswith(".pack"):
            _load_lfs_file(trees, entry, _lfs_path(git.common, name))
        elif not (git.common / "objects/pack" / name).with_suffix(".idx").exists():
            with tempfile.TemporaryFile() as file:
                file.writelines(trees.pieces(entry))
                git.run("index-pack", "--stdin", stdin=file)


def folder_name(path: str) -> str:
    return id_of(os.fsencode(path)).hex()


def _lfs_path(common: Path, name: str) -> Path:
    return common / "lfs/objects" / name[:2] / name[2:4] / name


def _new_lfs_files(git: Git, source: str | None) -> list[Path]:
    files = git.common.glob("lfs/objects/*/*/*")
    return [file for file in files if not (source and _lfs_path(Path(source), file.name).exists())]


def _is_secret_lfs_file(path: Path, find: SecretFinder | None) -> bool:
    if find is None or path.suffix == ".pack":
        return False
    with path.open("rb") as file:
        return holds_secret(file, find)


def _load_lfs_file(trees: Trees, entry: Entry, path: Path) -> None:
    if path.exists():
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"draft-{os.urandom(8).hex()}")
    with draft.open("wb") as file:
        file.writelines(trees.pieces(entry))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)

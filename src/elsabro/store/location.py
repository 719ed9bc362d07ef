"""Where a project's store lies when no setting names a folder.

In a git repository it lies beneath `elsabro/` in the folder that all worktrees share, which neither
`git clean` nor `git worktree remove` touches. It is named after the path from there to the
project's root, so a moved or copied repository finds its own. Each store also records the identity
of that root, by which a subfolder or a worktree finds its store after it was renamed.
"""

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from elsabro.store import identity, relocation
from elsabro.store.folder import IN_CHECKOUT, holds_store
from elsabro.store.locks import in_turn, in_use

_ROOT_FILE = "root"


def git_folder(root: Path) -> Path | None:
    """The common folder of the repository that `root` is in. Git need not be installed."""
    for top in (root, *root.parents):
        git = top / ".git"
        try:
            if git.is_file():  # a linked worktree or a submodule
                git = top / _first_line(git).removeprefix("gitdir: ")
            if (git / "commondir").is_file():
                git /= _first_line(git / "commondir")
            if (git / "HEAD").exists():
                return git.resolve()
        except (OSError, ValueError):
            pass
        if os.path.lexists(top / ".git"):
            break
    return None


def _first_line(path: Path) -> str:
    return os.fsdecode(path.read_bytes().partition(b"\n")[0].rstrip(b"\r"))


def default_folder(root: Path) -> Path:
    """Where the project's store belongs. An older one may not have been moved there yet."""
    git, in_checkout = git_folder(root), root / IN_CHECKOUT
    if git is None or (in_checkout.exists() and in_checkout.resolve() != in_checkout):
        return in_checkout  # a symbolic link is the user's choice of a place
    way = os.path.relpath(root, git)
    name = "store" if way == ".." else f"store-{root.name[:40]}-{zlib.crc32(os.fsencode(way)):08x}"
    folder = git / "elsabro" / name
    return folder if os.access(git, os.W_OK) or os.path.exists(folder) else in_checkout


def has_store_in_git(root: Path) -> bool:
    """True if `root` is in a repository and has been used as a project's root."""
    try:
        folder = default_folder(root)
        if folder == root / IN_CHECKOUT or not folder.parent.exists():
            return False
        return folder.exists() or _misplaced_store(root, folder) is not None
    except PermissionError:
        return False


@contextmanager
def locate(root: Path, has_owner: Callable[[Path], bool]) -> Iterator[Path]:
    """Yield the folder to use, having first moved a store that lies elsewhere and is not in use.

    No other process moves it during the block. `has_owner` tells of users that hold no file lock.
    """
    target, in_checkout = default_folder(root), root / IN_CHECKOUT
    if target == in_checkout:
        yield target
        return
    if holds_store(in_checkout):
        target.parent.mkdir(mode=0o700, exist_ok=True)
    with in_turn(target.parent):
        relocation.finish(in_checkout, target)
        source = _misplaced_store(root, target)
        if source:
            with in_turn(source), suppress(OSError):  # on a full disk, it is used where it is
                if not any(in_use(folder) or has_owner(folder) for folder in (source, target)):
                    set_aside(root)
                    relocation.move(source, target)
            relocation.finish(in_checkout, target)
        folder = source if source and holds_store(source) else target
        yield folder
        if folder == target:
            with suppress(
                OSError
            ):  # a reader makes no store, and a full disk is reported elsewhere
                _record_root(root, target)


def set_aside(root: Path) -> None:
    """Keep a project from inheriting the store of another that once had the same path."""
    folder = default_folder(root)
    if folder != root / IN_CHECKOUT and folder.exists():
        folder.rename(folder.with_name(f"{folder.name}-former-{os.urandom(4).hex()}"))


def _misplaced_store(root: Path, target: Path) -> Path | None:
    """The project's store, if it lies in the checkout or under a name that the root once had."""
    if not target.exists() and holds_store(root / IN_CHECKOUT):
        return root / IN_CHECKOUT
    name = identity.of_folder(root)
    if _recorded_root(target) == name:
        return None
    return next((old for old in target.parent.glob("store*") if _recorded_root(old) == name), None)


def _record_root(root: Path, folder: Path) -> None:
    if _recorded_root(folder) != (name := identity.of_folder(root)):
        (folder / _ROOT_FILE).write_text(name)


def _recorded_root(folder: Path) -> str | None:
    try:
        return (folder / _ROOT_FILE).read_text(errors="replace")
    except OSError:
        return None

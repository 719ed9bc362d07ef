"""The files in a workspace that no snapshot holds: ignored ones, very large ones and secrets."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import count
from pathlib import Path

from elsabro.workspace.walk import DRAFT


def last_changes(folder: Path, paths: Iterable[str]) -> dict[str, int]:
    """When each file or folder last changed. Sockets and pipes are nobody's work, and are left out."""
    found = {}
    for path in paths:
        with suppress(FileNotFoundError):
            place = folder / path
            if place.is_symlink() or place.is_file():
                found[path] = place.lstat().st_ctime_ns
            elif place.is_dir():
                found[path] = max(p.lstat().st_ctime_ns for p in (place, *place.rglob("*")))
    return found


def changed(folder: Path, paths: Iterable[str], earlier: Mapping[str, int]) -> list[str]:
    """Those of `paths` that were made or changed after `last_changes` gave `earlier`."""
    return [path for path, at in last_changes(folder, paths).items() if earlier.get(path) != at]


def beside(project: Path, top: Path, original: Path) -> list[str]:
    """The files in `top` that lie outside `project`, and that `original` does not have as they are."""
    found = []
    for place, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name != ".git" and Path(place, name) != project]
        for path in (Path(place, name).relative_to(top) for name in files if name != ".git"):
            with suppress(OSError):
                if filecmp.cmp(top / path, original / path, shallow=False):
                    continue
            found.append(str(path))
    return found


def unused(folder: Path) -> Path:
    """`folder`, or the first name like it that is not taken."""
    names = (folder.with_name(f"{folder.name}-{n}") if n > 1 else folder for n in count(1))
    return next(name for name in names if not name.exists())


def move_all(source: Path, target: Path, paths: Iterable[str]) -> None:
    for path in paths:
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(source / path, target / path)


def hand_over(workspace: Path, folder: Path, path: str, *, replace: bool) -> bool:
    """Move a file out of a workspace. False, with nothing changed, if that would cover another."""
    source, target = workspace / path, folder / path
    draft = target.with_name(os.fsdecode(DRAFT))
    if target.parent.resolve() != target.parent:
        return False
    try:
        if replace or not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, draft)
            _sync(draft)
            draft.replace(target)
            _sync(target.parent)
        elif not filecmp.cmp(source, target, shallow=False):
            return False
        source.unlink()
    except OSError:
        with suppress(OSError):
            draft.unlink()
        return False
    return True


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

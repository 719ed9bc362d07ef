"""Moving a store's folder, so that a kill at any moment leaves exactly one whole store.

Within a file system the move is one rename. Across file systems the store is copied beside its
target and synced; then one rename retires the source, and from that moment the copy is the store.
`finish` takes up a move wherever it stopped. The caller keeps other processes out.
"""

import errno
import os
from contextlib import suppress
from pathlib import Path

from elsabro.store.folder import holds_store, unhide

_UNFINISHED = "moving"
"""A file that travels with the store, and is removed once nothing is left to tidy."""


def move(source: Path, target: Path) -> None:
    """Put the store at `target`, or raise OSError. Call `finish` afterwards in either case."""
    partial = _partial_copy_of(target)
    _remove(partial)
    (source / _UNFINISHED).touch()
    try:
        source.rename(target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        import shutil

        try:
            shutil.copytree(source, partial, symlinks=True)
            _sync(*(path for path in partial.rglob("*") if not path.is_symlink()), partial)
            partial.rename(_copy_of(target))
        finally:
            _remove(partial)
        _sync(target.parent)
        source.rename(_retired(source))
    _sync(target.parent, source.parent)


def finish(source: Path, target: Path) -> None:
    """Complete or take back a move out of the checkout, and tidy the checkout."""
    copy = _copy_of(target)
    if copy.exists():
        if target.exists() or (holds_store(source) and not _retired(source).exists()):
            # The source was never retired, and may have changed since. The copy is renamed first,
            # so that half of it is never taken for the whole.
            _remove(copy.rename(_partial_copy_of(target)))
        else:
            copy.rename(target)
            _sync(target.parent)
    if not (target / _UNFINISHED).exists():
        return
    with suppress(OSError):  # the store is whole, and the next process tries again
        _remove(_retired(source))
        _remove(target / ".git")
        if not source.exists():
            unhide(source)
        planning = source.parent
        # Beneath a repository's top, even an empty `.planning/` marks the project's root.
        if planning.with_name(".git").exists() and planning.is_dir() and not os.listdir(planning):
            planning.rmdir()
        (target / _UNFINISHED).unlink()


def _copy_of(target: Path) -> Path:
    return target.with_name(f"copy-{target.name}")


def _partial_copy_of(target: Path) -> Path:
    return target.with_name(f"partial-{target.name}")


def _retired(source: Path) -> Path:
    return source.with_name(f"{source.name}-moved")


def _remove(folder: Path) -> None:
    if folder.exists():
        import shutil

        shutil.rmtree(folder)


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)

"""A checkout's `.env` files, whose values are redacted and which sandboxes hide."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from elsabro.model.secret_variables import is_env_file
from elsabro.workspace.git.discovery import repository_at
from elsabro.workspace.gitconfig import read_small


def ignored_env_files(ignored: Iterable[bytes]) -> list[str]:
    """Those among the paths that a scan found ignored. A journal cannot hold every name."""
    paths = (path.decode(errors="replace") for path in ignored)
    return [path for path in paths if is_env_file(os.path.basename(path))]


def env_files(checkout: Path, known: Iterable[str]) -> list[Path]:
    """Those at and above the top of the checkout, and the `known` ones, which spare a search."""
    paths = [checkout / name for name in known]
    for folder in _folders_around(checkout):
        with suppress(OSError):
            paths += [folder / name for name in os.listdir(folder) if is_env_file(name)]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]


def _folders_around(checkout: Path) -> list[Path]:
    """The checkout, the folders up to its repository's top, and that one's main worktree."""
    folders = []
    for folder in (checkout, *checkout.parents):
        folders.append(folder)
        if os.path.lexists(folder / ".git"):
            git = repository_at(folder) if os.path.isfile(folder / ".git") else None
            return [*folders, git.common.parent] if git and git.common.name == ".git" else folders
    return [checkout]


def variables_in(file: Path) -> Iterator[tuple[str, str]]:
    """The names and values in a file. Lines that are no assignments are passed over."""
    from dotenv.parser import parse_stream

    text = read_small(os.fsencode(file), follow=True).decode("utf-8-sig", errors="replace")
    for line in parse_stream(io.StringIO(text)):
        if line.key and line.value:
            yield line.key, line.value

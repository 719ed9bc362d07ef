"""Telling a workspace from the user's own folders, and making its `.git` safe for us to use.

Agents can write all of a workspace, and we work there with the user's rights.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

NO_FETCHING = {"GIT_ALLOW_PROTOCOL": ""}
"""Git fetches a missing object unasked, with a program that the repository's settings name."""
SITE_MARKER = "elsabro-site"
"""A file beside a site's `files`, where no agent can remove it."""


def workspace_around(path: Path) -> Path | None:
    """The top of the workspace that a path lies in, going by its name. None if it is in none."""
    parts = path.parts
    for depth, name in enumerate(parts[:-1]):
        if name == "files" and os.path.exists(os.path.join(*parts[:depth], SITE_MARKER)):
            return Path(*parts[: depth + 2])
    return None


def run_confined(folder: Path, argv: Sequence[str], run: Callable[[Sequence[str]], T]) -> T:
    """Have `run` run one of our own commands, in a sandbox if its folder is in a workspace."""
    if workspace := workspace_around(folder):
        from elsabro.processes.sandbox import Policy, confine, defaults, why_unavailable

        if not why_unavailable():
            write = (os.path.realpath(workspace), *defaults.devices())
            return confine(Policy(write, tuple(defaults.hidden())), argv, run)
    return run(argv)


def is_inside(path: os.PathLike[str], workspace: Path) -> bool:
    """True if a path is in the workspace even when its links are followed."""
    return Path(os.path.realpath(path)).is_relative_to(workspace.resolve())


def may_follow(link: Path) -> bool:
    """True if we may copy what a link leads to, which a sandbox would no longer hide in the copy."""
    from elsabro.processes.sandbox import defaults
    from elsabro.processes.sandbox.policy import is_within

    target = os.path.realpath(link)
    return not workspace_around(link) and not any(
        is_within(target, hidden) or is_within(hidden, target) for hidden in defaults.hidden()
    )


def remove_ways_out(git_folder: Path, workspace: Path) -> None:
    """Remove the links that would lead our reads and writes elsewhere, and pipes, which block."""
    todo = [os.fspath(git_folder)]
    while todo:
        with suppress(OSError), os.scandir(folder := todo.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    # Only git reads loose objects, and it runs in a sandbox.
                    if not (len(entry.name) == 2 and folder.endswith("/.git/objects")):
                        todo.append(entry.path)
                elif not (
                    entry.is_file() and (not entry.is_symlink() or is_inside(entry, workspace))
                ):
                    os.unlink(entry)

"""A temporary index and working tree, in which git converts files without touching the user's."""

import os
import shlex
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from elsabro.workspace.git.command import Git

_SETTINGS = {
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "index.sparse": "false",
    "submodule.recurse": "false",
}


@contextmanager
def scratch_worktree(git: Git, commit: str) -> Iterator[Git]:
    """The repository with an index of `commit` and no files, so attributes are the commit's."""
    with tempfile.TemporaryDirectory(prefix="elsabro-git-") as place:
        top = Path(place, "files").resolve()
        top.mkdir()
        env = {"GIT_INDEX_FILE": os.path.join(place, "index")}
        scratch = replace(git, top=top, env=env, settings=_SETTINGS | _project_filters(git))
        scratch.run("read-tree", commit)
        yield scratch


def _project_filters(git: Git) -> dict[str, str]:
    """The filters that name a script by its path in the checkout, changed to run from there."""
    pattern = r"^filter\..*\.(clean|smudge|process)$"
    records = git.records("config", "--null", "--get-regexp", pattern, highest_exit=1)
    commands = dict(record.partition("\n")[::2] for record in records)
    return {
        key: f"cd {shlex.quote(str(git.top)).replace('%', '%%')} && {command}"
        for key, command in commands.items()
        if any(_is_file_in(git.top, word.strip("'\"")) for word in command.split())
    }


def _is_file_in(top: Path, word: str) -> bool:
    return not os.path.isabs(word) and os.path.isfile(top / word)

"""Carrying commits that hold a secret from one repository to another, outside the store.

Their packs lie in a private folder, which has a subfolder for each repository.
"""

import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from elsabro.model.workspaces import GitWork
from elsabro.workspace.git.command import Git, terminated
from elsabro.workspace.git.packs import folder_name, tips_of


def save_withheld(packs: Path, path: str, git: Git, work: GitWork, known: Iterable[str]) -> None:
    """Pack what `work` reaches and `known` do not, for the repository at `path`."""
    revisions = terminated([*tips_of(work), *(f"^{tip}" for tip in known)])
    words = ("rev-list", "--objects", "--ignore-missing", "--missing=allow-any", "--stdin")
    if not (objects := git.run("--no-replace-objects", *words, stdin=revisions)):
        return
    packs.mkdir(0o700, parents=True, exist_ok=True)
    (folder := packs / folder_name(path)).mkdir(exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=folder) as draft:
        git.run("pack-objects", "--quiet", "--stdout", stdin=objects, stdout=draft.file)
        os.fsync(draft.fileno())
        os.link(draft.name, f"{draft.name}.pack")


def load_withheld(packs: Path | None, path: str, git: Git, work: GitWork) -> GitWork:
    """Put the withheld commits in `git`, and return the work with them.

    If their packs are on another machine, the work is returned as it is.
    """
    if not (packs and work.unscreened):
        return work
    for pack in (packs / folder_name(path)).glob("*.pack"):
        with pack.open("rb") as file:
            git.run("index-pack", "--stdin", stdin=file)
    found = git.lines("cat-file", "--batch-check", stdin=terminated(tips_of(work.unscreened)))
    return work if any(line.endswith(" missing") for line in found) else work.unscreened

"""Keeping commits that hold a secret out of the store, and off the branch that a run delivers to.

The files as they are now are recorded and delivered as usual. For the commits, see `withheld`.
"""

import mmap
import os
import tempfile
from collections.abc import Callable, Collection
from typing import IO

from msgspec import structs

from elsabro.model.workspaces import GitPosition, GitWork
from elsabro.workspace.git.command import Git, terminated

SecretFinder = Callable[[mmap.mmap], object]
"""Gives a true value if the bytes hold a secret."""


def without_secrets(
    git: Git, work: GitWork, earlier: GitWork | None, known: Collection[str], find: SecretFinder
) -> GitWork:
    """The work, with each ref whose new objects hold a secret left as it was recorded `earlier`."""
    tips = {*work.refs.values(), *filter(None, [work.position.head])}
    if not _reach_secret(git, tips, known, find):
        return work
    tainted = {tip for tip in tips if _reach_secret(git, [tip], known, find)}
    before = earlier or GitWork(work.start or GitPosition())
    withheld = [name for name, tip in work.refs.items() if tip in tainted]
    refs = {name: tip for name, tip in work.refs.items() if tip not in tainted}
    refs |= {name: before.refs[name] for name in withheld if name in before.refs}
    # Stashes are numbered without gaps.
    stashes = sorted((n for n in refs if n.startswith("refs/stash/")), key=lambda n: (len(n), n))
    refs |= {f"refs/stash/{n}": tip for n, tip in enumerate([refs.pop(name) for name in stashes])}
    position = before.position if work.position.head in tainted else work.position
    return structs.replace(
        work, position=position, refs=refs, withheld=withheld or ["HEAD"], unscreened=work
    )


def holds_secret(file: IO[bytes], find: SecretFinder) -> bool:
    if not os.fstat(file.fileno()).st_size:
        return False
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return bool(find(data))


def _reach_secret(
    git: Git, tips: Collection[str], known: Collection[str], find: SecretFinder
) -> bool:
    revisions = terminated([*tips, *(f"^{tip}" for tip in known)])
    words = (
        "rev-list",
        "--objects",
        "--no-object-names",
        "--ignore-missing",
        "--missing=allow-any",
    )
    with tempfile.TemporaryFile() as listed, tempfile.TemporaryFile() as contents:
        git.run("--no-replace-objects", *words, "--stdin", stdin=revisions, stdout=listed)
        git.run("--no-replace-objects", "cat-file", "--batch=", stdin=listed, stdout=contents)
        return holds_secret(contents, find)

"""Handing the git work of a workspace to the checkout's repository, or to a parent workspace's.

Objects go first, then the index, then refs. Each is one atomic step that finds itself done the
second time, so a delivery that was killed is finished by making it again.
"""

import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from elsabro.model.errors import ElsabroError
from elsabro.model.workspaces import GitPosition, GitWork
from elsabro.workspace.git.command import LOCK_TIMEOUT_SECONDS, Git, terminated
from elsabro.workspace.git.discovery import HEADS, position_of, prefix_of
from elsabro.workspace.git.index import (
    Item,
    differences,
    edit_index,
    empty_tree,
    folders_above,
    skipped_paths,
)
from elsabro.workspace.git.packs import load_objects, repository_in
from elsabro.workspace.git.refs import (
    KEPT,
    contains,
    is_valid_ref,
    list_refs,
    overlapping,
    slug,
    swap_ref,
)
from elsabro.workspace.git.withheld import load_withheld
from elsabro.workspace.git.work import DETACHED
from elsabro.workspace.trees import Trees, shown

_LOCK_POLL_SECONDS = 0.05


def hand_over(
    trees: Trees,
    work: GitWork,
    start: GitPosition | None,
    folder: Path,
    namespace: str,
    *,
    advance: bool,
    delivered: str | None = None,
    withheld: Path | None = None,
) -> list[str]:
    """Put `work` in the folder's repository, and return the refs under which some of it is kept.

    With `advance`, the branch that is checked out moves forward to the run's commits, if it has
    gained no others since `start`. What neither it nor the commit `delivered` holds is kept under
    `refs/elsabro/NAMESPACE/`. A ref of a nested repository is returned as `REF in PATH`.
    Commits that hold a secret come from the folder `withheld`, and no branch moves to them.
    """
    prefix = KEPT + "/".join(p if is_valid_ref(p) else slug(p) for p in namespace.split("/"))
    kept = []
    for path, done in (*work.nested.items(), ("", work)):
        if not (git := repository_in(folder, path)):
            continue
        load_objects(trees, work.pack, path, git)
        began = done.start if path else start
        if advance and began:
            _advance(git, done, began, "" if path else prefix_of(git, folder))
        holders = _holders(git, began) + ([delivered] if delivered and not path else [])
        names = _keep(git, load_withheld(withheld, path, git, done), prefix, holders)
        kept += [shown(f"{name} in {path}" if path else name) for name in names]
    return sorted(kept)


def tip_of_work(work: GitWork, start: GitPosition) -> str | None:
    """Where steps have moved the branch, or the detached HEAD, that the run began on."""
    if start.branch:
        return work.refs.get(HEADS + start.branch)
    return None if work.position.branch else work.position.head


def _advance(git: Git, work: GitWork, start: GitPosition, project: str) -> None:
    """Move the branch that is checked out to the run's commits, if that is a plain step forward."""
    ref, tip = HEADS + start.branch if start.branch else "HEAD", tip_of_work(work, start)
    now = position_of(git)
    if not tip or tip == now.head or now.branch != start.branch or now.operation:
        return
    if not start.head and work.start and work.start.head:
        return  # the work rests on a commit that was made up for a worker
    if start.head and not (now.head and contains(git, now.head, start.head)):
        return
    # An earlier delivery may have brought the branch part of the way.
    if now.head and not contains(git, tip, now.head):
        return
    old = now.head or empty_tree(git)
    changes = {path: item for path, (_, item) in differences(git, old, tip).items()}
    skipped = skipped_paths(git)
    if any(path in skipped or not path.startswith(project) for path in changes):
        return  # no delivery brings those files, so the commits would seem to be reverted
    _update_index(git, old, changes)
    swap_ref(git, ref, tip, now.head)


def _update_index(git: Git, old: str, changes: dict[str, Item | None]) -> None:
    """Make changes to the index, except where it holds a staged change to the commit `old`."""
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return edit_index(git, _unstaged(git, old, changes))
        except ElsabroError as error:
            # An editor's git may hold the lock, or that of a delivery which was killed.
            if "index.lock" not in error.message or time.monotonic() > deadline:
                raise
            time.sleep(_LOCK_POLL_SECONDS)


def _unstaged(git: Git, old: str, changes: dict[str, Item | None]) -> dict[str, Item | None]:
    words = ("diff-index", "--cached", "--name-status", "--ita-invisible-in-index", "-z", old, "--")
    fields = git.records(*words)
    staged = dict(zip(fields[1::2], fields[::2], strict=True))
    staged_files = {path for path, status in staged.items() if status != "D"}
    staged_folders = {folder for path in staged_files for folder in folders_above(path)}
    return {
        path: item
        for path, item in changes.items()
        if path not in staged
        and not (item and (path in staged_folders or staged_files & {*folders_above(path)}))
    }


def _holders(git: Git, start: GitPosition | None) -> list[str]:
    """Names of commits whose history needs no keeping: where the run began, and its branch."""
    if start is None:
        return []
    return [*filter(None, [start.head]), HEADS + start.branch if start.branch else "HEAD"]


def _keep(git: Git, work: GitWork, prefix: str, holders: list[str]) -> list[str]:
    refs, head = dict(work.refs), work.position.head
    if head and not work.position.branch and head not in refs.values():
        refs[DETACHED + head[:12]] = head
    revisions = terminated([*refs.values(), *(f"^{holder}" for holder in holders)])
    unheld = set(git.lines("rev-list", "--ignore-missing", "--stdin", stdin=revisions))
    kept = []
    for name, value in refs.items():
        wanted = name if name.startswith(KEPT) else f"{prefix}/{name.removeprefix('refs/')}"
        # A tag's name is work even if its commit is delivered.
        needed = value in unheld or "/tags/" in name
        if place := _keep_one(git, value, wanted, prefix, needed):
            kept.append(place)
    return list(dict.fromkeys(kept))


def _keep_one(git: Git, value: str, wanted: str, prefix: str, needed: bool) -> str | None:
    """The ref that holds `value`. If none does and one is `needed`, it is made or moved forward."""
    while True:
        existing, free, behind = list_refs(git, KEPT), None, None
        for name in _names(wanted, prefix):
            if (held := existing.get(name)) is None:
                if overlapping(name, existing):
                    continue
                free = name
                break
            is_tag = "/tags/" in wanted  # a tag is more than the commit that it leads to
            if held == value or (not is_tag and contains(git, held, value)):
                return name
            if not is_tag and not behind and contains(git, value, held):
                behind = name
        place = behind or free
        if not (needed and place):
            return None
        if swap_ref(git, place, value, existing.get(place)):
            return place


def _names(wanted: str, prefix: str) -> Iterator[str]:
    """The name that a kept ref should have, and then those to try if it is taken."""
    yield wanted
    flat = wanted.removeprefix(f"{prefix}/").removeprefix(KEPT).replace("/", "-")
    for number in count(2):
        yield f"{prefix}/{flat}-{number}"

"""Reading what steps did to a workspace's repositories, and doing it again in new ones."""

import json
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import msgspec
from msgspec import structs

from elsabro.model.workspaces import GitWork
from elsabro.workspace.git.borrowing import skip_unwanted
from elsabro.workspace.git.command import FALLBACK_IDENTITY, Git, terminated
from elsabro.workspace.git.discovery import HEADS, position_of, read_text, repository_at
from elsabro.workspace.git.index import (
    index_items,
    paths_beneath,
    skip_paths,
    skipped_paths,
)
from elsabro.workspace.git.notes import Baseline, Layout, read_baseline, read_note, write_note
from elsabro.workspace.git.packs import load_objects, save_objects, tips_of
from elsabro.workspace.git.refs import list_refs, overlapping
from elsabro.workspace.git.screening import SecretFinder, without_secrets
from elsabro.workspace.git.withheld import load_withheld, save_withheld
from elsabro.workspace.trees import Trees

DETACHED = "refs/detached/"

_STASH = "refs/stash"
_NOT_WORK = ("refs/remotes/", "refs/prefetch/", "refs/bisect/", "refs/rewritten/")
_LEFT_DETACHED = re.compile(r"^(\w+) .*\tcheckout: moving from \1 to ", re.MULTILINE)
"""A line of HEAD's reflog. In place of a branch's name it has the commit that HEAD was at."""


def read_work(
    trees: Trees,
    folder: Path,
    previous: GitWork | None,
    find: SecretFinder | None = None,
    withheld: Path | None = None,
) -> GitWork | None:
    """What steps did since `attach`, or None if nothing. `previous` is the last answer.

    Commits in which `find` finds a secret are left out of the store, and go to the folder `withheld`.
    """
    repositories, _ = _attached(folder)
    if not repositories:
        return previous
    outer, state = repositories[""], _state(repositories)
    if read_note(outer, "seen", str) == _digest(state, previous):
        return previous

    earlier = {"": previous, **previous.nested} if previous else {}
    pack = previous.pack if previous else None
    found = {path: work for path, work in earlier.items() if path not in repositories}
    for path, git in repositories.items():
        if not (baseline := read_baseline(git)):
            continue
        work = GitWork(position_of(git), _changed_refs(git, baseline), start=baseline.start)
        if work.refs or work.position != baseline.start:
            known = _shared_tips(baseline) | (tips_of(earlier[path]) if path in earlier else set())
            if find:
                work = without_secrets(git, work, earlier.get(path), known, find)
            if withheld and work.unscreened:
                last = earlier[path].unscreened if path in earlier else None
                saved = known | tips_of(work) | (tips_of(last) if last else set())
                save_withheld(withheld, path, git, work.unscreened, saved)
            found[path] = work
            pack = save_objects(
                trees,
                pack,
                path,
                git,
                tips=tips_of(work),
                known=known,
                source=baseline.source,
                find=find,
            )
    result = None
    if found:
        start = position_of(outer)
        own = found.pop("", None) or GitWork(start, start=start)
        result = structs.replace(own, pack=pack, nested=found)
    write_note(outer, "seen", _digest(state, result))
    return result


def restore_work(
    trees: Trees, folder: Path, work: GitWork | None, withheld: Path | None = None
) -> None:
    """Lay `work` over the repositories that `attach` has just made. No file is changed."""
    repositories, layout = _attached(folder)
    if not layout:
        return
    for path, stored in ({"": work, **work.nested} if work else {}).items():
        if work and (git := repositories.get(path)):
            load_objects(trees, work.pack, path, git)
            done = load_withheld(withheld, path, git, stored)
            before = position_of(git).head
            _restore_refs(git.with_env(FALLBACK_IDENTITY), done)
            if done.position.head != before:
                _reset_index(git, done.position.head)
                if path:
                    skip_unwanted(git, "", paths_beneath(path, layout.hidden))
                else:
                    skip_unwanted(git, layout.prefix, [layout.prefix + p for p in layout.hidden])
    write_note(repositories[""], "seen", _digest(_state(repositories), work))


def _attached(folder: Path) -> tuple[dict[str, Git], Layout | None]:
    """The repositories that `attach` made and that are still there, by path in the project."""
    folder = folder.resolve()
    for top in (folder, *folder.parents):
        git = repository_at(top)
        layout = git and read_note(git, "layout", Layout)
        if git and layout and top / layout.prefix == folder:
            nested = {path: repository_at(folder / path) for path in layout.nested}
            return {"": git} | {path: inner for path, inner in nested.items() if inner}, layout
    return {}, None


def _state(repositories: dict[str, Git]) -> list[object]:
    """Something that differs whenever a ref has changed. `attach` packs refs, so few are loose."""
    state: list[object] = []
    for git in repositories.values():
        state.append(position_of(git))
        for name in ("packed-refs", "logs/HEAD", f"logs/{_STASH}", "reftable/tables.list"):
            with suppress(OSError):
                status = (git.folder / name).stat()
                state.append((name, status.st_ino, status.st_size, status.st_mtime_ns))
        for place, folders, files in os.walk(git.folder / "refs"):
            if place == str(git.folder / "refs") and "remotes" in folders:
                folders.remove("remotes")
            state += [(place, name, read_text(Path(place, name))) for name in files]
    return state


def _digest(state: list[object], work: GitWork | None) -> str:
    text = json.dumps(msgspec.to_builtins([state, work]), sort_keys=True)
    return sha256(text.encode()).hexdigest()


def _shared_tips(baseline: Baseline) -> set[str]:
    """Commits whose history the source has. A made-up first commit travels with the work."""
    tips = {*baseline.refs.values(), *filter(None, [baseline.start.head])}
    return tips if baseline.source else set()


def _changed_refs(git: Git, baseline: Baseline) -> dict[str, str]:
    current = {name: value for name, value in list_refs(git).items() if " " not in value}
    refs = {
        name: value
        for name, value in current.items()
        if value != baseline.refs.get(name) and not name.startswith(_NOT_WORK)
    }
    if newest := refs.pop(_STASH, None):
        stashes = git.lines("rev-list", "--walk-reflogs", _STASH, "--") or [newest]
        refs |= {f"{_STASH}/{number}": stash for number, stash in enumerate(reversed(stashes))}
    if left := set(_LEFT_DETACHED.findall(read_text(git.folder / "logs/HEAD"))):
        held = {*current.values(), *_shared_tips(baseline), *filter(None, [position_of(git).head])}
        revisions = terminated([*left, *(f"^{tip}" for tip in held)])
        lost = left.intersection(
            git.lines("rev-list", "--ignore-missing", "--stdin", stdin=revisions)
        )
        refs |= {DETACHED + commit[:12]: commit for commit in sorted(lost)}
    return refs


def _restore_refs(git: Git, work: GitWork) -> None:
    refs = {name: value for name, value in work.refs.items() if not name.startswith(f"{_STASH}/")}
    head, branch = work.position.head, work.position.branch
    if branch and head:
        refs[HEADS + branch] = head
    existing = list_refs(git)
    in_the_way = {other for name in refs for other in overlapping(name, existing)}
    if branch and not head:
        in_the_way.add(HEADS + branch)
    update = ("update-ref", "--no-deref", "--stdin")
    if in_the_way:
        git.run(*update, stdin=terminated(f"delete {name}" for name in in_the_way))
    git.run(*update, stdin=terminated(f"update {name} {value}" for name, value in refs.items()))
    if branch:
        git.run("symbolic-ref", "HEAD", HEADS + branch)
    elif head:
        git.run("update-ref", "--no-deref", "HEAD", head)
    for number in range(sum(name.startswith(f"{_STASH}/") for name in work.refs)):
        stash = work.refs[f"{_STASH}/{number}"]
        subject = git.text("rev-list", "-1", "--format=%s", stash).partition("\n")[2]
        git.run("update-ref", "--create-reflog", "-m", subject or "stash", _STASH, stash)


def _reset_index(git: Git, head: str | None) -> None:
    """Make the index hold a commit, and go on leaving out what a sparse checkout left out."""
    skipped = skipped_paths(git)
    git.run("-c", "core.sparseCheckout=false", "read-tree", head or "--empty")
    if skipped:
        skip_paths(git, skipped.intersection(index_items(git)))

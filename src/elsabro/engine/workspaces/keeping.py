"""Saving and naming the files that steps made and that are no part of a run's result."""

import os
from functools import partial
from pathlib import Path

from msgspec import Struct

from elsabro.engine.run import LiveRun
from elsabro.model.events import WorkKept
from elsabro.model.values import digest
from elsabro.model.workspaces import ROOT, Kept
from elsabro.workspace import git, unversioned
from elsabro.workspace.dependencies.auditing import originals_remain
from elsabro.workspace.sites import Site, Stamp
from elsabro.workspace.trees import shown

_MAX_LISTED = 1000


class _Target(Struct, frozen=True):
    """The memo of the folder to which the files of one edition of a workspace go."""

    edition: str
    name: str


async def keep_changed(run: LiveRun, site: Site, stamp: Stamp, paths: list[str]) -> None:
    """Keep those of a workspace's unversioned `paths` that steps made or changed."""
    made = await run.storage.in_thread(unversioned.changed, site.path, paths, stamp.unversioned)
    await _keep(run, stamp, site.path, made, "")


async def keep_outside(run: LiveRun, site: Site, stamp: Stamp) -> None:
    """Keep what steps wrote beside a project that is a subfolder of its repository."""
    inner = site.path.relative_to(site.files).parts[1:]
    if inner and (checkout := run.runtime.sites.checkout):
        top, original = site.path.parents[len(inner) - 1], checkout.parents[len(inner) - 1]
        made = await run.storage.in_thread(unversioned.beside, site.path, top, original)
        await _keep(run, stamp, top, made, "-outside")


async def keep_strays(run: LiveRun, site: Site, stamp: Stamp) -> None:
    """Keep what steps wrote to the folder above the repository."""
    await _keep(run, stamp, site.files, site.strays(), "-above")


async def keep_replaced(run: LiveRun, site: Site, folder: Path, paths: list[str]) -> bool:
    """Move files that no snapshot holds out of `folder`, to make way for a workspace's versions.

    None is moved, and it returns False, unless the workspace began with each of them as `folder` still has it.
    """
    storage, stamp = run.storage, site.stamp()
    if not (stamp and stamp.unversioned.keys() >= set(paths)):
        return False
    excluded = {os.fsdecode(path) for path, _ in storage.trees.snapshot(stamp.base).excluded}
    remain = partial(originals_remain, folder, paths, site.dependency_record)
    if not (excluded >= set(paths) and await storage.in_thread(remain)):
        return False
    versions = digest(repr(unversioned.last_changes(folder, paths)))
    target = run.runtime.sites.kept_files(run.id) / f"replaced-{versions[:8]}"
    target.mkdir(0o700, parents=True, exist_ok=True)
    if (kept := Kept(shown(bytes(target)), replaced=[*map(shown, paths)])) not in run.state.kept:
        await run.commit(WorkKept(kept))
    move = partial(unversioned.hand_over, folder, target, replace=False)
    return all([await storage.to_the_end(move, path) for path in paths])


async def _keep(run: LiveRun, stamp: Stamp, source: Path, paths: list[str], suffix: str) -> None:
    """Move paths to the run's own folder. After a crash, the rest goes to the same place."""
    if not paths:
        return
    home = run.runtime.sites.kept_files(run.id)
    memo = run.memo(f"{stamp.key}/kept{suffix}", _Target)
    if not (chosen := memo.get()) or chosen.edition != stamp.edition:
        wanted = "workspace" if stamp.key == ROOT else git.slug(stamp.name)
        chosen = _Target(stamp.edition, unversioned.unused(home / f"{wanted}{suffix}").name)
        memo.set(chosen)
    (target := home / chosen.name).mkdir(0o700, parents=True, exist_ok=True)
    folder = shown(os.fspath(target))
    named = {path for kept in run.state.kept if kept.folder == folder for path in kept.files}
    if new := sorted({*map(shown, paths)} - named):
        run.emit(WorkKept(Kept(folder, new[:_MAX_LISTED])))
    await run.flush()
    await run.storage.to_the_end(unversioned.move_all, source, target, paths)

"""Putting a workspace on the disk, and taking it off again."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from msgspec.structs import replace

from elsabro.durable import log
from elsabro.engine import sandboxing
from elsabro.engine.files import Folder
from elsabro.engine.run import LiveRun
from elsabro.engine.workspaces import keeping
from elsabro.engine.workspaces.stored import folder_at
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import TreeId
from elsabro.model.workspaces import ROOT, GitPosition
from elsabro.processes import Launcher, argv_of
from elsabro.workspace import dependencies, git, unversioned
from elsabro.workspace.scan import Scan
from elsabro.workspace.sites import Site, Stamp, boot_id, remove_tree
from elsabro.workspace.work import without

_OUTPUT_TAIL = 2000


async def create(
    run: LiveRun,
    site: Site,
    key: str,
    name: str,
    origin: TreeId,
    source: Folder | None,
    start: GitPosition | None,
) -> tuple[Folder, Stamp]:
    """Give a site the files of `origin`, and git and dependencies like those of `source`.

    The stamp is returned unwritten. A worker's own workspace has no `source`.
    """
    runtime, storage, trees = run.runtime, run.storage, run.storage.trees
    links = [str(link) for link in dict.fromkeys(map(PurePosixPath, run.settings.workspace.link))]
    found = await find_dependencies(run, source) if source else []
    private = [path for path in found if not any(Path(path).is_relative_to(to) for to in links)]
    stamp = Stamp(key, name, origin, links, "", private, boot=boot_id())
    files = await storage.in_thread(without, trees, origin, [*links, *private])

    held = await storage.to_the_end(runtime.sites.take, site)
    folder = folder_at(runtime, site, stamp)
    swept = held and trees.objects.missing([bytes.fromhex(held)])
    if swept or not await folder.fill(run.settings, held, files):
        folder.close()
        await storage.to_the_end(site.clear)
        await folder.fill(run.settings, None, files)

    if files != origin or _excluded(run, origin):
        folder.mark_worked_in()

    await attach_git(run, site, stamp, source, start)
    if source:
        excluded = _excluded(run, origin)
        copied = [*private, *(path for path in excluded if (source.path / path).is_file())]
        sides = (source.path, site.path)
        await storage.to_the_end(
            dependencies.sync, *sides, copied, site.dependency_record, runtime.root
        )
        _link(site, source.path, links)
    return folder, stamp


async def attach_git(
    run: LiveRun, site: Site, stamp: Stamp, source: Folder | None, start: GitPosition | None
) -> None:
    hidden, storage = [*stamp.links, *stamp.dependencies], run.storage
    places = (site.files, site.path, source.path if source else None)
    await storage.to_the_end(git.attach, storage.trees, *places, start, None, hidden)


async def find_dependencies(run: LiveRun, folder: Folder) -> list[str]:
    """The paths of `workspace.include` that a folder was given, or has come to have."""
    scan, storage = folder.last_scan or await folder.scan(run.settings), run.storage
    patterns = run.settings.workspace.include
    found = await storage.in_thread(
        dependencies.find, storage.trees, scan.tree, folder.path, scan.ignored, patterns
    )
    return list(dict.fromkeys([*folder.dependencies, *found]))


def _link(site: Site, source: Path, links: list[str]) -> None:
    for link in links:
        target, place = source / link, site.path / link
        # Beneath a link, the new one would land outside the workspace.
        if target.exists() and place.parent.resolve() == place.parent:
            place.parent.mkdir(parents=True, exist_ok=True)
            place.symlink_to(target.resolve())


async def set_up(run: LiveRun, folder: Folder, stamp: Stamp, env: Mapping[str, str]) -> Stamp:
    """Run `workspace.setup`, and add to the stamp what the workspace then holds."""
    if setup := run.settings.workspace.setup:
        sandbox = None if _is_untouched(run, stamp) else sandboxing.for_command(run, folder.path)
        launcher = Launcher(run.runtime.processes, run.id, stamp.key, folder.path, env, sandbox)
        limit = run.settings.checks.timeout
        try:
            async with asyncio.timeout(limit or None):
                done = await launcher.run(argv_of(setup))
        except TimeoutError:
            message = f"workspace.setup did not end within {limit:g} s for {stamp.name}."
            hint = "Make it end, or raise `checks.timeout`. Then `elsabro resume --reload`."
            raise ElsabroError("SETUP_FAILED", message, hint) from None
        if done.exit_code:
            said = run.secrets.redact(done.stderr.strip() or done.stdout.strip())[-_OUTPUT_TAIL:]
            message = f"workspace.setup exited with {done.exit_code} for {stamp.name}.\n{said}"
            hint = "Fix the cause and `elsabro resume`, with `--reload` if you change the setting."
            if advice := launcher.advice(said):
                hint = f"{advice} Then `elsabro resume --reload`."
            raise ElsabroError("SETUP_FAILED", message.strip(), hint)
    elif folder.just_built:
        return stamp
    paths = unversioned_paths(folder, await folder.scan(run.settings))
    times = await run.storage.in_thread(unversioned.last_changes, folder.path, paths)
    return replace(stamp, unversioned=times)


def _is_untouched(run: LiveRun, stamp: Stamp) -> bool:
    """True if no agent can have written a new workspace's files, dependencies or repository."""
    state = run.state
    if state.first_tree is None or run.storage.differ(state.first_tree, stamp.base):
        return False
    return stamp.key == ROOT or not any(
        step.kind == "agent" and step.digest for step in state.steps.values()
    )


def _excluded(run: LiveRun, tree: TreeId) -> list[str]:
    return [os.fsdecode(path) for path, _ in run.storage.trees.snapshot(tree).excluded]


def unversioned_paths(folder: Folder, scan: Scan) -> list[str]:
    """The paths that the snapshot left out, but for caches and dependencies."""
    ignored = map(os.fsdecode, scan.ignored)
    worth = [path for path in ignored if not dependencies.is_cache(folder.path, path)]
    excluded = folder.storage.trees.snapshot(scan.tree).excluded
    return [*worth, *(os.fsdecode(path) for path, _ in excluded)]


def unstorable(run: LiveRun, folder: Folder, stamp: Stamp, seen: TreeId) -> list[str]:
    """Files that steps made, which are not ignored and yet fit in no tree."""
    return unversioned.changed(folder.path, _excluded(run, seen), stamp.unversioned)


def deleted_unstorable(run: LiveRun, folder: Folder, stamp: Stamp) -> list[str]:
    """Files that the workspace began with, that fit in no tree, and that steps have deleted."""
    began_with = [path for path in _excluded(run, stamp.base) if path in stamp.unversioned]
    return [path for path in began_with if not os.path.lexists(folder.path / path)]


async def release(run: LiveRun, site: Site, folder: Folder, stamp: Stamp, *, keep: bool) -> None:
    """Pool or remove a workspace whose versioned work is safe.

    With `keep`, the files that steps made and no snapshot holds are first moved to the run's own
    folder. A workspace that will not go is no failure of the run.
    """
    storage, sites = run.storage, run.runtime.sites
    try:
        scan = await folder.scan(run.settings, full=True)
        if keep:
            await keeping.keep_outside(run, site, stamp)
        await storage.to_the_end(git.detach, site.files, site.path)
        repositories = list(map(os.fsdecode, scan.repositories))
        if keep:
            paths = [*unversioned_paths(folder, scan), *repositories]
            await keeping.keep_changed(run, site, stamp, paths)
            await keeping.keep_strays(run, site, stamp)
        site.unseal()
        if stamp.intact and sites.has_room() and not await storage.in_thread(site.is_occupied):
            litter = [*map(os.fsdecode, scan.ignored), *_excluded(run, scan.tree), *repositories]
            await storage.to_the_end(_clean, site, [*stamp.links, *litter])
            tree = (await folder.scan(run.settings)).tree
            await storage.to_the_end(folder.close)
            await storage.to_the_end(sites.give_back, site, tree)
        else:
            folder.close()
            await storage.to_the_end(site.remove)
    except OSError as error:
        log.warning("Cannot remove the workspace %s: %s", site.path, error)


def _clean(site: Site, paths: list[str]) -> None:
    for place in (site.path / path for path in paths):
        if place.parent.resolve() == place.parent:  # nothing is removed through a link
            remove_tree(place)
    for name in site.strays():
        remove_tree(site.files / name)
    dependencies.release(site.path, site.dependency_record)

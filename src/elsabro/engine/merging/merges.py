"""Putting a workspace's work into the folder that it came from.

What is still to be merged is always a pair of trees, a base and `theirs`. Whatever is decided
about it, by the merge itself or by a person, is decided against one snapshot, `ours`, and gives a
new pair: `ours` and the result. Merging that pair is harmless to repeat after a crash, and shows
whatever has changed since as a new conflict, so an answer holds only for what was shown.
"""

from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from elsabro import durable
from elsabro.durable import Container
from elsabro.engine import checkpoints
from elsabro.engine.files import Folder
from elsabro.engine.merging.conflicts import Sides, Unmerged, resolve_conflict
from elsabro.engine.steps import gates
from elsabro.engine.workspaces import building
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import TreeId
from elsabro.model.interrupts import Answer
from elsabro.model.settings import Settings
from elsabro.model.values import digest
from elsabro.workspace import dependencies
from elsabro.workspace.merge import MergeConflict, Side
from elsabro.workspace.trees import Change, shown
from elsabro.workspace.unversioned import hand_over
from elsabro.workspace.write import obstacles

Attempt = Callable[[TreeId, TreeId], Awaitable[Unmerged | None]]
"""Merges a pair of trees, or says why it could not."""


@dataclass(frozen=True, slots=True)
class Merged:
    ours: TreeId
    """The folder as it was found."""
    result: TreeId
    conflicts: list[MergeConflict]


async def merge_into(
    folder: Folder,
    settings: Settings,
    base: TreeId,
    theirs: TreeId,
    before_writing: Callable[[TreeId, TreeId], Awaitable[object]],
    favour: Side | None = None,
    source: Workspace | None = None,
) -> Merged:
    """Merge what `theirs` changed into a folder. A conflict stops it before it writes anything,
    unless one side is in `favour`. `before_writing` is given the new pair, and must store it.

    `source` is the workspace of `theirs`, which may replace the very large files that it began with.
    """
    storage = folder.storage
    with storage.in_use():
        async with folder.changing():
            ours = (await folder.scan(settings, base, full=True)).tree
            result, conflicts = await storage.merge(settings, base, ours, theirs, favour or "ours")
            if result != ours and (favour or not conflicts):
                changes = await storage.in_thread(storage.trees.diff, ours, result)
                in_the_way = await storage.in_thread(obstacles, folder.path, changes)
                await folder.secure(settings, changes)
                if in_the_way and not (source and await source.make_way(folder, [*in_the_way])):
                    raise _blocked(
                        f"Nothing was merged into {folder.path}, because of:", in_the_way
                    )
                await before_writing(ours, result)
                if left := await folder.write(changes):
                    raise _blocked(f"All was merged into {folder.path} but for:", left)
    return Merged(ours, result, conflicts)


async def merge_or_ask(
    sides: Sides, base: TreeId, theirs: TreeId, attempt: Attempt
) -> list[Answer]:
    """Make recorded attempts at a merge, and ask a person about each conflict.

    The caller obeys the answers afterwards, so that with `manual` a person edits the merged files.
    """
    build, answers = sides.workspace.build, []
    while found := await durable.step(
        "land", (build and build.opened, base, theirs), partial(attempt, base, theirs)
    ):
        unmerged = Unmerged(*found)
        answer, theirs = await resolve_conflict(sides, unmerged)
        base = unmerged.ours
        answers.append(answer)
        if answer.response == "branch":
            break
    return answers


async def merge_branch(branch: Workspace) -> None:
    """Merge a parallel branch that has finished, and close its workspace."""
    run, parent = branch.run, branch.parent
    await branch.enter()
    work = await branch.work()
    build = branch.build
    assert parent and build, "only an open branch is merged"
    in_checkout = parent.path == run.runtime.checkout.path
    ours = "your checkout" if in_checkout else "the workspace"
    sides = Sides(branch, ours, branch.name, folder=parent.path)
    with Container("merge", "merge"):
        if durable.first_time(
            "deleted"
        ):  # later, a file that was moved to the parent would look deleted
            branch.name_deleted()
        answers = await merge_or_ask(sides, build.origin, work, partial(_land, branch, work))
        await durable.step("hand-over", build.opened, partial(_hand_over, branch))
        for answer in answers:
            await gates.obey(answer)
    changed = await run.storage.in_thread(run.storage.trees.changed_files, build.origin, work)
    await branch.close_merged(work)
    if changed:
        branch.note("copy.merged", files=len(changed))
        await checkpoints.save(run, "FILE_MODIFY")


async def _land(branch: Workspace, work: TreeId, base: TreeId, theirs: TreeId) -> Unmerged | None:
    run, storage, parent = branch.run, branch.run.storage, branch.parent
    assert parent and branch.build
    # Not beneath this step, which `resume` forgets if it fails halfway.
    key = f"{branch.key}/plan-{digest((branch.build.opened, base, theirs))}"
    plan = run.memo(key, tuple[TreeId, TreeId])
    base, theirs = plan.get() or (base, theirs)
    if not storage.differ(base, theirs):
        return None

    async def store_plan(ours: TreeId, result: TreeId) -> None:
        storage.keep(run, ours)
        storage.keep(run, result)
        await plan.commit((ours, result))

    folder = await parent.enter()
    async with folder.turn():
        await parent.record(run, f"{branch.key}/before")
        try:
            with storage.track(run).call() if folder.branch is None else nullcontext():
                merged = await merge_into(
                    folder, run.settings, base, theirs, store_plan, source=branch
                )
        finally:
            if not run.stopping:
                await parent.record(run, branch.key)
    if not merged.conflicts:
        return None
    storage.keep(run, merged.ours)
    return Unmerged(base, merged.ours, theirs, await branch.save(work))


async def _hand_over(branch: Workspace) -> None:
    """Give the parent what the branch made besides its versioned files."""
    run, parent = branch.run, branch.parent
    assert parent
    source, folder = await branch.enter(), await parent.enter()
    with run.storage.track(run).call() if folder.branch is None else nullcontext():
        await move_unstorable(branch, folder)
        async with folder.changing():
            await branch.hand_over_git(folder, advance=True)
            if not folder.is_checkout:
                paths = await building.find_dependencies(run, source)
                record = branch.site.dependency_record
                await run.storage.to_the_end(
                    dependencies.carry_back, source.path, folder.path, paths, record
                )
    await parent.record(run, branch.key)


async def move_unstorable(workspace: Workspace, folder: Folder) -> None:
    """Move files that fit in no tree, where that covers nothing but what they replace."""
    run, storage, left = workspace.run, workspace.run.storage, {}
    if not (paths := workspace.unstorable()):
        return
    async with folder.turn(), folder.changing():
        then = storage.trees.finder(workspace.origin)
        now = storage.trees.finder(await folder.snapshot(run))
        for path in paths:
            before = then(path)
            replace = before is not None and before == now(path)
            if replace:
                await folder.secure(run.settings, [Change(path, before, None)])
            move = partial(hand_over, workspace.path, folder.path, path, replace=replace)
            moved = await storage.to_the_end(move)
            if not moved and await workspace.make_way(folder, [path]):
                moved = await storage.to_the_end(move)
            if not moved:
                left[path] = (
                    f"no checkpoint can hold it, and it cannot be moved from {workspace.path}"
                )
        await folder.withhold(run)
    if left:
        raise _blocked(f"All was merged into {folder.path} but for:", left)


def _blocked(lead: str, reasons: dict[str, str]) -> ElsabroError:
    return ElsabroError(
        "MERGE_BLOCKED",
        "\n".join([lead, *(f"{shown(path)}: {reason}" for path, reason in reasons.items())]),
        "Move what is in the way, and go on with `elsabro resume`. Nothing was overwritten.",
    )

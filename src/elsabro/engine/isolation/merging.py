"""A finished branch's work on its way into the folder that it came from.

What is still to be merged is always a pair of trees, a base and `theirs`. Whatever is decided
about it, by the merge itself or by a person, is decided against one snapshot, `ours`, and gives a
new pair: `ours` and the result. Merging that pair is harmless to repeat after a crash, and shows
up as a new clash whatever has changed since, so an answer holds only for what was shown.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from elsabro.engine import checkpoints, gates
from elsabro.engine.files import Folder
from elsabro.engine.isolation.branch import Branch
from elsabro.engine.isolation.clashes import Dispute, settle
from elsabro.engine.run import LiveRun
from elsabro.engine.steps import Container, record
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import TreeId
from elsabro.model.settings import Settings
from elsabro.model.values import Json, digest
from elsabro.store.checkpoints import Move
from elsabro.workspace.copies.work import hand_over
from elsabro.workspace.merge import MergeConflict, Side, merge_trees
from elsabro.workspace.trees import Change, shown


@dataclass(frozen=True, slots=True)
class Merged:
    ours: TreeId
    """The folder as it was found."""
    clashes: list[MergeConflict]


async def merge_into(
    folder: Folder,
    settings: Settings,
    base: TreeId,
    theirs: TreeId,
    *,
    favour: Side | None = None,
    run: LiveRun | None = None,
    planned: Callable[[TreeId, TreeId], None] | None = None,
) -> Merged:
    """Merge what `theirs` changed into a folder. A clash stops it before it writes anything,
    unless one side is in `favour`. What `planned` tells the `run` is on disk before any file is."""
    storage, compress = folder.storage, settings.checkpointing.storage.compression
    with storage.in_use():
        async with folder.moving():
            ours = (await folder.scan(settings)).tree
            sides = (base, ours, theirs, favour or "ours")
            merge = partial(merge_trees, storage.trees, *sides, compress=compress)
            merged, clashes = await storage.in_thread(merge)
            if merged != ours and (favour or not clashes):
                changes = await storage.in_thread(storage.trees.diff, ours, merged)
                await folder.secure(settings, changes)
                if planned:
                    planned(ours, merged)
                if left := await folder.move(Move(ours, merged, []), run):
                    raise _blocked(left)
    return Merged(ours, clashes)


async def merge(branch: Branch) -> None:
    run, copy = branch.scope.run, branch.copy
    await branch.enter()
    with run.busy():
        work, unheld = await copy.work()
    first = copy.base
    assert first, "only an open branch is merged"
    with Container("merge", "merge"):
        base, theirs, answers = first, work, []
        while found := await record(
            "land", (copy.opened, base, theirs), partial(_land, branch, base, theirs, work)
        ):
            dispute = Dispute(*found)
            answer, theirs = await settle(branch, dispute)
            base = dispute.ours
            answers.append(answer)
        if unheld:
            await record("hand-over", copy.opened, partial(_hand_over, branch, first, unheld))
        for answer in answers:  # `manual` waits only now, so that a person edits the merged files
            await gates.obey(answer)
    with run.busy():
        storage = run.folder.storage
        changed = await storage.in_thread(storage.trees.changed_files, first, work)
        await copy.close(work)
        if changed:
            copy.note("copy.merged", files=len(changed))
            await checkpoints.save(run, "FILE_MODIFY")


async def _land(branch: Branch, base: TreeId, theirs: TreeId, work: TreeId) -> Json:
    """None once it is merged, and else the fields of a `Dispute`."""
    run, copy, storage = branch.scope.run, branch.copy, branch.scope.run.folder.storage
    # Not beneath this step, which `resume` forgets if it fails halfway.
    memo = f"{copy.key}/plan-{digest((copy.opened, base, theirs))}"
    base, theirs = run.state.memos.get(memo, (base, theirs))
    if not await storage.in_thread(storage.trees.diff, base, theirs):
        return None

    def planned(ours: TreeId, merged: TreeId) -> None:
        storage.keep(run, ours)
        storage.keep(run, merged)
        run.remember(memo, [ours, merged])

    folder = await branch.parent.enter()
    async with folder.turn():
        try:
            result = await merge_into(folder, run.settings, base, theirs, run=run, planned=planned)
        finally:
            if not run.stopping:
                await folder.record(run, copy.key)
    if not result.clashes:
        return None
    storage.keep(run, result.ours)
    return [base, result.ours, theirs, await copy.save(work)]


async def _hand_over(branch: Branch, base: TreeId, paths: list[str]) -> None:
    """Files that no tree can hold are moved, where that covers nothing but what they replace."""
    run, source, folder = branch.scope.run, branch.path, await branch.parent.enter()
    storage, left = folder.storage, {}
    async with folder.turn(), folder.moving():
        now = await folder.snapshot(run)
        for path in paths:
            before = storage.trees.entry(base, path)
            replace = before is not None and before == storage.trees.entry(now, path)
            if replace:
                await folder.secure(run.settings, [Change(path, before, None)])
            move = partial(hand_over, source, folder.path, path, replace=replace)
            if not await storage.to_the_end(move):
                left[path] = f"no checkpoint can hold it, and it cannot be moved from {source}"
        await folder.record(run, branch.copy.key)
    if left:
        raise _blocked(left)


def _blocked(left: dict[str, str]) -> ElsabroError:
    lines = [f"{shown(path)}: {reason}" for path, reason in left.items()]
    return ElsabroError(
        "MERGE_BLOCKED",
        "\n".join(["All was merged but for:", *lines]),
        "Move what is in the way, and go on with `elsabro resume`. Nothing was overwritten.",
    )

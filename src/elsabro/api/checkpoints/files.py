"""What a restore does to files. It takes back the changes of a run, and nobody else's."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import structs

from elsabro.engine.delivery.to_checkout import Delivered, delivered
from elsabro.engine.runtime import Runtime
from elsabro.engine.workspaces.stored import StoredWorkspace
from elsabro.model.errors import Conflict
from elsabro.model.events import Event, FilesChanged
from elsabro.model.ids import RunId, TreeId
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.workspaces import TAKE_IN
from elsabro.store import checkpoints, runs
from elsabro.store.checkpoints import Move
from elsabro.workspace.merge import Side
from elsabro.workspace.plan import Plan, plan
from elsabro.workspace.trees import Change, shown
from elsabro.workspace.work import visible_changes

_MAX_NAMED = 20


@dataclass(frozen=True, slots=True)
class Target:
    """The files to go back to."""

    tree: TreeId | None
    """None leaves the files alone."""
    at: float
    own_changes: bool
    """True to keep what has changed outside the run's steps."""
    delivered: TreeId | None = None
    """For the undoing of a restore: the files of the run that the checkout then had."""
    merged: TreeId | None = None
    """For the undoing of a merge into the checkout: what it left. Edits since then are kept."""
    untouched: list[bytes] = field(default_factory=list)


@dataclass(slots=True)
class FileRestore:
    """The plan for the run's files, and for the checkout, which for a run in place are the same."""

    present: TreeId
    result: TreeId
    changes: list[Change] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    move: Move | None = None
    in_checkout: Plan = field(default_factory=Plan)
    unseen: list[bytes] = field(default_factory=list)
    """Paths of the checkout that its snapshot leaves out, which later restores must preserve too."""
    delivered: tuple[Delivered, Delivered] | None = None
    """How much of the run's work the checkout has before the restore, and after it."""


async def in_checkout(
    runtime: Runtime, settings: Settings, target: Target, now: RunState | None, later: list[Event]
) -> FileRestore:
    """Plan a restore of the checkout itself. `later` is the run's journal after the target."""
    checkout, storage = runtime.checkout, runtime.storage
    covered = now.first_tree if now and target.own_changes else None
    scan = await checkout.scan(settings, covered, full=True)
    if target.tree is None:
        return FileRestore(scan.tree, scan.tree)
    if now and target.own_changes:
        later = [*later, FilesChanged("", scan.tree, outside=edited_since(now))]
    else:
        later = [FilesChanged("", scan.tree, outside=target.merged)]
    result = await with_outside_edits(runtime, settings, target.tree, later, "theirs")
    kept = await storage.in_thread(storage.trees.changed_files, target.tree, result)
    preserved = runtime.store.read(checkpoints.preserved)
    preserved |= dict.fromkeys(target.untouched, (result, math.inf))
    trees = storage.trees
    planned = await storage.in_thread(
        plan, trees, checkout.path, scan.tree, result, preserved, target.at
    )
    move = Move(scan.tree, result, [os.fsencode(change.path) for change, _ in planned.preserved])
    unseen = [*scan.ignored, *(path for path, _ in trees.snapshot(scan.tree).excluded)]
    return FileRestore(scan.tree, result, planned.changes, kept, move, planned, unseen)


def edited_since(state: RunState) -> TreeId | None:
    """The run's latest tree, if whatever has changed since is none of its doing."""
    return None if state.call_in_flight else state.trees.get(None)


async def with_outside_edits(
    runtime: Runtime, settings: Settings, tree: TreeId, events: Sequence[Event], favour: Side
) -> TreeId:
    """Return `tree` with each change among `events` that the run's own steps did not make."""
    merge = runtime.storage.merge
    for event in events:
        if isinstance(event, FilesChanged) and event.outside and event.outside != event.tree:
            tree, _ = await merge(settings, event.outside, tree, event.tree, favour)
    return tree


async def in_workspace(
    runtime: Runtime,
    settings: Settings,
    target: Target,
    now: RunState,
    then: RunState,
    later: list[Event],
) -> FileRestore:
    """Plan the reset of an isolated run's workspace, and the removal of its work from the checkout."""
    storage = runtime.storage
    present, _ = await StoredWorkspace(runtime, now).look(settings)
    if target.tree is None:
        return FileRestore(present, present)
    users_commits = [e for e in later if isinstance(e, FilesChanged) and e.key == TAKE_IN]
    result = await with_outside_edits(runtime, settings, target.tree, users_commits, "theirs")
    changes = await storage.in_thread(visible_changes, storage.trees, present, result)
    restore = FileRestore(present, result, changes)
    record = runtime.store.read(lambda db: delivered(db, now.id))
    if record and (target.delivered or then.seq <= record.seq):
        work = target.delivered or await StoredWorkspace(runtime, then).work_in(target.tree)
        restore.delivered = record, structs.replace(record, tree=work, unfinished=None)
        await _take_out(runtime, settings, now.id, record, work, restore)
    return restore


async def _take_out(
    runtime: Runtime,
    settings: Settings,
    run: RunId,
    record: Delivered,
    work: TreeId,
    restore: FileRestore,
) -> None:
    storage = runtime.storage
    if not storage.differ(record.tree, work):
        return
    ours = (await runtime.checkout.scan(settings, record.tree, full=True)).tree
    result, conflicts = await storage.merge(settings, record.tree, ours, work, "ours")
    if conflicts:
        paths = [shown(conflict.path) for conflict in conflicts]
        raise Conflict(
            "MERGE_CONFLICT",
            f"The work of {run} cannot be taken out of the checkout, where the same places have"
            f" been edited since: {', '.join(paths[:_MAX_NAMED])}. Nothing was written.",
            f"Undo those edits and try again, or edit the files by hand: see `elsabro diff {run}`.",
            details={"files": paths},
        )
    restore.move = Move(ours, result, [])
    restore.in_checkout = Plan(await storage.in_thread(storage.trees.diff, ours, result))


def refuse_if_busy(runtime: Runtime, own: RunId | None = None) -> None:
    """Refuse to change the checkout under a run that is at work in it."""
    for row in runtime.store.read(runs.owned):
        at_work = row.here and row.live and row.status is not RunStatus.PAUSED
        if at_work and not row.isolated and row.id != own:
            raise Conflict(
                "WORKSPACE_BUSY",
                f"{row.id} is at work in this checkout, so its files cannot be changed.",
                f"Wait for it, or end it with `elsabro cancel {row.id}`.",
            )

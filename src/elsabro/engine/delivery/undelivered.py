"""Telling whether a stopped run has the only copy of some work."""

from contextlib import closing

from elsabro.engine.delivery.to_branch import ResultBranch, committed_trees
from elsabro.engine.delivery.to_checkout import delivered_trees
from elsabro.engine.runtime import Runtime
from elsabro.engine.workspaces import building
from elsabro.engine.workspaces.stored import StoredWorkspace, folder_at
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import TreeId
from elsabro.model.state import RunState, fold
from elsabro.model.status import RunStatus
from elsabro.model.workspaces import ROOT
from elsabro.store import events, runs
from elsabro.workspace import unversioned


async def holds_work(runtime: Runtime, row: runs.RunRow) -> bool:
    """True if deleting the run would lose changes or kept files, or if that cannot be told."""
    try:
        if any(not path.is_dir() for path in runtime.sites.kept_files(row.id).rglob("*")):
            return True
        if row.status is RunStatus.COMPLETE and row.queue is None:
            return False
        state = fold(row.id, runtime.store.read(lambda db: events.read(db, row)))
        if not state.placed or ResultBranch(runtime, state).is_dropped:
            return False
        with runtime.storage.in_use():
            for key in state.trees:
                workspace = StoredWorkspace(runtime, state, key or ROOT)
                if workspace.build and await _has_work(runtime, state, workspace):
                    return True
        return False
    except (ElsabroError, OSError):
        return True


async def _has_work(runtime: Runtime, state: RunState, workspace: StoredWorkspace) -> bool:
    storage, delivered = runtime.storage, _delivered(runtime, state, workspace)
    seen, git_work = await workspace.look(runtime.settings_of_run(state))
    # A pull hands the commits over, and so does the end of a local run.
    if git_work and not (delivered or (state.over and not state.remote)):
        return True
    work = await workspace.work_in(seen)
    for elsewhere in (workspace.origin, *delivered):
        if not await storage.in_thread(storage.trees.changed_files, elsewhere, work):
            return await _has_unversioned_work(runtime, state, workspace)
    return True


def _delivered(runtime: Runtime, state: RunState, workspace: StoredWorkspace) -> list[TreeId]:
    """The versions of its work that a checkout or a git branch has been given."""
    if workspace.key != ROOT:
        return []
    return runtime.store.read(
        lambda db: [*delivered_trees(db, state.id), *committed_trees(db, state.id)]
    )


async def _has_unversioned_work(
    runtime: Runtime, state: RunState, workspace: StoredWorkspace
) -> bool:
    """True if it is on the disk, with files that would be kept if it were closed."""
    if not (stamp := workspace.site.stamp()):
        return False
    with closing(folder_at(runtime, workspace.site, stamp)) as folder:
        scan = await folder.scan(runtime.settings_of_run(state), full=True)
    paths = building.unversioned_paths(folder, scan)
    return bool(
        await runtime.storage.in_thread(unversioned.changed, folder.path, paths, stamp.unversioned)
    )

"""Saving copies of what a delivery would drop, and naming them in the run's result."""

from collections.abc import Mapping

from elsabro.engine.run import LiveRun
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.events import Note, WorkKept
from elsabro.model.ids import TreeId
from elsabro.model.values import digest
from elsabro.model.workspaces import Kept
from elsabro.workspace import git
from elsabro.workspace.trees import Change, Entry, is_leaf, shown
from elsabro.workspace.write import apply


async def keep_left_out(workspace: Workspace, work: TreeId, left_out: list[str]) -> None:
    """Keep the run's changes to these paths, which no commit of its branch can hold."""
    run, storage, wanted = workspace.run, workspace.run.storage, set(left_out)
    if not wanted:
        return
    changes = await storage.in_thread(storage.trees.diff, workspace.origin, work)
    changes = [change for change in changes if change.is_file and shown(change.path) in wanted]
    files = {c.path: c.after for c in changes if c.after and is_leaf(c.after)}
    deleted = [shown(change.path) for change in changes if change.path not in files]
    kept = Kept(await _copy(run, "submodules", files), [*map(shown, files)], not_deleted=deleted)
    if changes and kept not in run.state.kept:
        run.emit(WorkKept(kept))
        run.emit(Note("branch.incomplete", data={"files": [*kept.files, *deleted]}))


async def keep_reverted(workspace: Workspace) -> None:
    """Keep the user's uncommitted edits that a step threw away, as `git reset --hard` does."""
    run, storage, start = workspace.run, workspace.run.storage, workspace.git_start
    if not (start and start.head):
        return
    work = await workspace.work_in(run.state.trees[None])
    changes = await storage.in_thread(storage.trees.diff, workspace.origin, work)
    written = {
        change.after.id for change in changes if change.after
    }  # so a renamed file is not lost
    before = {
        c.path: c.before
        for c in changes
        if c.before and is_leaf(c.before) and c.before.id not in written
    }
    if not before:
        return
    paths = await storage.in_thread(git.as_committed, workspace.path, start.head, [*before])
    folder = await _copy(run, "your-edits", {path: before[path] for path in paths})
    if paths and (kept := Kept(folder, reverted=[*map(shown, paths)])) not in run.state.kept:
        run.emit(WorkKept(kept))


async def _copy(run: LiveRun, name: str, files: Mapping[str, Entry]) -> str | None:
    """Write files to a folder that is named for their contents, so that it can be done twice."""
    if not files:
        return None
    folder = run.runtime.sites.kept_files(run.id) / f"{name}-{digest(repr(files))[:8]}"
    folder.mkdir(0o700, parents=True, exist_ok=True)
    changes = [Change(path, None, entry) for path, entry in files.items()]
    await run.storage.to_the_end(apply, run.storage.trees, folder, changes)
    return shown(bytes(folder))

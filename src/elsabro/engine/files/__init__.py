"""The files that steps work on, as the steps see them."""

from elsabro.engine.files.checkout import Checkout
from elsabro.engine.files.folder import Folder, Place, Writing
from elsabro.engine.files.storage import Storage
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.engine.steps import record
from elsabro.model.ids import TreeId
from elsabro.model.workspaces import ROOT

__all__ = [
    "Checkout",
    "Folder",
    "Place",
    "Storage",
    "Writing",
    "changed_files",
    "differing",
    "tree",
    "watched",
]


def watched(run: LiveRun) -> bool:
    """True unless this is a dry run, which takes no snapshots."""
    return run.runtime.store.folder is not None


async def tree() -> TreeId | None:
    """The present scope's folder now, or None in a dry run."""
    scope = current()
    with scope.run.busy():
        folder = await scope.options.folder.enter()
        return await folder.snapshot(scope.run) if watched(scope.run) else None


async def differing(before: TreeId, after: TreeId) -> list[str]:
    """The files that two trees do not have alike. Two trees may differ in ignore rules alone."""
    if before == after:
        return []
    run = current().run
    with run.busy():
        return await run.storage.in_thread(run.storage.trees.changed_files, before, after)


async def changed_files() -> list[str]:
    """Paths changed since the run began. A recorded step, so a replay sees the same."""
    state = current().run.state
    # What `workspace.setup` wrote is not the run's work.
    first = (state.memos.get(ROOT) or {}).get("base") or state.first_tree

    async def compare() -> list[str]:
        return await differing(first, await tree() or first) if first else []

    paths: list[str] = await record("changed-files", None, compare)
    return paths

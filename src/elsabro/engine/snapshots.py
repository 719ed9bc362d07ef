"""The files of the current scope, as steps look at them."""

from elsabro import durable
from elsabro.engine.files import watched
from elsabro.engine.scope import current
from elsabro.model.ids import TreeId
from elsabro.model.workspaces import ROOT, Build


async def tree() -> TreeId | None:
    """Take a snapshot of the current scope's folder. None in a dry run."""
    scope = current()
    folder = await scope.options.folder.enter()
    return await folder.snapshot(scope.run) if watched(scope.run) else None


async def differing(before: TreeId, after: TreeId) -> list[str]:
    """Return the files that differ between two trees. Two ids may differ in ignore rules alone."""
    if before == after:
        return []
    run = current().run
    return await run.storage.in_thread(run.storage.trees.changed_files, before, after)


async def changed_files() -> list[str]:
    """Paths changed since the run began. A recorded step, so a replay sees the same."""
    state = current().run.state
    # What `workspace.setup` wrote is not the run's work.
    first = build.base if (build := state.memo(ROOT, Build)) else state.first_tree

    async def compare() -> list[str]:
        return await differing(first, await tree() or first) if first else []

    paths: list[str] = await durable.step("changed-files", None, compare)
    return paths

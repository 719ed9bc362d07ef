"""The files of the current scope, as steps look at them."""

from elsabro import durable
from elsabro.engine.excerpts import excerpt
from elsabro.engine.files import watched
from elsabro.engine.scope import current
from elsabro.model.ids import TreeId
from elsabro.model.values import digest
from elsabro.model.workspaces import ROOT, Build

_MAX_DIFF = 100_000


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
    first = _first_tree()

    async def compare() -> list[str]:
        return await differing(first, await tree() or first) if first else []

    paths: list[str] = await durable.step("changed-files", None, compare)
    return paths


async def diff() -> str:
    """The changes since the run began, to be read. A long diff is an excerpt. A recorded step."""
    from elsabro.workspace.patches import patches

    storage, first = current().run.storage, _first_tree()

    async def compare() -> str:
        if not (first and (now := await tree())):
            return ""
        files = await storage.in_thread(patches, storage.trees, first, now)
        return excerpt("".join(file.text for file in files), _MAX_DIFF)

    text: str = await durable.step("diff", None, compare)
    return text


async def revision() -> str | None:
    """A digest of the changes since the run began, or None in a dry run. A recorded step."""
    storage, first = current().run.storage, _first_tree()

    async def compare() -> str | None:
        if not (first and (now := await tree())):
            return None
        changes = await storage.in_thread(storage.trees.diff, first, now)
        return digest([change for change in changes if change.is_file])

    found: str | None = await durable.step("revision", None, compare)
    return found


def _first_tree() -> TreeId | None:
    """What `workspace.setup` wrote is part of it, and so is not the run's work."""
    state = current().run.state
    return build.base if (build := state.memo(ROOT, Build)) else state.first_tree

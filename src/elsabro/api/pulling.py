"""A remote run's changes on their way into the workspace."""

from msgspec import Struct

from elsabro.api.checkpoints.restoring import refuse_if_busy
from elsabro.engine.checkpoints.labels import standalone
from elsabro.engine.isolation.merging import merge_into
from elsabro.engine.runtime import Runtime
from elsabro.model.checkpoints import FileDelta, LeftOut
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.ids import CheckpointId, RunId, TreeId
from elsabro.model.state import RunState
from elsabro.store import checkpoints, shared
from elsabro.workspace.merge import Side
from elsabro.workspace.merge.report import describe
from elsabro.workspace.plan import SnapshotExclusions
from elsabro.workspace.trees import Trees, file_delta, shown


class Pulled(Struct, frozen=True, rename="camel"):
    run_id: RunId
    files: FileDelta
    """What the pull changed in the workspace."""
    left_out: list[LeftOut]
    """The run's files that no snapshot could hold."""
    undo_checkpoint_id: CheckpointId | None


async def pull(runtime: Runtime, state: RunState, favour: Side | None, again: bool) -> Pulled:
    if not (state.remote and state.first_tree):
        message = f"{state.id} is not a remote run, so it has edited its workspace itself."
        raise BadInput("NOT_REMOTE", message, "`pull` is for what `run --remote` started.")
    refuse_if_busy(runtime)
    store, folder, storage = runtime.store, runtime.folder, runtime.folder.storage
    settings, trees, latest = runtime.settings_of(state.source), storage.trees, state.trees[None]
    key = ("pulled", f"{state.id} {store.database.place}")
    pulled = None if again else store.read(lambda db: shared.get(db, *key, str))
    base = TreeId(pulled or state.first_tree)
    with storage.in_use():
        theirs = await storage.in_thread(_work, trees, base, latest)
        await folder.settle()
        before = (await folder.scan(settings)).tree
        undo = standalone(runtime, "ROLLBACK", before, None)
        await store.write(lambda db: checkpoints.insert(db, undo))
        merged = await merge_into(folder, settings, base, theirs, favour=favour)
        after = (await folder.scan(settings)).tree
        files = file_delta(await storage.in_thread(trees.diff, before, after))
        if not files:
            await store.write(lambda db: checkpoints.delete(db, [undo.id]))
        if merged.clashes and not favour:
            paths = ", ".join(shown(clash.path) for clash in merged.clashes[:20])
            raise Conflict(
                "MERGE_CONFLICT",
                f"{state.id} and this workspace have both changed {paths}. Nothing was written.",
                "Add --ours or --theirs to decide the places that clash; all else is merged.",
                details={"clashes": await storage.in_thread(describe, trees, merged.clashes)},
            )
    await store.write(lambda db: shared.put(db, *key, latest))
    known = set(trees.snapshot(base).excluded)
    unheld = [entry for entry in trees.snapshot(latest).excluded if entry not in known]
    left_out = [LeftOut(shown(path), why) for path, why in unheld]
    return Pulled(state.id, files, left_out, undo.id if files else None)


def _work(trees: Trees, base: TreeId, latest: TreeId) -> TreeId:
    """A file that the run has had ignored, or has made too large, was not deleted."""
    blind = SnapshotExclusions(trees.snapshot(latest))
    unseen = {c.path: c.before for c in trees.diff(base, latest) if c.is_file and blind.misses(c)}
    return trees.edit(latest, unseen) if unseen else latest

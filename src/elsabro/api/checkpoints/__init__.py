"""`project.checkpoints`. What only one operation needs is imported when that one is called."""

import builtins
import os
from collections.abc import Callable, Sequence

from msgspec import structs

from elsabro.api.checkpoints.points import Point, point_at, present, summary_of
from elsabro.durable import log
from elsabro.engine import expiry
from elsabro.engine.checkpoints import retention
from elsabro.engine.checkpoints.labels import check_name, standalone
from elsabro.engine.files import Storage
from elsabro.engine.runtime import Runtime
from elsabro.model.checkpoints import (
    CheckpointDocument,
    CheckpointSummary,
    Difference,
    Forked,
    Patch,
    Pruned,
    Restored,
    Verification,
)
from elsabro.model.errors import BadInput, StoreError
from elsabro.model.ids import CheckpointId, RunId, TreeId
from elsabro.model.status import UNFINISHED, RunStatus
from elsabro.store import checkpoints, runs
from elsabro.store.database import Sql


class Checkpoints:
    """A checkpoint is given by its id, the start of its id, or its name (the newest so named)."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._read = runtime.store.read

    @property
    def _storage(self) -> Storage:
        return self._runtime.storage

    def report_progress(self, callback: Callable[[int, int], object] | None) -> None:
        """`callback` is told, in a thread, how many files and bytes a snapshot has read."""
        self._storage.on_progress = callback

    async def save(self, name: str | None = None, *, run: str | None = None) -> CheckpointDocument:
        """Save the files and the state of `run`.

        Without `run` it saves the checkout, and the newest unfinished run if that works in it.
        """
        check_name(name)
        runtime = self._runtime
        if run is None:
            run_id = self._read(_newest_in_place)
        else:
            run_id = self._read(lambda db: runs.find(db, run))
        with self._storage.in_use():
            await runtime.checkout.recover()
            now = await present(runtime, run_id)
            label = standalone(runtime, "MANUAL", now.label.tree, now.state, name)
            label = structs.replace(label, own_changes=run is not None)
            await runtime.store.write(lambda db: checkpoints.insert(db, label))
        return await self.show(label.id)

    async def list(
        self, run: str | None = None, *, limit: int | None = 20, offset: int = 0
    ) -> builtins.list[CheckpointSummary]:
        """Newest first, of one run or of the whole project."""
        if offset < 0 or (limit or 0) < 0:
            raise BadInput("INVALID_ARGUMENT", "`limit` or `offset` is below 0.", "Correct it.")

        def read(db: Sql) -> builtins.list[checkpoints.Stored]:
            return checkpoints.newest(db, runs.find(db, run) if run else None, limit, offset)

        return [summary_of(stored) for stored in self._read(read)]

    async def show(self, id: str) -> CheckpointDocument:
        from elsabro.api.checkpoints.documents import document_of

        return await document_of(self._runtime, point_at(self._runtime, id))

    export = show

    async def import_(self, data: bytes | str) -> CheckpointDocument:
        """Take in an exported document, to list, show and compare. It has no files."""
        from elsabro.api.checkpoints.importing import imported

        return await self.show(await imported(self._runtime, data))

    async def diff(self, a: str, b: str | None = None) -> Difference:
        """From `a` to `b`, or to the present."""
        from elsabro.api.checkpoints.documents import difference

        with self._storage.in_use():
            return await difference(self._runtime, *await self._ends(a, b))

    async def patches(
        self, a: str, b: str | None = None, *, paths: Sequence[str] | None = None
    ) -> builtins.list[Patch]:
        """The files of `diff`, or those among them that `paths` names, line by line."""
        from elsabro.workspace.patches import patches

        storage = self._storage
        with storage.in_use():
            old, new = (end.label.tree for end in await self._ends(a, b))
            if old is None or new is None:
                return []
            return await storage.in_thread(patches, storage.trees, old, new, paths)

    async def _ends(self, a: str, b: str | None) -> tuple[Point, Point]:
        first = point_at(self._runtime, a)
        if b is None:
            return first, await present(self._runtime, first.label.own_run)
        return first, point_at(self._runtime, b)

    async def restore(
        self,
        id: str,
        *,
        dry_run: bool = False,
        files_only: bool = False,
        state_only: bool = False,
        everything: bool = False,
    ) -> Restored:
        """Put the files, and the run, back. The present is first kept in a checkpoint.

        A run's checkpoint takes back that run's changes alone, unless `everything` is set.
        """
        from elsabro.api.checkpoints.restoring import restore

        return await restore(
            self._runtime,
            id,
            dry_run=dry_run,
            files=not state_only,
            state=not files_only,
            everything=everything,
        )

    async def rewind(self, run_id: RunId, node: str) -> Restored:
        """`resume --from`: return state and files to just before the node's latest visit."""
        from elsabro.api.checkpoints.restoring import rewind

        return await rewind(self._runtime, run_id, node)

    def undo_point(self, run_id: RunId) -> CheckpointId | None:
        """The checkpoint of the files as a run found them, if it has changed any since."""
        try:
            row = self._read(lambda db: runs.get(db, run_id))
            if not (row.here or row.isolated):
                return None
            labels = [s.label for s in self._read(lambda db: checkpoints.newest(db, run_id))]
            if not labels or labels[-1].event != "INIT":
                return None
            changed = self._storage.trees.changed_files(labels[-1].tree, labels[0].tree)
        except StoreError:  # this is advice, and must not hide what it is shown beside
            return None
        return labels[-1].id if changed else None

    async def fork(self, id: str, into: str | os.PathLike[str] | None = None) -> Forked:
        """A new project in `into`, by default beside this one, with the checkpoint's files and a
        PAUSED copy of its run."""
        from elsabro.api.checkpoints.forking import fork

        return await fork(self._runtime, point_at(self._runtime, id), into)

    async def delete(self, id: str) -> Pruned:
        """Delete a checkpoint, even a damaged one, and give back its space."""
        found = self._read(lambda db: checkpoints.find(db, id))
        await self._runtime.store.write(lambda db: checkpoints.delete(db, [found]))
        try:
            return Pruned([found], [], await self._storage.sweep())
        except StoreError as error:
            log.warning("No space was given back. %s", error)
            return Pruned([found], [], 0)

    async def prune(self, *, force: bool = False) -> Pruned:
        """Apply retention to all runs now, and give back the space that nothing refers to.

        An old run that has the only copy of some work is preserved, unless `force` is set.
        """
        runtime = self._runtime
        settings, now = runtime.settings.checkpointing, runtime.clock.now()
        expired = self._read(lambda db: retention.expired_runs(db, settings, now, anyones=True))
        preserved = [] if force else await expiry.holding_work(runtime, expired)
        ended = await expiry.delete(runtime, expired, preserved)
        labels = await runtime.store.write(
            lambda db: retention.trim_all(db, settings, now, but=set(preserved))
        )
        runtime.store.database.reclaim()
        await self._storage.drop_workspaces(self._runtime.sites, ended, idle_seconds=0)
        return Pruned(labels, ended, await self._storage.sweep(), preserved)

    async def verify(self, *, repair: bool = False) -> Verification:
        """Read every log, checkpoint and stored file. `repair` first stores the workspace's files
        anew, which mends those damaged ones that are still there."""
        from elsabro.api.checkpoints.verifying import verify

        runtime = self._runtime
        if repair:
            await runtime.checkout.scan(runtime.settings, rewrite=True)
        return await self._storage.in_thread(verify, runtime.store, self._storage.trees)


def _newest_in_place(db: Sql) -> RunId | None:
    newest = runs.latest_own(db, UNFINISHED - {RunStatus.QUEUED})
    return newest if newest and not runs.get(db, newest).isolated else None


async def changed_since(
    runtime: Runtime, run_id: RunId, tree: TreeId, workspace: str | None
) -> list[str]:
    """Paths of the run's files, or of those in a branch's `workspace`, that differ from `tree`."""
    storage = runtime.storage
    with storage.in_use():
        now = (await present(runtime, run_id, workspace)).label.tree
        return await storage.in_thread(storage.trees.changed_files, tree, now)


async def recover(runtime: Runtime) -> None:
    """On opening a project: finish a restore that a crash cut short.

    If that fails, commands that make room must still work. Those that need the files try again.
    """
    try:
        await runtime.checkout.recover()
    except StoreError as error:
        log.warning("A restore or a merge is unfinished. %s", error)

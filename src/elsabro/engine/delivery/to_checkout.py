"""Merging a run's work into the checkout."""

from typing import TYPE_CHECKING, Any

from msgspec import Struct, structs

from elsabro.engine.checkpoints.labels import standalone
from elsabro.engine.merging.merges import Merged, merge_into
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.ids import CheckpointId, RunId, TreeId
from elsabro.model.state import RunState
from elsabro.store import checkpoints, shared
from elsabro.store.database import Sql
from elsabro.workspace.merge import Side

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime

_KIND = "pulled"


class Delivered(Struct, frozen=True):
    """How much of a run's work one checkout has been given."""

    tree: TreeId
    """The run's files, as of the latest merge."""
    seq: int
    """The latest event of the run whose work has ever reached the checkout."""
    unfinished: tuple[TreeId, TreeId] | None = None
    """The checkout before and after that merge, until all of it is known to be written."""


_STORED: Any = Delivered | TreeId
"""Store format 1 has the tree alone."""


def delivered(db: Sql, run: RunId) -> Delivered | None:
    found = shared.get(db, _KIND, f"{run} {db.place}", _STORED)
    return _upgraded(found) if found else None


def delivered_trees(db: Sql, run: RunId) -> list[TreeId]:
    """The run's files as each checkout that shares the store has been given them, in full."""
    records = map(_upgraded, shared.starting_with(db, _KIND, f"{run} ", _STORED))
    return [record.tree for record in records if not record.unfinished]


def _upgraded(stored: Delivered | TreeId) -> Delivered:
    return Delivered(stored, 2**62) if isinstance(stored, str) else stored


def set_delivered(db: Sql, run: RunId, record: Delivered) -> None:
    shared.put(db, _KIND, f"{run} {db.place}", record)
    for tree in (record.tree, *(record.unfinished or ())):
        checkpoints.pin(db, run, tree)


class CheckoutDelivery:
    """The merge of `work`, which grew from `origin`, into the checkout."""

    def __init__(self, runtime: "Runtime", state: RunState, origin: TreeId, work: TreeId) -> None:
        self._runtime, self._state = runtime, state
        self._origin, self._work = origin, work
        self._settings = runtime.settings_of_run(state)
        self.undo: CheckpointId | None = None
        """Holds the checkout as it was, once a merge with `undoable` has written to it."""

    async def outstanding(self) -> tuple[TreeId, TreeId]:
        """The pair of trees whose difference the checkout has yet to get."""
        record = self._runtime.store.read(lambda db: delivered(db, self._state.id))
        if record is None:
            return self._origin, self._work
        if record.unfinished is None:
            return record.tree, self._work
        ours, result = record.unfinished
        merge = self._runtime.storage.merge
        return ours, (await merge(self._settings, record.tree, result, self._work, "theirs"))[0]

    async def merge(
        self,
        base: TreeId,
        theirs: TreeId,
        *,
        undoable: bool,
        favour: Side | None = None,
        source: Workspace | None = None,
    ) -> Merged:
        runtime, run, seq = self._runtime, self._state.id, self._state.seq

        async def store_plan(ours: TreeId, result: TreeId) -> None:
            undo = standalone(runtime, "ROLLBACK", ours, None) if undoable else None

            def write(db: Sql) -> None:
                if undo:
                    before = delivered(db, run) or Delivered(self._origin, 0)
                    pulled = run, before.tree, before.seq
                    checkpoints.insert(db, structs.replace(undo, merged=result, pulled=pulled))
                set_delivered(db, run, Delivered(self._work, seq, (ours, result)))

            await runtime.store.write(write)
            self.undo = undo.id if undo else None

        merged = await merge_into(
            runtime.checkout, self._settings, base, theirs, store_plan, favour, source
        )
        if favour or not merged.conflicts:
            await self.finish()
        return merged

    async def finish(self) -> None:
        """Record that the checkout has all of the work."""
        done = Delivered(self._work, self._state.seq)
        await self._runtime.store.write(lambda db: set_delivered(db, self._state.id, done))

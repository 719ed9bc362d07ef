"""Going back: `checkpoint restore` and `resume --from`.

One transaction holds the ROLLBACK checkpoint of the present, the run's return to the earlier
state, and the move of the checkout's files. So a crash leaves either nothing, or a move that is
finished by whoever opens the project next. A workspace follows its journal whenever it is entered.
"""

import os
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from elsabro import config, durable
from elsabro.api.checkpoints import files, timeline
from elsabro.api.checkpoints.files import FileRestore, Target, refuse_if_busy
from elsabro.api.checkpoints.points import history_of, point_at, settings_for
from elsabro.durable import log
from elsabro.engine import opening
from elsabro.engine.checkpoints.labels import standalone
from elsabro.engine.delivery.to_checkout import Delivered, delivered, set_delivered
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.checkpoints import HeadMove, LeftOut, Restored
from elsabro.model.errors import BadInput, Conflict, ElsabroError, StoreError
from elsabro.model.events import (
    Event,
    FilesChanged,
    Note,
    RunRestored,
    Source,
)
from elsabro.model.ids import CheckpointId, RunId
from elsabro.model.state import RunState, fold
from elsabro.model.status import RunStatus
from elsabro.store import checkpoints, runs
from elsabro.store.checkpoints import Label, Move, Stored
from elsabro.store.database import Sql
from elsabro.workspace.trees import file_delta, shown


@dataclass(frozen=True, slots=True)
class _Request:
    files: Target
    then: RunState | None
    state: bool = True
    """True if the run's state goes back."""
    stored: Stored | None = None
    source: Source | None = None
    """A later edition of the flow, which the run is to keep."""


async def restore(
    runtime: Runtime, given: str, *, dry_run: bool, files: bool, state: bool, everything: bool
) -> Restored:
    if not (files or state) or (everything and not files):
        message = "--state-only excludes --files-only and --everything."
        raise BadInput("INVALID_ARGUMENT", message, "Give one of them, or none.")
    point = point_at(runtime, given)
    tree, label = point.files(), point.label
    if not (files or point.state):
        message = f"{label.id} holds files alone, and no run's state."
        raise BadInput("INVALID_ARGUMENT", message, "Restore it without `--state-only`.")
    if not (point.state or runtime.store.read(lambda db: checkpoints.made_here(db, label.id))):
        raise runs.elsewhere(label.id)
    own_changes = label.own_changes and not everything
    merged = None if everything else label.merged
    target = Target(tree if files else None, label.created, own_changes, label.delivered, merged)
    return await _go_back(runtime, _Request(target, point.state, state, point.stored), dry_run)


async def rewind(runtime: Runtime, run_id: RunId, node: str) -> Restored:
    """The flow's own files stay as they are, since editing them is why people go back."""
    history = history_of(runtime, run_id)
    now = fold(run_id, history)
    step = timeline.latest_visit(now, node)
    then = fold(run_id, history[: step.seq - 1])
    tree, at = timeline.tree_before(step, then, history), history[step.seq - 1].at
    target = Target(tree, at, own_changes=True, untouched=_files_of(now.source, runtime))
    source = now.source if now.source != then.source else None
    return await _go_back(runtime, _Request(target, then, source=source), dry_run=False)


def _files_of(source: Source, runtime: Runtime) -> list[bytes]:
    own = [source.ref.rpartition(":")[0]] if source.kind == "python" else source.body["files"]
    paths = [*own, *config.paths(runtime.root), ".planning/flows", ".planning/agents"]
    return [os.fsencode(os.path.relpath(runtime.root / path, runtime.root)) for path in paths]


async def _go_back(runtime: Runtime, request: _Request, dry_run: bool) -> Restored:
    if then := request.then:
        runtime.store.read(lambda db: runs.check_reachable(db, then.id))
    async with AsyncExitStack() as held:
        held.enter_context(runtime.storage.in_use())
        run = None
        if not dry_run:
            await held.enter_async_context(runtime.checkout.changing())
            if request.files.tree and not (then and then.isolated):
                refuse_if_busy(runtime)
            if then:
                # Files in the checkout can be put back under a process that waits with its run.
                optional = not (request.state or then.isolated)
                with suppress(*[Conflict] * optional):
                    run = await held.enter_async_context(opening.claimed(runtime, then.id))
            if run and run.state.isolated:
                await run.folder.record(run, "", full=True)
            if run:
                await run.flush()
        return await _Restore(runtime, request, run).carry_out(dry_run)


class _Restore:
    def __init__(self, runtime: Runtime, request: _Request, run: LiveRun | None) -> None:
        self._runtime, self._request, self._run = runtime, request, run
        self._label = request.stored.label if request.stored else None
        then = request.then
        self._history: list[Event] = history_of(runtime, then.id) if then else []
        self._later = self._history[then.seq :] if then else []
        self._now = fold(then.id, self._history) if then else None
        self._settings = settings_for(runtime, self._now)

    async def carry_out(self, dry_run: bool) -> Restored:
        runtime, request, run, now = self._runtime, self._request, self._run, self._now
        arguments = (runtime, self._settings, request.files)
        if now and request.then and now.isolated:
            planned = await files.in_workspace(*arguments, now, request.then, self._later)
        else:
            planned = await files.in_checkout(*arguments, now, self._later)
        if dry_run:
            return self._report(planned, {}, None)
        if planned.move:
            await runtime.checkout.secure(self._settings, planned.in_checkout.changes)
            refuse_if_busy(runtime, run.id if run else None)
        undo = self._undo_label(planned)
        if run:
            self._take_run_back(run, planned, undo)
        try:
            move = planned.move or Move(planned.present, planned.present, [])
            left = await runtime.checkout.move(move, run, partial(self._record, planned, undo))
        finally:
            if run:
                await durable.reload_state(run)
        if run:
            await self._bring_files_in_line(run)
        return self._report(planned, left, undo.id)

    def _undo_label(self, planned: FileRestore) -> Label:
        run, now = self._run, self._now
        if run and now and planned.present != now.trees.get(None):
            run.storage.keep(run, planned.present)
            run.emit(FilesChanged("", planned.present, outside=files.edited_since(now)))
        label = standalone(self._runtime, "ROLLBACK", planned.present, run.state if run else None)
        had = planned.delivered[0].tree if planned.delivered else None
        own_changes = run is not None and self._request.files.own_changes
        return structs.replace(label, own_changes=own_changes, delivered=had)

    def _record(self, planned: FileRestore, undo: Label, db: Sql) -> None:
        if self._label and self._label.pulled:  # so that a later delivery brings that work again
            run, tree, seq = self._label.pulled
            if (record := delivered(db, run)) and runs.statuses(db, [run]):
                undo = structs.replace(undo, pulled=(run, record.tree, record.seq))
                set_delivered(db, run, Delivered(tree, seq))
        checkpoints.insert(db, undo)
        if planned.delivered and self._now:
            set_delivered(db, self._now.id, planned.delivered[1])
        elif planned.move:
            # What this restore itself puts there, its undo must be free to take away.
            made = [os.fsencode(c.path) for c in planned.changes if c.before is None]
            checkpoints.stop_preserving(db, made)
            preserved = [*planned.unseen, *planned.in_checkout.newly_preserved]
            checkpoints.preserve(db, preserved, planned.result, undo.created)
        if self._request.state and self._request.then:
            self._mark_left_behind(db, self._request.then, undo.created)

    def _take_run_back(self, run: LiveRun, planned: FileRestore, undo: Label) -> None:
        request = self._request
        data = {"checkpointId": undo.id, "event": undo.event, "name": None}
        run.emit(Note("checkpoint.saved", data=data))
        if request.state and request.then:
            self._take_state_back(run, request.then)
        run.storage.keep(run, planned.result)
        run.emit(FilesChanged("", planned.result))
        if run.state.isolated and isinstance(run.folder, Workspace) and self._now:
            # The workspace's memos go with its files.
            then = request.then if request.then and request.files.tree else self._now
            run.folder.follow_restore(then, keep_build=not request.state, safe=planned.present)

    def _take_state_back(self, run: LiveRun, then: RunState) -> None:
        label = self._label
        # A ROLLBACK that a fallback took in the middle of a call is a checkpoint like any other.
        undoes = bool(label and label.event == "ROLLBACK" and then.status is not RunStatus.ACTIVE)
        if undoes:
            forget = [] if then.over else timeline.used_approvals(then, self._later)
        else:
            forget = timeline.to_forget(then, self._later)
        event = RunRestored(then.seq, label.id if label else None, forget, undoes)
        durable.record_restore(run, event, then, self._request.source)

    async def _bring_files_in_line(self, run: LiveRun) -> None:
        """Reset the workspace now, so that a person finds it as the checkpoint has it."""
        if not isinstance(workspace := run.folder, Workspace):
            run.emit(FilesChanged("", await run.runtime.checkout.snapshot(run)))
            return
        try:
            if run.state.over or run.state.remote:
                await workspace.close()
            else:
                await workspace.enter()
                await workspace.rest()
        except StoreError:
            raise
        except ElsabroError as error:
            log.warning("The workspace is not reset yet; `resume` tries again. %s", error)
        finally:
            await run.runtime.processes.end(run.id)

    def _mark_left_behind(self, db: Sql, then: RunState, now: float) -> None:
        own, way = self._request.stored, self._history[: then.seq]
        changes: list[tuple[float | None, CheckpointId]] = []
        for stored in checkpoints.up_to(db, then.id):
            later = own is not None and stored.number > own.number
            behind = later or not timeline.leads_to(way, stored.label.seq)
            if behind != (stored.rolled_back is not None):
                changes.append((now if behind else None, stored.label.id))
        checkpoints.set_rolled_back(db, changes)

    def _report(
        self, planned: FileRestore, left: dict[str, str], undo: CheckpointId | None
    ) -> Restored:
        request, label, now = self._request, self._label, self._now
        preserved = {c.path: why for c, why in planned.in_checkout.preserved if c.is_file} | left
        written = file_delta(c for c in planned.in_checkout.changes if c.path not in left)
        isolated, head = bool(now and now.isolated), self._runtime.checkout.head()
        head_matters = label and label.head != head and (planned.move or not isolated)
        return Restored(
            checkpoint_id=label.id if label else None,
            session_id=request.then.id if request.then and request.state else None,
            undo_checkpoint_id=undo,
            dry_run=undo is None,
            files=file_delta(planned.changes) if isolated else written,
            checkout=written,
            kept=planned.kept,
            spared=[LeftOut(shown(path), why) for path, why in preserved.items()],
            not_undone=timeline.irreversible(now, self._later) if now else [],
            head_moved=HeadMove(label.head, head) if label and head_matters else None,
            remote=bool(now and now.remote),
        )

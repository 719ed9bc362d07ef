"""A checkpoint, or the present, together with the run's history up to it."""

from dataclasses import dataclass

from msgspec import structs

from elsabro.engine.checkpoints.labels import standalone
from elsabro.engine.runtime import Runtime
from elsabro.model.checkpoints import CheckpointSummary
from elsabro.model.errors import Conflict
from elsabro.model.events import Event, RunStopped, StepFinished
from elsabro.model.ids import RunId, TreeId
from elsabro.model.keys import lineage
from elsabro.model.settings import Settings
from elsabro.model.state import RunState, fold
from elsabro.model.status import RunStatus
from elsabro.model.time import moment
from elsabro.model.workspaces import ROOT
from elsabro.store import checkpoints, events, runs
from elsabro.store.checkpoints import Label, Stored
from elsabro.store.database import Sql, damaged

_AT_THE_END_OF_A_NODE = ("FILE_MODIFY", "AGENT_COMPLETE", "PHASE_COMPLETE", "WAVE_COMPLETE")
_MAX_WRAPPERS = 4


@dataclass(frozen=True, slots=True)
class Point:
    stored: Stored
    history: list[Event]
    state: RunState | None

    @property
    def label(self) -> Label:
        return self.stored.label

    def files(self) -> TreeId:
        if self.label.tree is None:
            raise Conflict(
                "NO_FILES",
                f"{self.label.id} was imported, and an import has no files and no run.",
                "It can be listed, shown and compared. Restore it where it was made.",
            )
        return self.label.tree


def point_at(runtime: Runtime, given: str) -> Point:
    def read(db: Sql) -> Point:
        stored = checkpoints.get(db, given)
        label = stored.label
        if label.own_run is None:
            return Point(stored, [], None)
        history = events.read(db, runs.get(db, label.own_run), until=label.seq + _MAX_WRAPPERS)
        if len(history) < label.seq:
            raise damaged(f"the log of {label.run} ends before {label.id}")
        state = fold(label.own_run, history[: label.seq])
        if label.event in _AT_THE_END_OF_A_NODE:
            _finish_node(state, label.key, history[label.seq :])
        return Point(stored, history[: state.seq], state)

    return runtime.store.read(read)


def _finish_node(state: RunState, key: str, following: list[Event]) -> None:
    """Such a checkpoint is taken inside its node, whose end is the next thing to be logged."""
    for event in following:
        if not (isinstance(event, StepFinished) and event.key in lineage(key) and not event.error):
            return
        state.apply(event)
        if state.steps[event.key].node:
            return


def history_of(runtime: Runtime, run_id: RunId) -> list[Event]:
    return runtime.store.read(lambda db: events.read(db, runs.get(db, run_id)))


def settings_for(runtime: Runtime, state: RunState | None) -> Settings:
    """The run's own, with all that the project has come to ignore since the run began."""
    if state is None:
        return runtime.settings
    settings = runtime.settings_of_run(state)
    own = settings.workspace.ignore
    ignore = (*own, *(rule for rule in runtime.settings.workspace.ignore if rule not in own))
    return structs.replace(settings, workspace=structs.replace(settings.workspace, ignore=ignore))


async def present(runtime: Runtime, run_id: RunId | None, workspace: str | None = None) -> Point:
    """The checkout, a run, or the `workspace` of one of its parallel branches, as it is now.

    The state is read first, so the files hold the work of every step that it calls done.
    """
    history, state = [], None
    if run_id:
        if (own := runtime.live.get(run_id)) and not own.stopping:
            await own.flush()
        history = history_of(runtime, run_id)
        state = fold(run_id, history)
        if not state.placed:
            message = f"{run_id} has never started, so it has no files."
            raise Conflict("NO_FILES", message, f"See `elsabro status {run_id}`.")
        row = runtime.store.read(lambda db: runs.get(db, run_id))
        if not row.live:
            _note_death(state)
    settings = settings_for(runtime, state)
    if state and (workspace or state.isolated or not row.here):
        from elsabro.engine.workspaces.stored import StoredWorkspace

        tree, _ = await StoredWorkspace(runtime, state, workspace or ROOT).look(settings)
    else:
        tree = (await runtime.checkout.scan(settings, state.first_tree if state else None)).tree
    label = standalone(runtime, "MANUAL", tree, state)
    return Point(Stored(0, label, "", None), history, state)


def _note_death(state: RunState) -> None:
    if state.status is RunStatus.ACTIVE:
        state.apply(RunStopped(RunStatus.INTERRUPTED))
        state.seq -= 1


def summary_of(stored: Stored) -> CheckpointSummary:
    label = stored.label
    return CheckpointSummary(
        label.id,
        label.run,
        label.name,
        moment(label.created),
        label.event,
        label.phase,
        stored.status,
    )

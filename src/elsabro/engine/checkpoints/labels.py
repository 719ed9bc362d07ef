"""Making a checkpoint."""

from typing import TYPE_CHECKING

from msgspec import structs

from elsabro.engine import files
from elsabro.engine.checkpoints import retention
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current_or_none
from elsabro.model.errors import BadInput
from elsabro.model.events import Note
from elsabro.model.ids import CheckpointId, InterruptId, TreeId, new_id
from elsabro.model.progress import current_phase
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.store import checkpoints
from elsabro.store.checkpoints import SOLE_COPIES, Label
from elsabro.store.database import Sql

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime

_MAX_NAME = 200


def wanted(run: LiveRun, event: str) -> bool:
    if event in SOLE_COPIES or event == "MANUAL":
        return run.store.folder is not None
    if not (files.watched(run) and run.settings.checkpointing.enabled):
        return False
    automatic = run.settings.checkpointing.auto_save
    if event == "INTERVAL":
        return automatic.enabled and automatic.interval_minutes > 0
    return event in ("INIT", "INTERRUPT") or (automatic.enabled and event in automatic.triggers)


def new_checkpoint_id() -> CheckpointId:
    return CheckpointId(new_id("chk"))


def check_name(name: str | None) -> None:
    if name is not None and not (name.strip() and name.isprintable() and len(name) <= _MAX_NAME):
        raise BadInput(
            "INVALID_ARGUMENT",
            f"{name[:_MAX_NAME]!r} cannot be the name of a checkpoint.",
            f"Give it one line of at most {_MAX_NAME} characters.",
        )


def standalone(
    runtime: "Runtime",
    event: str,
    tree: TreeId | None,
    state: RunState | None,
    name: str | None = None,
) -> Label:
    """A label made from outside a run, of its stored state, or of files alone."""
    return Label(
        id=new_checkpoint_id(),
        event=event,
        created=round(runtime.clock.now(), 3),
        status=state.status if state else RunStatus.COMPLETE,
        tree=tree,
        run=state.id if state else None,
        seq=state.seq if state else 0,
        name=name,
        phase=current_phase(state) if state else None,
        head=runtime.checkout.head(),
    )


def label(
    run: LiveRun,
    event: str,
    tree: TreeId,
    *,
    checkpoint: CheckpointId | None = None,
    name: str | None = None,
    question: InterruptId | None = None,
    at_stop: bool = False,
) -> CheckpointId:
    """Make a checkpoint of the run's present state and `tree`. It is stored with the next commit.

    With `at_stop`, the state is the one that the run is left in, so it knows what to retry.
    """
    scope = current_or_none()
    scope = scope if scope and scope.run is run else None
    checkpoint, key = checkpoint or new_checkpoint_id(), scope.key if scope else ""
    state, name, track = run.state, run.secrets.redact(name), run.storage.track(run)
    if event not in ("INIT", "INTERRUPT"):  # those come with events of their own
        data = {"checkpointId": checkpoint, "event": event, "name": name}
        run.emit(Note("checkpoint.saved", key, data))
    made = Label(
        id=checkpoint,
        event=event,
        created=round(run.clock.now(), 3),
        status=RunStatus.PAUSED if question else state.status,
        tree=tree,
        run=run.id,
        seq=state.seq,
        key=key,
        name=name,
        phase=scope.options.phase if scope else current_phase(state),
        question=question,
        head=run.runtime.checkout.head(),
        own_changes=True,
        outside_edits=track.unsaved_edits and event not in SOLE_COPIES,
    )

    def write(db: Sql) -> None:
        ended = {"seq": state.seq, "status": state.status} if at_stop else {}
        checkpoints.insert(db, structs.replace(made, **ended))
        if event != "INIT":
            retention.trim(db, run.id, run.settings.checkpointing, made.created)

    run.attach(write)
    track.last_saved = (tree, len(state.steps))
    track.unsaved_edits &= not made.outside_edits
    return checkpoint

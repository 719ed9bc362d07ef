"""A fork is a project of its own, so nothing that it does can touch the one that it came from."""

import os
import stat
from pathlib import Path

from msgspec import structs

from elsabro import durable
from elsabro.api.checkpoints import timeline
from elsabro.api.checkpoints.points import Point, history_of
from elsabro.config import load_config, parse_settings
from elsabro.engine.checkpoints.labels import new_checkpoint_id
from elsabro.engine.runtime import Runtime
from elsabro.model.checkpoints import Forked
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.events import (
    Asked,
    Event,
    FilesChanged,
    Note,
    RunCreated,
    RunPlaced,
    RunRestored,
)
from elsabro.model.ids import RunId, TreeId, new_id
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.workspaces import WorkspacePlan
from elsabro.store import blobs, checkpoints, location, open_store
from elsabro.store.checkpoints import Label
from elsabro.store.database import Sql
from elsabro.store.folder import IN_CHECKOUT
from elsabro.workspace.objects import Objects
from elsabro.workspace.sites import remove_tree
from elsabro.workspace.write import write_tree

_DRAFT = ".elsabro-unfinished-fork"
"""A fork is built in here, so one that is killed leaves nothing that could be taken for whole."""


async def fork(runtime: Runtime, point: Point, into: str | os.PathLike[str] | None) -> Forked:
    storage, root, now = runtime.storage, runtime.root, round(runtime.clock.now(), 3)
    run_id = RunId(new_id("run")) if point.state else None
    label = Label(new_checkpoint_id(), "INIT", now, RunStatus.PAUSED, point.files(), run_id)
    beside = root.with_name(f"{root.name}-fork-{label.id[4:10]}")
    folder = beside if into is None else Path(into).resolve()
    draft = folder / _DRAFT
    _check_empty(folder)
    await storage.to_the_end(remove_tree, draft)
    try:
        await storage.to_the_end(write_tree, storage.trees, point.files(), draft)
        (draft / ".planning").mkdir(exist_ok=True)
        await _fill_store(runtime, point, label, draft)
        _move_up(draft)
    finally:
        await storage.to_the_end(remove_tree, draft)
    return Forked(point.label.id, run_id, str(folder))


async def _fill_store(runtime: Runtime, point: Point, label: Label, draft: Path) -> None:
    state, storage = point.state, runtime.storage
    kept = {point.files()} | (
        runtime.store.read(lambda db: checkpoints.pins(db, state.id)) if state else set()
    )
    settings = parse_settings(load_config(draft))
    url = os.environ.get("ELSABRO_STORE") if runtime.store.on_server else None
    directory = settings.checkpointing.storage.directory
    if (
        directory is None
    ):  # inside a repository, the fork's first command moves it into git's folder
        directory = IN_CHECKOUT
        location.set_aside(draft.parent)
    # A store that lies outside knows the project by the place that it will have.
    inside = Path(os.path.normpath(draft / os.path.expanduser(directory))).is_relative_to(draft)
    store = open_store(draft if inside else draft.parent, directory, url or settings.cluster.store)
    try:
        objects = Objects(store.sibling("blobs", blobs.MIGRATIONS))
        compress = settings.checkpointing.storage.compression
        await storage.to_the_end(storage.trees.copy_to, objects, kept, compress)
        if state and label.run:
            journal = _journal(runtime, point, state, label.run, label.created, draft.parent)
            phase = point.label.phase
            label = structs.replace(label, seq=len(journal), phase=phase, own_changes=True)
            await store.write(lambda db: _insert_run(db, label, state.source.name, journal, kept))
        else:
            await store.write(lambda db: checkpoints.insert(db, label))
    finally:
        await store.close()


def _move_up(draft: Path) -> None:
    """`.planning` goes last, since it makes the folder a project."""
    for path in sorted(draft.iterdir(), key=lambda path: path.name == ".planning"):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode):
            path.chmod(stat.S_IRWXU)  # a read-only folder cannot be moved
        moved = path.rename(draft.parent / path.name)
        if stat.S_ISDIR(mode):
            moved.chmod(mode)


def _check_empty(folder: Path) -> None:
    try:
        if set(os.listdir(folder)) - {_DRAFT}:
            hint = "Name a folder that is empty, or not there yet."
            raise Conflict("FOLDER_NOT_EMPTY", f"{folder} is not empty.", hint)
    except FileNotFoundError:
        pass
    except OSError as error:
        message = f"Cannot fork into {folder}: {error.strerror}."
        raise BadInput("INVALID_ARGUMENT", message, "Name another folder.") from error


def _journal(
    runtime: Runtime, point: Point, state: RunState, run_id: RunId, now: float, folder: Path
) -> list[Event]:
    """The parent's events up to the checkpoint, ended as a restore to it would end them.

    The fork's run works in place, since the fork's own files are the checkpoint's.
    """
    forget = timeline.to_forget(state, history_of(runtime, state.id)[state.seq :])
    plan = WorkspacePlan(checkout=str(folder), has_sandbox=state.workspace.has_sandbox)

    def own(event: Event) -> Event:
        if isinstance(event, RunCreated | RunPlaced):
            return structs.replace(event, remote=False, workspace=plan)
        if isinstance(event, Asked):
            return structs.replace(event, interrupt=structs.replace(event.interrupt, run_id=run_id))
        return event

    origin = {"sessionId": state.id, "checkpointId": point.label.id}
    return [
        *map(own, point.history),
        RunRestored(state.seq, point.label.id, forget, at=now),
        FilesChanged("", point.files(), at=now),
        Note("run.forked", data=origin, at=now),
    ]


def _insert_run(db: Sql, label: Label, flow: str, journal: list[Event], trees: set[TreeId]) -> None:
    assert label.run is not None
    durable.insert_paused_run(db, label.run, flow, journal, label.created)
    for tree in trees:
        checkpoints.pin(db, label.run, tree)
    checkpoints.insert(db, label)

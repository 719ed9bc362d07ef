"""Retention: deleting automatic checkpoints that are too many or too old, and runs long ended."""

from collections.abc import Collection

from elsabro.model.ids import CheckpointId, RunId
from elsabro.model.status import ENDED, RunStatus
from elsabro.model.storage import Checkpointing
from elsabro.store import checkpoints, events, interrupts, runs, tasks
from elsabro.store.database import Sql

DAY = 86400
_RESUMABLE = (RunStatus.INTERRUPTED, RunStatus.FAILED)


def trim(db: Sql, run: RunId | None, settings: Checkpointing, now: float) -> list[CheckpointId]:
    oldest = now - settings.storage.retention_days * DAY
    gone = checkpoints.surplus(db, run, settings.storage.max_checkpoints, oldest)
    checkpoints.delete(db, gone)
    return gone


def expired_runs(
    db: Sql, settings: Checkpointing, now: float, *, anyones: bool = False
) -> list[runs.RunRow]:
    """Return the runs that are old enough to delete.

    Those of other workspaces count only with `anyones`.
    """
    oldest = now - settings.storage.retention_days * DAY
    if not runs.any_idle_since(db, oldest):
        return []
    stopped = (*ENDED, RunStatus.INTERRUPTED, RunStatus.ACTIVE)
    rows = [r for r in runs.newest(db, statuses=stopped) if not r.live and (r.mine or anyones)]
    resumable = [row.id for row in rows if row.shown_status in _RESUMABLE]
    kept = {*resumable[: settings.recovery.keep_interrupted_sessions]}
    kept |= checkpoints.runs_to_keep(db, oldest)
    kept |= tasks.unlanded(db) & {r.id for r in rows if r.status is RunStatus.COMPLETE and r.branch}
    return [row for row in rows if row.updated < oldest and row.id not in kept]


def trim_all(
    db: Sql, settings: Checkpointing, now: float, *, but: Collection[RunId]
) -> list[CheckpointId]:
    owners = (run for run in checkpoints.runs_with_checkpoints(db) if run not in but)
    return [gone for run in owners for gone in trim(db, run, settings, now)]


def delete_runs(db: Sql, gone: list[runs.RunRow]) -> list[RunId]:
    for row in gone:
        events.delete(db, row.number)
        interrupts.delete(db, row.id)
        runs.delete(db, row.number)
    checkpoints.forget_runs(db, [row.id for row in gone])
    return [row.id for row in gone]

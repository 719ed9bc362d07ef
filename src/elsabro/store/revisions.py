"""Cheap values that change whenever a part of the store does, for those who watch it."""

from elsabro.model.ids import RunId
from elsabro.store import events, runs
from elsabro.store.database import Row, Sql


def of_questions(db: Sql, now: float) -> list[Row]:
    return db.rows("SELECT id FROM interrupts WHERE due > ? ORDER BY id", now)


def of_run(db: Sql, run_id: RunId) -> object:
    return _progress(db, runs.get(db, run_id))


def of_runs(db: Sql) -> object:
    """Return a value that changes with any run.

    A run changes only while it is owned, and each claim raises its epoch.

    The exception is `pull`, which can give any run a branch.
    """
    whole = db.rows("SELECT count(*), max(number), sum(epoch), count(branch) FROM runs")
    return whole, [_progress(db, row) for row in runs.owned(db)]


def of_checkpoints(db: Sql) -> object:
    return db.rows(
        "SELECT count(*), max(number), max(created), count(rolled_back) FROM checkpoints"
    )


def _progress(db: Sql, row: runs.RunRow) -> object:
    return row.live, row.status, row.branch, events.last_commit(db, row.number)

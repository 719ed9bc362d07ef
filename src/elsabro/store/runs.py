"""The table of runs: who owns each, and enough about it to list it."""

from collections.abc import Collection

from msgspec import Struct

from elsabro.model.errors import BadInput, Conflict
from elsabro.model.ids import RunId
from elsabro.model.status import RunStatus
from elsabro.store.database import NO_LIMIT, Row, Sql
from elsabro.store.lookup import find_id

_UNDER_WAY = (RunStatus.ACTIVE, RunStatus.INTERRUPTED)
_COLUMNS = """number, id, flow, status, updated, seq, epoch, owner, cancel, summary, queue, place,
    isolated, branch, checked_out"""


class RunRow(Struct, frozen=True):
    number: int
    id: RunId
    flow: str
    status: RunStatus
    updated: float
    seq: int
    """The journal has at least this many events."""
    epoch: int
    owner: int | None
    cancel: str | None
    """The reason, if someone has asked to cancel it."""
    summary: bytes | None
    queue: str | None
    """The task queue of its workers, if it is a remote run."""
    mine: bool
    """True if it was started from this workspace."""
    held: bool
    """True if its owner is alive."""
    isolated: bool
    branch: str | None
    """The git branch that holds its result."""
    checked_out: str | None
    """For a run in place: the branch that its steps left checked out, or "" for a detached HEAD."""

    @property
    def here(self) -> bool:
        """True if this checkout is to run it, and not another checkout or the workers."""
        return self.mine and self.queue is None

    @property
    def live(self) -> bool:
        """True if a process owns it, or the next free worker will."""
        return self.held or (self.queue is not None and self.status in _UNDER_WAY)

    def awaits_worker(self, due: float | None, now: float) -> bool:
        """True if a worker should take it now.

        `due` is when an answer or a deadline ends its pause.
        """
        woken = self.status is RunStatus.PAUSED and due is not None and due <= now
        return self.queue is not None and not self.held and (woken or self.status in _UNDER_WAY)

    @property
    def shown_status(self) -> RunStatus:
        died = self.status is RunStatus.ACTIVE and not self.live
        return RunStatus.INTERRUPTED if died else self.status


def _select(db: Sql, clause: str, *parameters: object) -> list[RunRow]:
    rows = db.rows(f"SELECT {_COLUMNS} FROM runs {clause}", *parameters)
    alive = set(filter(db.alive, {row[7] for row in rows} - {None}))
    return [_run_row(row, db.place, alive) for row in rows]


def _run_row(row: Row, own_place: str, alive: set[int]) -> RunRow:
    number, id, flow, stored, updated, seq, epoch, owner, cancel, summary, queue, place = row[:12]
    isolated, branch, checked_out = row[12:]
    status, mine, held = RunStatus(stored), place == own_place, owner in alive
    return RunRow(
        *(number, id, flow, status, updated, seq, epoch, owner, cancel, summary, queue),
        *(mine, held, bool(isolated), branch, checked_out),
    )


def find(db: Sql, given: str) -> RunId:
    return RunId(find_id(db, "runs", "run_", given, "run", "elsabro runs"))


def get(db: Sql, run_id: RunId) -> RunRow:
    rows = _select(db, "WHERE id = ?", run_id)
    if not rows:
        raise BadInput("NOT_FOUND", f"There is no run {run_id!r}.", "See `elsabro runs`.")
    return rows[0]


def newest(
    db: Sql, limit: int | None = None, offset: int = 0, statuses: Collection[RunStatus] = ()
) -> list[RunRow]:
    where = f"WHERE status IN ({', '.join('?' * len(statuses))})" if statuses else ""
    page = (NO_LIMIT if limit is None else limit, offset)
    return _select(db, f"{where} ORDER BY number DESC LIMIT ? OFFSET ?", *map(str, statuses), *page)


def latest_own(
    db: Sql,
    statuses: Collection[RunStatus],
) -> RunId | None:
    """The newest of the runs that were started from this checkout."""
    query = f"""SELECT id FROM runs WHERE place = ? AND status IN ({", ".join("?" * len(statuses))})
        ORDER BY number DESC LIMIT 1"""
    rows = db.rows(query, db.place, *map(str, statuses))
    return RunId(rows[0][0]) if rows else None


def statuses(db: Sql, ids: Collection[RunId]) -> dict[RunId, RunStatus]:
    """Return the statuses of those of the runs that exist."""
    query = "SELECT id, status FROM runs WHERE id = ?"
    return {id: RunStatus(status) for run in ids for id, status in db.rows(query, run)}


def versions(db: Sql) -> dict[RunId, tuple[int, int, bool]]:
    """Each run's epoch, its length, and whether it has an owner. Only an owned run changes unseen."""
    rows = db.rows("SELECT id, epoch, seq, owner FROM runs")
    return {id: (epoch, seq, owner is not None) for id, epoch, seq, owner in rows}


def under_way(db: Sql, queue: str) -> set[RunId]:
    """The runs that those workers have, or are about to take."""
    query = "SELECT id FROM runs WHERE queue = ? AND status IN (?, ?)"
    return {run_id for (run_id,) in db.rows(query, queue, *map(str, _UNDER_WAY))}


def awaiting_worker(db: Sql, queue: str, now: float) -> list[RunRow]:
    clause = """WHERE queue = ? AND (status IN (?, ?)
        OR status = 'PAUSED' AND id IN (SELECT run FROM interrupts WHERE due <= ?))
        ORDER BY updated"""
    return [row for row in _select(db, clause, queue, *map(str, _UNDER_WAY), now) if not row.held]


def owned(db: Sql) -> list[RunRow]:
    """Runs that have an owner, alive or not."""
    return _select(db, "WHERE owner IS NOT NULL")


def any_idle_since(db: Sql, time: float) -> bool:
    """Whether any run that is not paused was last changed before then."""
    query = "SELECT 1 FROM runs WHERE updated < ? AND status <> 'PAUSED' LIMIT 1"
    return bool(db.rows(query, time))


def insert(db: Sql, run_id: RunId, flow: str, owner: int, now: float) -> int:
    """Add a run with epoch 1, and return its number."""
    number: int = db.rows("SELECT coalesce(max(number), 0) + 1 FROM runs")[0][0]
    db.rows(
        "INSERT INTO runs (number, id, flow, status, updated, seq, epoch, owner, place)"
        " VALUES (?, ?, ?, 'INIT', ?, 0, 1, ?, ?)",
        *(number, run_id, flow, now, owner, db.place),
    )
    return number


def claim(db: Sql, run_id: RunId, owner: int, *, force: bool = False) -> RunRow:
    """Take the run, which ends every earlier owner's right to write. Returns the row as it was."""
    row = get(db, run_id)
    if row.held and row.owner != owner and not force:
        raise busy(run_id)
    db.rows("UPDATE runs SET owner = ?, epoch = epoch + 1 WHERE number = ?", owner, row.number)
    return row


def busy(run_id: RunId) -> Conflict:
    return Conflict(
        "RUN_BUSY",
        f"{run_id} is being run by a process that is still alive.",
        f"Watch it with `elsabro logs {run_id} --follow`, or `elsabro cancel {run_id}`.",
    )


def check_reachable(db: Sql, run_id: RunId) -> None:
    """Raise unless the run can be resumed or restored from here: its files are here, or it is
    remote."""
    if not ((row := get(db, run_id)).mine or row.queue):
        raise elsewhere(run_id)


def elsewhere(what: str) -> Conflict:
    return Conflict(
        "OTHER_WORKSPACE",
        f"{what} belongs to another workspace that shares this store.",
        "Do it there, or make a copy here with `elsabro checkpoint fork`.",
    )


def lost(run_id: RunId) -> Conflict:
    return Conflict(
        "OWNERSHIP_LOST",
        f"Another process has taken over {run_id}.",
        f"See `elsabro status {run_id}`.",
    )


def check_epoch(db: Sql, run_id: RunId, number: int, epoch: int) -> None:
    if db.rows("SELECT epoch, id FROM runs WHERE number = ?", number) != [(epoch, run_id)]:
        raise lost(run_id)


def set_status(db: Sql, run_id: RunId, status: RunStatus, now: float) -> None:
    db.rows("UPDATE runs SET status = ?, updated = ? WHERE id = ?", str(status), now, run_id)


def release(
    db: Sql, run_id: RunId, status: RunStatus, now: float, seq: int, summary: bytes | None
) -> None:
    db.rows(
        "UPDATE runs SET owner = NULL, status = ?, updated = ?, seq = ?, summary = ? WHERE id = ?",
        *(str(status), now, seq, summary, run_id),
    )


def set_isolated(db: Sql, run_id: RunId, queue: str | None) -> None:
    db.rows("UPDATE runs SET isolated = 1, queue = ? WHERE id = ?", queue, run_id)


def set_branch(db: Sql, run_id: RunId, branch: str | None) -> None:
    db.rows("UPDATE runs SET branch = ? WHERE id = ?", branch, run_id)


def set_checked_out(db: Sql, run_id: RunId, branch: str) -> None:
    db.rows("UPDATE runs SET checked_out = ? WHERE id = ?", branch, run_id)


def set_cancel(db: Sql, run_id: RunId, reason: str | None) -> None:
    db.rows("UPDATE runs SET cancel = ? WHERE id = ?", reason, run_id)


def heartbeat(db: Sql, run_id: RunId, now: float) -> None:
    db.rows("UPDATE runs SET updated = ? WHERE id = ? AND owner IS NOT NULL", now, run_id)


def signals(db: Sql, owner: int) -> dict[RunId, tuple[int, str | None]]:
    """The epoch, and any request to cancel, of each run that `owner` holds."""
    rows = db.rows("SELECT id, epoch, cancel FROM runs WHERE owner = ?", owner)
    return {run_id: (epoch, cancel) for run_id, epoch, cancel in rows}


def disown(db: Sql, run_id: RunId, epoch: int) -> None:
    """Let go of a run that cannot be released in good order. It reads as if its owner had died."""
    db.rows("UPDATE runs SET owner = 0 WHERE id = ? AND epoch = ?", run_id, epoch)


def delete(db: Sql, number: int) -> None:
    db.rows("DELETE FROM runs WHERE number = ?", number)

"""A checkpoint is a label: a place in a journal and a tree. Beside the labels are the other things
that keep a tree alive, and what restores must remember."""

from hashlib import sha256

import msgspec
from msgspec import Struct

from elsabro.model.checkpoints import ROLLED_BACK
from elsabro.model.ids import CheckpointId, InterruptId, RunId, TreeId
from elsabro.store.database import NO_LIMIT, Row, Sql, damaged
from elsabro.store.lookup import find_id

SOLE_COPIES = ("ROLLBACK", "UNMERGED")
"""The events of checkpoints that hold work found nowhere else."""
_OUTSIDE_EDITS = "OUTSIDE_EDITS"


class Label(Struct, frozen=True, omit_defaults=True):
    id: CheckpointId
    event: str
    created: float
    status: str
    tree: TreeId | None = None
    run: RunId | None = None
    seq: int = 0
    key: str = ""
    """The step in which it was taken."""
    name: str | None = None
    phase: str | None = None
    question: InterruptId | None = None
    head: str | None = None
    """The commit that git had checked out."""
    document: str | None = None
    """The whole of an imported checkpoint, whose `run` is not a run of this store."""
    own_changes: bool = False
    """True if restoring it takes back the run's changes alone, and not the whole checkout."""
    outside_edits: bool = False
    """True if it is the first to hold edits that no step made. It then lasts as long as its run."""
    merged: TreeId | None = None
    """For the checkpoint that undoes a merge into the checkout: what that merge left there."""
    delivered: TreeId | None = None
    """For the checkpoint that undoes a restore: the files of the run that the checkout had."""
    pulled: tuple[RunId, TreeId, int] | None = None
    """For the checkpoint that undoes a merge into the checkout, or undoes that undoing: the run,
    and the files and latest event of it that the checkout had been given."""

    @property
    def own_run(self) -> RunId | None:
        return None if self.document else self.run

    @property
    def reason(self) -> str:
        """Its event for the purpose of retention, in which an imported checkpoint counts as one
        that was asked for."""
        if self.document:
            return "MANUAL"
        return _OUTSIDE_EDITS if self.outside_edits else self.event


class Stored(Struct, frozen=True):
    number: int
    label: Label
    hash: str
    rolled_back: float | None

    @property
    def status(self) -> str:
        return self.label.status if self.rolled_back is None else ROLLED_BACK


class Move(Struct, frozen=True):
    source: TreeId
    target: TreeId
    left_out: list[bytes]
    """Paths that differ between the two trees, and are not to be touched."""


_COLUMNS = "number, id, label, hash, rolled_back"
_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Label).decode


def _is_whole(row: Row) -> bool:
    return isinstance(row[2], bytes) and sha256(row[2]).hexdigest() == row[3]


def _stored(row: Row) -> Stored:
    number, checkpoint, data, digest, rolled_back = row
    if not _is_whole(row):
        raise damaged(f"{checkpoint} does not match its hash")
    return Stored(number, _decode(data), digest, rolled_back)


def insert(db: Sql, label: Label) -> None:
    data = _encode(label)
    db.rows(
        "INSERT INTO checkpoints VALUES ((SELECT coalesce(max(number), 0) + 1 FROM checkpoints),"
        " ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?)",
        *(label.id, label.own_run, label.name, label.reason, label.created, label.question),
        *(label.tree, data, sha256(data).hexdigest(), db.place),
    )


def find(db: Sql, given: str) -> CheckpointId:
    """Find a checkpoint by its id, by its name (the newest, this workspace's first), or by the
    start of its id."""
    for column in ("id", "name") if given.isprintable() else ():
        query = f"SELECT id FROM checkpoints WHERE {column} = ? ORDER BY place <> ?, number DESC"
        if rows := db.rows(f"{query} LIMIT 1", given, db.place):
            return CheckpointId(rows[0][0])
    lister = "elsabro checkpoint list"
    return CheckpointId(find_id(db, "checkpoints", "chk_", given, "checkpoint", lister))


def exists(db: Sql, checkpoint: CheckpointId) -> bool:
    return bool(db.rows("SELECT 1 FROM checkpoints WHERE id = ?", checkpoint))


def made_here(db: Sql, checkpoint: CheckpointId) -> bool:
    query = "SELECT 1 FROM checkpoints WHERE id = ? AND place = ?"
    return bool(db.rows(query, checkpoint, db.place))


def get(db: Sql, given: str) -> Stored:
    query = f"SELECT {_COLUMNS} FROM checkpoints WHERE id = ?"
    return _stored(db.rows(query, find(db, given))[0])


def newest(
    db: Sql, run: RunId | None = None, limit: int | None = None, offset: int = 0
) -> list[Stored]:
    query = f"SELECT {_COLUMNS} FROM checkpoints {'WHERE run = ?' if run else ''}"
    values = (*filter(None, [run]), NO_LIMIT if limit is None else limit, offset)
    return list(map(_stored, db.rows(f"{query} ORDER BY number DESC LIMIT ? OFFSET ?", *values)))


def up_to(db: Sql, run: RunId, number: int = NO_LIMIT) -> list[Stored]:
    """A run's checkpoints, oldest first. One that is damaged spoils no other, and is left out."""
    query = f"SELECT {_COLUMNS} FROM checkpoints WHERE run = ? AND number <= ? ORDER BY number"
    return [_stored(row) for row in db.rows(query, run, number) if _is_whole(row)]


def ids(db: Sql) -> list[tuple[CheckpointId, RunId | None]]:
    """Return the ids of checkpoints with their runs, newest first.

    It works also where labels are damaged.
    """
    return [(r[0], r[1]) for r in db.rows("SELECT id, run FROM checkpoints ORDER BY number DESC")]


def set_rolled_back(db: Sql, changes: list[tuple[float | None, CheckpointId]]) -> None:
    db.many("UPDATE checkpoints SET rolled_back = ? WHERE id = ?", changes)


def delete(db: Sql, checkpoints: list[CheckpointId]) -> None:
    if checkpoints:
        db.many("DELETE FROM checkpoints WHERE id = ?", [(one,) for one in checkpoints])


def surplus(db: Sql, run: RunId | None, most: int, oldest: float) -> list[CheckpointId]:
    """Return the automatic checkpoints that are too many or too old, of one run or of no run."""
    own = "run = ?" if run else "run IS NULL"
    query = f"SELECT id, name, event, created, question FROM checkpoints WHERE {own}"
    rows = db.rows(f"{query} ORDER BY number DESC", *filter(None, [run]))
    automatic = [row for row in rows if row[1] is None and row[2] not in ("MANUAL", _OUTSIDE_EDITS)]
    counted = [row for row in automatic if row[2] not in SOLE_COPIES]
    # The first is what undoes the whole run, so it is the last to go.
    counted[1:] = sorted(counted[1:], key=lambda row: row[2] != "INIT")
    gone = {*counted[most:], *(row for row in automatic if row[3] < oldest)}
    return [
        row[0]
        for row in rows[1 if run else 0 :]
        if row in gone and not (row[4] and _is_open(db, row[4]))
    ]


def _is_open(db: Sql, question: InterruptId) -> bool:
    return bool(db.rows("SELECT 1 FROM interrupts WHERE id = ? AND outcome IS NULL", question))


def runs_with_checkpoints(db: Sql) -> list[RunId | None]:
    return [run for (run,) in db.rows("SELECT DISTINCT run FROM checkpoints")]


def runs_to_keep(db: Sql, oldest: float) -> set[RunId]:
    """Return the runs with a checkpoint that has a name, or was made since `oldest`."""
    query = "SELECT run FROM checkpoints WHERE name IS NOT NULL OR created >= ?"
    return {run for (run,) in db.rows(query, oldest)}


def forget_runs(db: Sql, runs: list[RunId]) -> None:
    db.many("DELETE FROM checkpoints WHERE run = ?", [(run,) for run in runs])
    if runs:
        db.rows("DELETE FROM pins WHERE run NOT IN (SELECT id FROM runs)")


def pin(db: Sql, run: RunId, tree: TreeId) -> None:
    db.rows("INSERT INTO pins VALUES (?, ?)", run, tree)


def pins(db: Sql, run: RunId) -> set[TreeId]:
    return {tree for (tree,) in db.rows("SELECT tree FROM pins WHERE run = ?", run)}


def trees_in_use(db: Sql) -> list[TreeId]:
    query = """SELECT tree FROM checkpoints WHERE tree IS NOT NULL UNION SELECT tree FROM pins
        UNION SELECT source FROM moves UNION SELECT target FROM moves"""
    undos = db.rows(f"SELECT {_COLUMNS} FROM checkpoints WHERE run IS NULL AND event = 'ROLLBACK'")
    merges = (_stored(row).label.merged for row in undos if _is_whole(row))
    return [*(tree for (tree,) in db.rows(query)), *filter(None, merges)]


def begin_move(db: Sql, move: Move) -> None:
    values = (move.source, move.target, b"\0".join(move.left_out))
    db.rows("INSERT INTO moves VALUES (?, ?, ?, ?)", db.place, *values)


def unfinished_move(db: Sql) -> Move | None:
    """Return the restore that was cut short, if any.

    There is at most one, since restores take a lock.
    """
    rows = db.rows("SELECT source, target, left_out FROM moves WHERE place = ?", db.place)
    return Move(rows[0][0], rows[0][1], rows[0][2].split(b"\0")) if rows else None


def end_move(db: Sql) -> None:
    db.rows("DELETE FROM moves WHERE place = ?", db.place)


def preserve(db: Sql, paths: list[bytes], tree: TreeId, now: float) -> None:
    db.many(
        "INSERT INTO spared VALUES (?, ?, ?, ?)"
        " ON CONFLICT (place, path) DO UPDATE SET tree = excluded.tree, since = excluded.since",
        [(db.place, path, tree, now) for path in paths],
    )


def stop_preserving(db: Sql, paths: list[bytes]) -> None:
    db.many("DELETE FROM spared WHERE place = ? AND path = ?", [(db.place, path) for path in paths])


def preserved(db: Sql) -> dict[bytes, tuple[TreeId, float]]:
    rows = db.rows("SELECT path, tree, since FROM spared WHERE place = ?", db.place)
    return {path: (tree, at) for path, tree, at in rows}

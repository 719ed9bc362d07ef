"""The table of questions, which is also each run's mailbox.

Anyone may close a question here, and the first to do so wins. Only the run's owner writes its
journal, so it copies the outcome from here, which is called delivering it.
"""

import msgspec
from msgspec import Struct

from elsabro.model.answers import as_of, expiry
from elsabro.model.errors import Conflict
from elsabro.model.events import Closed
from elsabro.model.ids import InterruptId, RunId
from elsabro.model.interrupts import Interrupt
from elsabro.model.state import closed
from elsabro.store.database import NO_LIMIT, Row, Sql, damaged
from elsabro.store.events import encode
from elsabro.store.lookup import find_id

_NEVER = 1e18
_COLUMNS = "key, document, outcome"
_decode = msgspec.json.Decoder(Interrupt).decode
_decode_outcome = msgspec.json.Decoder(Closed).decode


class Stored(Struct, frozen=True):
    key: str
    asked: Interrupt
    outcome: Closed | None

    def outcome_at(self, now: float) -> Closed | None:
        return self.outcome or expiry(self.asked, self.key, now)

    def at(self, now: float) -> Interrupt:
        return closed(self.asked, self.outcome) if self.outcome else as_of(self.asked, now)


def _stored(rows: list[Row]) -> list[Stored]:
    try:
        return [Stored(key, _decode(doc), end and _decode_outcome(end)) for key, doc, end in rows]
    except msgspec.DecodeError as error:
        raise damaged(f"a question cannot be read ({error})") from error


def _due(interrupt: Interrupt) -> float:
    return interrupt.expires_at.timestamp() if interrupt.expires_at else _NEVER


def insert(db: Sql, key: str, interrupt: Interrupt) -> None:
    db.rows(
        "INSERT INTO interrupts VALUES (?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
        *(interrupt.id, interrupt.run_id, key, interrupt.type),
        *(interrupt.created_at.timestamp(), _due(interrupt), encode(interrupt)),
    )


def get(db: Sql, given: str) -> Stored:
    found = find_id(db, "interrupts", "int_", given, "question", "elsabro interrupt list")
    return _stored(db.rows(f"SELECT {_COLUMNS} FROM interrupts WHERE id = ?", found))[0]


def close(db: Sql, outcome: Closed, secrets: bytes | None = None) -> None:
    """Close a question, unless another answer or its deadline came first."""
    interrupt = get(db, outcome.id).at(outcome.at)
    if interrupt.status != "pending":
        raise too_late(interrupt)
    db.rows(
        "UPDATE interrupts SET outcome = ?, secrets = ?, due = 0 WHERE id = ?",
        *(encode(outcome), secrets, outcome.id),
    )


def reopen(db: Sql, interrupt: Interrupt) -> None:
    update = "UPDATE interrupts SET outcome = NULL, secrets = NULL, due = ? WHERE id = ?"
    db.rows(update, _due(interrupt), interrupt.id)


def too_late(interrupt: Interrupt) -> Conflict:
    name, hint = interrupt.id, f"See `elsabro status {interrupt.run_id}`."
    details = {"status": interrupt.status, "response": interrupt.response}
    if interrupt.timed_out:
        effect = f"{interrupt.response!r} applies" if interrupt.response else "it is cancelled"
        message = f"{name} expired at {interrupt.expires_at:%Y-%m-%d %H:%M:%S} UTC, so {effect}."
        return Conflict("INTERRUPT_EXPIRED", message, hint, details=details)
    if interrupt.status == "resolved":
        message = f"{name} was already answered {interrupt.response!r} by {interrupt.answered_by}."
        return Conflict("ALREADY_ANSWERED", message, hint, details=details)
    message = f"{name} is {interrupt.status}: {interrupt.cancel_reason}."
    return Conflict("INTERRUPT_CLOSED", message, hint, details=details)


def expire(db: Sql, now: float, run_id: RunId) -> list[Closed]:
    """Fix the outcome of the run's overdue questions, and return all that await delivery."""
    outcomes = []
    for stored in undelivered(db, run_id):
        if outcome := stored.outcome_at(now):
            outcomes.append(outcome)
            if not stored.outcome:
                update = "UPDATE interrupts SET outcome = ? WHERE id = ?"
                db.rows(update, encode(outcome), outcome.id)
    return outcomes


def mark_delivered(db: Sql, outcome: Closed) -> None:
    update = "UPDATE interrupts SET outcome = ?, due = NULL WHERE id = ?"
    db.rows(update, encode(outcome), outcome.id)


def undelivered(db: Sql, run_id: RunId | None = None) -> list[Stored]:
    """Open questions, and closed ones that their run has yet to hear of, oldest first."""
    query = f"SELECT {_COLUMNS}, created FROM interrupts WHERE "
    if run_id:
        rows = db.rows(query + "run = ? AND due IS NOT NULL", run_id)
    else:
        rows = db.rows(query + "due >= 0")
    return _stored([row[:3] for row in sorted(rows, key=lambda row: row[3])])


def pending(db: Sql, now: float, limit: int | None = None) -> list[Interrupt]:
    """The oldest open questions."""
    query = f"SELECT {_COLUMNS} FROM interrupts WHERE due > ? ORDER BY created LIMIT ?"
    rows = db.rows(query, now, NO_LIMIT if limit is None else limit)
    return [stored.asked for stored in _stored(rows)]


def due_runs(db: Sql, now: float) -> list[RunId]:
    """Runs with an answer or a deadline to act on."""
    rows = db.rows("SELECT run FROM interrupts WHERE due <= ?", now)
    return list(dict.fromkeys(run for (run,) in rows))


def next_due(db: Sql, run_id: RunId) -> float | None:
    """When the run next has an answer or a deadline to act on."""
    query = "SELECT min(due) FROM interrupts WHERE run = ? AND due < ?"
    due: float | None = db.rows(query, run_id, _NEVER)[0][0]
    return due


def history(
    db: Sql, run_id: RunId | None = None, kind: str | None = None, limit: int | None = None
) -> list[Stored]:
    """The newest `limit` questions, oldest first."""
    filters = {name: value for name, value in (("run", run_id), ("type", kind)) if value}
    where = " AND ".join(f"{name} = ?" for name in filters) or "1 = 1"
    query = f"SELECT {_COLUMNS} FROM interrupts WHERE {where} ORDER BY created DESC LIMIT ?"
    return _stored(db.rows(query, *filters.values(), NO_LIMIT if limit is None else limit))[::-1]


def secrets_of(db: Sql, run_id: RunId) -> dict[InterruptId, bytes]:
    query = "SELECT id, secrets FROM interrupts WHERE run = ? AND secrets IS NOT NULL"
    return dict(db.rows(query + " ORDER BY created", run_id))


def sealed_secrets(db: Sql) -> dict[InterruptId, bytes]:
    """Return the encrypted secrets of all runs, since any run's snapshot may find a file that holds
    one."""
    return dict(db.rows("SELECT id, secrets FROM interrupts WHERE secrets IS NOT NULL"))


def erase_secrets(db: Sql, run_id: RunId) -> None:
    db.rows("UPDATE interrupts SET secrets = NULL WHERE run = ? AND secrets IS NOT NULL", run_id)


def delete(db: Sql, run_id: RunId) -> None:
    db.rows("DELETE FROM interrupts WHERE run = ?", run_id)

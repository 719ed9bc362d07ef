"""The `call_leases` table: one row for each agent call that holds a slot or waits for one.

Waiting leases with the same partition and limits share a `queue`. Only the first of a queue can be
next, so finding the next costs one index look-up for each queue, however many wait.
"""

from collections import Counter
from collections.abc import Iterable

import msgspec
from msgspec import Struct

from elsabro.store.database import Sql

_HELD = ""
"""The `queue` of a lease that has its slot."""
_IN_TURN = "ahead DESC, priority DESC, arrived, number"


class Lease(Struct, kw_only=True):
    """One call's claim on a slot. It carries its limits, since runs differ in their settings."""

    owner: int
    number: int
    """Unique among the leases of its owner."""
    run: str
    node: str | None
    agent: str
    provider: str
    partition: str
    limit: int
    global_limit: int
    max_queue: int | None
    monitor_interval: float
    priority: float
    arrived: float
    started: float | None = None
    """When the call was let through. Any process may grant the slot, but only the owner does this."""
    generation: int = 0
    """The generation of the agent's circuit at that time."""


def add(db: Sql, lease: Lease, ahead: int) -> None:
    """Insert a lease, unless it is there. `ahead` is above 0 for a run that was prioritized."""
    queue = f"{lease.limit} {lease.global_limit} {lease.partition}"
    db.rows(
        "INSERT INTO call_leases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        *(lease.owner, lease.number, lease.run, lease.partition),
        queue if lease.started is None else _HELD,
        *(ahead, float(lease.priority), lease.arrived, msgspec.json.encode(lease)),
    )


def hold(db: Sql, lease: Lease) -> None:
    """Store a lease as one that has a slot."""
    db.rows(
        "UPDATE call_leases SET queue = ?, document = ? WHERE owner = ? AND number = ?",
        *(_HELD, msgspec.json.encode(lease), lease.owner, lease.number),
    )


def remove(db: Sql, lease: Lease) -> None:
    db.rows("DELETE FROM call_leases WHERE owner = ? AND number = ?", lease.owner, lease.number)


def remove_owners(db: Sql, owners: Iterable[int]) -> None:
    db.many("DELETE FROM call_leases WHERE owner = ?", [(owner,) for owner in owners])


def move_ahead(db: Sql, run: str, ahead: int) -> None:
    db.rows("UPDATE call_leases SET ahead = ? WHERE run = ?", ahead, run)


def exists(db: Sql, lease: Lease) -> bool:
    query = "SELECT 1 FROM call_leases WHERE owner = ? AND number = ?"
    return bool(db.rows(query, lease.owner, lease.number))


def holders(db: Sql) -> tuple[list[Lease], set[int]]:
    """The leases that have a slot and a living owner, and the dead owners of the others."""
    rows = db.rows(f"SELECT document FROM call_leases WHERE queue = ? ORDER BY {_IN_TURN}", _HELD)
    held = [msgspec.json.decode(document, type=Lease) for (document,) in rows]
    dead = {owner for owner in {lease.owner for lease in held} if not db.alive(owner)}
    return [lease for lease in held if lease.owner not in dead], dead


def first_of_each_queue(db: Sql) -> list[Lease]:
    """The waiting leases that could be next, best first."""
    query = f"""SELECT queue, -ahead, -priority, arrived, number, document FROM call_leases
        WHERE queue > ? ORDER BY queue, {_IN_TURN} LIMIT 1"""
    firsts, queue = [], _HELD
    while rows := db.rows(query, queue):
        queue = rows[0][0]
        firsts.append(rows[0][1:])
    return [msgspec.json.decode(row[-1], type=Lease) for row in sorted(firsts)]


def waiting(db: Sql) -> Counter[str]:
    """How many leases of living owners wait, by partition."""
    query = "SELECT owner, part, count(*) FROM call_leases WHERE queue > ? GROUP BY owner, part"
    counts: Counter[str] = Counter()
    for owner, partition, count in db.rows(query, _HELD):
        counts[partition] += count if db.alive(owner) else 0
    return counts


def waiting_before(db: Sql, lease: Lease) -> int:
    """How many leases of its partition come before a waiting one. 0 if it no longer waits."""
    query = (
        f"SELECT owner, number FROM call_leases WHERE queue > ? AND part = ? ORDER BY {_IN_TURN}"
    )
    line, own = db.rows(query, _HELD, lease.partition), (lease.owner, lease.number)
    return line.index(own) if own in line else 0

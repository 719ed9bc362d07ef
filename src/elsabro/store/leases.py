"""Leases: one shared document for each agent call that holds a slot or waits for one."""

from collections import Counter
from collections.abc import Collection

from msgspec import Struct

from elsabro.store import shared
from elsabro.store.database import Sql

_HELD, _WAITING = "leases", "waiting-leases"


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


class _Waiter(Struct, array_like=True):
    ahead: int
    lease: Lease

    def rank(self) -> tuple[int, float, float, int]:
        return -self.ahead, -self.lease.priority, self.lease.arrived, self.lease.number


def add(db: Sql, lease: Lease, ahead: int) -> None:
    """Insert a lease, unless it is there. `ahead` is above 0 for a run that was prioritized."""
    if lease.started is not None:
        hold(db, lease)
    elif not exists(db, lease):
        shared.put(db, _WAITING, _name(lease), _Waiter(ahead, lease))


def hold(db: Sql, lease: Lease) -> None:
    """Store a lease as one that has a slot."""
    shared.delete(db, _WAITING, _name(lease))
    shared.put(db, _HELD, _name(lease), lease)


def remove(db: Sql, lease: Lease) -> None:
    for kind in (_HELD, _WAITING):
        shared.delete(db, kind, _name(lease))


def remove_owners(db: Sql, owners: Collection[int]) -> None:
    for lease in [*shared.every(db, _HELD, Lease).values(), *_in_turn(db)] if owners else []:
        if lease.owner in owners:
            remove(db, lease)


def move_ahead(db: Sql, run: str, ahead: int) -> None:
    for lease in _in_turn(db):
        if lease.run == run:
            shared.put(db, _WAITING, _name(lease), _Waiter(ahead, lease))


def exists(db: Sql, lease: Lease) -> bool:
    name = _name(lease)
    return bool(shared.get(db, _HELD, name, Lease) or shared.get(db, _WAITING, name, _Waiter))


def holders(db: Sql) -> tuple[list[Lease], set[int]]:
    """The leases that have a slot and a living owner, and the dead owners of the others."""
    held = shared.every(db, _HELD, Lease).values()
    dead = _dead_owners(db, held)
    return [lease for lease in held if lease.owner not in dead], dead


def first_of_each_queue(db: Sql) -> list[Lease]:
    """The waiting leases that could be next, best first: one for each partition and limits."""
    firsts: dict[tuple[str, int, int], Lease] = {}
    for lease in _in_turn(db):
        firsts.setdefault((lease.partition, lease.limit, lease.global_limit), lease)
    return list(firsts.values())


def waiting(db: Sql) -> Counter[str]:
    """How many leases of living owners wait, by partition."""
    line = _in_turn(db)
    dead = _dead_owners(db, line)
    return Counter(lease.partition for lease in line if lease.owner not in dead)


def waiting_before(db: Sql, lease: Lease) -> int:
    """How many leases of its partition come before a waiting one. 0 if it no longer waits."""
    line = [other for other in _in_turn(db) if other.partition == lease.partition]
    return line.index(lease) if lease in line else 0


def _in_turn(db: Sql) -> list[Lease]:
    waiters = shared.every(db, _WAITING, _Waiter).values()
    return [waiter.lease for waiter in sorted(waiters, key=_Waiter.rank)]


def _dead_owners(db: Sql, leases: Collection[Lease]) -> set[int]:
    return {owner for owner in {lease.owner for lease in leases} if not db.alive(owner)}


def _name(lease: Lease) -> str:
    return f"{lease.owner}/{lease.number}"

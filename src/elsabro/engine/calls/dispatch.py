"""The transaction that decides which calls may start.

Slots go to the best waiting leases, whichever process owns them. The owner then starts each of its
leases, or refuses it if the provider has asked for a wait or the agent's circuit is open. The
leases of a process that has died are dropped, and with them its slots and its probes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import structs

from elsabro.contracts import bulkhead
from elsabro.contracts.breaker import State
from elsabro.engine.calls.guard_state import GuardState, updating_guards
from elsabro.model.errors import ElsabroError
from elsabro.model.policies import BreakerPolicy
from elsabro.store import leases
from elsabro.store.database import Sql
from elsabro.store.leases import Lease


class Release(NamedTuple):
    """The end of a lease, and what it says about the agent."""

    lease: Lease
    breaker: BreakerPolicy
    success: bool | None
    """None if the call neither succeeded nor failed through the agent's fault."""
    timed_out: bool
    """True if it gave up waiting for a slot."""


@dataclass(slots=True)
class Decisions:
    """What a transaction decided about its owner's leases, each under the lease's number."""

    outcomes: dict[int, Lease | ElsabroError] = field(default_factory=dict)
    circuit_changes: list[tuple[int, dict[str, Any]]] = field(default_factory=list)


def dispatch(
    db: Sql, owner: int, now: float, arrivals: Sequence[Lease], releases: Sequence[Release]
) -> Decisions:
    """Apply one process's arrivals and releases, and hand out the slots that are free."""
    with updating_guards(db) as guards:
        for lease in arrivals:
            leases.add(db, lease, guards.ahead.get(lease.run, 0))
        for release in releases:
            leases.remove(db, release.lease)
        held, dead = leases.holders(db)
        leases.remove_owners(db, dead)
        transaction = _Dispatch(db, owner, now, guards, held, Decisions())
        for release in releases:
            transaction.report(release)
        transaction.fill_slots()
        transaction.turn_away(arrivals)
    return transaction.decisions


def active_in(partition: str, held: Sequence[Lease]) -> int:
    return sum(lease.partition == partition for lease in held)


@dataclass(slots=True)
class _Dispatch:
    db: Sql
    owner: int
    now: float
    guards: GuardState
    held: list[Lease]
    decisions: Decisions

    def report(self, release: Release) -> None:
        """Count how a call ended toward its partition, its circuit and its provider."""
        lease, stats = release.lease, self.guards.stats(release.lease)
        stats.rejected += release.timed_out
        if release.success is None or lease.started is None:
            return
        took = self.now - lease.started
        stats.typical = round(took if stats.typical is None else (3 * stats.typical + took) / 4, 3)
        circuit = self.guards.circuit(lease.agent)
        before = circuit.state
        if release.success:
            circuit.succeed(lease.generation, release.breaker)
            limit = self.guards.rate_limits.get(lease.provider)
            if limit and limit.until <= lease.started:
                del self.guards.rate_limits[lease.provider]
        else:
            circuit.fail(lease.generation, release.breaker, self.now)
        self._note_change(lease, before)

    def fill_slots(self) -> None:
        for lease in [one for one in self.held if one.owner == self.owner and one.started is None]:
            self.held.remove(lease)  # another process has granted it
            self._start(lease)
        while best := next(filter(self._fits, leases.first_of_each_queue(self.db)), None):
            if best.owner == self.owner:
                self._start(best)
            elif self.db.alive(best.owner):
                self._hold(best)
            else:
                leases.remove_owners(self.db, [best.owner])

    def turn_away(self, arrivals: Sequence[Lease]) -> None:
        """Refuse the arrivals that may not wait, from the last one on so that the earliest stay."""
        bounded = any(lease.max_queue is not None for lease in arrivals)
        queued = leases.waiting(self.db) if bounded else None
        for lease in reversed(arrivals):
            if lease.started is not None or lease.number in self.decisions.outcomes:
                continue
            stats, refusal = self.guards.stats(lease), self._refusal(lease)
            longest, name = lease.max_queue, lease.partition
            if not refusal and queued and longest is not None and queued[name] > longest:
                refusal = bulkhead.refusal(name, active_in(name, self.held), lease.limit, longest)
                stats.rejected += 1
            if refusal:
                self._refuse(lease, refusal)
                if queued:
                    queued[name] -= 1

    def _fits(self, lease: Lease) -> bool:
        in_partition = active_in(lease.partition, self.held)
        return in_partition < lease.limit and len(self.held) < lease.global_limit

    def _start(self, lease: Lease) -> None:
        if refusal := self._refusal(lease):
            self._refuse(lease, refusal)
            return
        circuit = self.guards.circuit(lease.agent)
        before = circuit.state
        lease = structs.replace(lease, started=self.now, generation=circuit.admit())
        self._note_change(lease, before)
        self._hold(lease)
        self.guards.stats(lease).total += 1
        self.decisions.outcomes[lease.number] = lease

    def _hold(self, lease: Lease) -> None:
        leases.hold(self.db, lease)
        self.held.append(lease)

    def _refusal(self, lease: Lease) -> ElsabroError | None:
        guards, now = self.guards, self.now
        limited = guards.rate_limit_refusal(lease.provider, now)
        return limited or guards.circuit_refusal(
            lease.agent, self.held, lease.monitor_interval, now
        )

    def _refuse(self, lease: Lease, refusal: ElsabroError) -> None:
        leases.remove(self.db, lease)
        self.decisions.outcomes[lease.number] = refusal

    def _note_change(self, lease: Lease, before: State) -> None:
        circuit = self.guards.circuit(lease.agent)
        if circuit.state != before:
            change = circuit.change(lease.agent, before)
            self.decisions.circuit_changes.append((lease.number, change))

"""The state of the guards that all processes of a project share, apart from the leases."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec import Struct, field

from elsabro.contracts.breaker import Circuit, Stats
from elsabro.contracts.rate_limits import RateLimit
from elsabro.model.errors import ElsabroError
from elsabro.store import leases, shared
from elsabro.store.database import Sql
from elsabro.store.leases import Lease

_DOCUMENT = ("guards", "board")
_MAX_PRIORITIZED = 20


class PartitionStats(Struct, array_like=True):
    limit: int
    total: int = 0
    rejected: int = 0
    typical: float | None = None
    """The seconds for which recent calls kept a slot, as a moving average."""


class GuardState(Struct):
    """One small document in the store."""

    circuits: dict[str, Circuit] = {}
    """By agent."""
    rate_limits: dict[str, RateLimit] = field(default_factory=dict, name="holds")
    """By provider, or by `provider/model` for a limit on one model."""
    partitions: dict[str, PartitionStats] = field(default_factory=dict, name="tallies")
    ahead: dict[str, int] = {}
    """The runs that a person has prioritized. The latest has the highest number."""

    def circuit(self, agent: str) -> Circuit:
        return self.circuits.setdefault(agent, Circuit(Stats()))

    def stats(self, lease: Lease) -> PartitionStats:
        stats = self.partitions.setdefault(lease.partition, PartitionStats(lease.limit))
        stats.limit = lease.limit
        return stats

    def prioritize(self, run: str) -> int:
        """Put a run ahead of all others, and return its number."""
        number = max(self.ahead.values(), default=0) + 1
        earlier = [pair for pair in self.ahead.items() if pair[0] != run]
        self.ahead = dict([*earlier[-_MAX_PRIORITIZED:], (run, number)])
        return number

    def rate_limit_refusal(self, provider: str, now: float) -> ElsabroError | None:
        limit = self.rate_limits.get(provider)
        return limit.refusal(provider, now) if limit and limit.until > now else None

    def circuit_refusal(
        self, agent: str, held: Iterable[Lease], monitor_interval: float, now: float
    ) -> ElsabroError | None:
        """Why the agent's circuit lets no call through, if so. `held` shows whether one probes."""
        if (circuit := self.circuits.get(agent)) is None:
            return None
        running = {(lease.agent, lease.generation) for lease in held if lease.started is not None}
        probing = (agent, circuit.generation) in running
        if refusal := circuit.refusal(agent, monitor_interval, now, probing):
            refusal.hint = f"Fix the cause, then `elsabro circuit reset {agent}`, or wait."
        return refusal


def read_guards(db: Sql) -> GuardState:
    return shared.get(db, *_DOCUMENT, GuardState) or GuardState()


def read_with_leases(db: Sql) -> tuple[GuardState, list[Lease], Counter[str]]:
    """The state, the leases that have a slot, and how many wait in each partition."""
    return read_guards(db), leases.holders(db)[0], leases.waiting(db)


@contextmanager
def updating_guards(db: Sql) -> Iterator[GuardState]:
    """Yield the state, and write it back as it is at the end of the block."""
    state = read_guards(db)
    yield state
    shared.put(db, *_DOCUMENT, state)

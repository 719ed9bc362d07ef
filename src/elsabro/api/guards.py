"""`project.guards`: the breakers, slots and fallbacks that all runs share."""

from typing import Any

from elsabro.agents.registry import Registry
from elsabro.contracts.breaker import Circuit, State, Stats
from elsabro.contracts.bulkhead import usage
from elsabro.engine.calls.dispatch import active_in
from elsabro.engine.calls.fallback import fallback_counts
from elsabro.engine.calls.guard_state import (
    PartitionStats,
    read_guards,
    read_with_leases,
    updating_guards,
)
from elsabro.engine.calls.waits import Waits
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput, Conflict, did_you_mean
from elsabro.model.events import Note
from elsabro.model.ids import RunId
from elsabro.model.policies import PARTITIONS
from elsabro.model.status import ENDED
from elsabro.model.time import moment
from elsabro.model.values import plain
from elsabro.store import leases, runs
from elsabro.store.database import Sql


class Guards:
    """Shows and steers the guards. Its methods return plain JSON."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._store = runtime.store
        self._now = runtime.clock.now

    async def circuits(self) -> dict[str, dict[str, Any]]:
        """The circuit of each agent that has been called."""
        circuits = self._store.read(read_guards).circuits
        return {agent: circuits[agent].status(self._now()) for agent in sorted(circuits)}

    async def provider_waits(self) -> dict[str, dict[str, Any]]:
        """By provider, the waits that hold calls back now."""
        return {
            provider: {"until": plain(moment(h.until)), "agent": h.agent, "message": h.message}
            for provider, h in self._store.read(read_guards).rate_limits.items()
            if h.until > self._now()
        }

    async def reset(self, agent: str) -> dict[str, Any]:
        """Close an agent's circuit, and lift a provider's wait that it reported."""
        runtime = self._runtime
        called = self._store.read(read_guards).circuits
        if agent not in called:
            known = [*called, *Registry(runtime.root, runtime.settings).names()]
            if agent not in known:
                hint = did_you_mean(agent, known) or "See `elsabro circuit status`."
                raise BadInput("AGENT_NOT_FOUND", f"There is no agent {agent!r}.", hint)

        def reset(db: Sql) -> tuple[State, Circuit]:
            with updating_guards(db) as guards:
                limits = guards.rate_limits.items()
                guards.rate_limits = {name: one for name, one in limits if one.agent != agent}
                circuit = guards.circuits.get(agent) or Circuit(Stats())
                before = circuit.state
                circuit.reset()
            return before, circuit

        before, circuit = await self._store.write(reset)
        for run in runtime.live.values():
            if before != circuit.state and agent in run.state.agents and not run.stopping:
                run.emit(Note("circuit.changed", data=circuit.change(agent, before)))
        self.wake_calls()
        return circuit.status(self._now())

    def wake_calls(self) -> None:
        """Have this process's calls that wait for a breaker or a provider look again at once."""
        self._runtime.part(Waits).wake()

    async def use_fallback(self, run: RunId, agent: str) -> int:
        """Have a run of this process stop waiting for an agent. Returns how many calls waited.

        Each goes to its fallback. One that has none asks a person what to do.
        """
        return self._runtime.part(Waits).wake(agent, give_up_in=run)

    async def bulkhead(self) -> dict[str, Any]:
        """The use of each partition, and the calls that are running."""
        guards, held, queued = self._store.read(read_with_leases)
        policy = self._runtime.settings.resilience.bulkhead
        idle = {
            name: PartitionStats(policy.limit_of(name)) for name in PARTITIONS | policy.partitions
        }
        started = [(lease.started, lease) for lease in held if lease.started is not None]
        return {
            "globalActive": len(held),
            # A flow may have limits of its own, and those in force are its calls'.
            "globalLimit": max((lease.global_limit for lease in held), default=policy.global_limit),
            "partitions": {
                name: usage(active_in(name, held), one.limit, queued[name], one.total, one.rejected)
                for name, one in (idle | guards.partitions).items()
            },
            "running": [
                {
                    "runId": lease.run,
                    "node": lease.node,
                    "agent": lease.agent,
                    "partition": lease.partition,
                    "runningMs": round((self._now() - since) * 1000),
                }
                for since, lease in sorted(started, key=lambda pair: pair[0])
            ],
        }

    async def prioritize(self, run: str) -> RunId:
        """Put a run's calls, present and future, ahead of all that wait for a slot."""

        def move(db: Sql) -> RunId:
            row = runs.get(db, runs.find(db, run))
            if row.status in ENDED:
                raise Conflict("RUN_ENDED", f"{row.id} is {row.status}.", "See `elsabro runs`.")
            with updating_guards(db) as guards:
                leases.move_ahead(db, row.id, guards.prioritize(row.id))
            return row.id

        return await self._store.write(move)

    async def fallback_stats(self) -> dict[str, Any]:
        counts = self._store.read(fallback_counts)
        return {"totalFallbacks": sum(counts.values()), "byStrategy": counts}

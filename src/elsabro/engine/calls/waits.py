"""The waits between attempts. They hold no slot and no turn, and a person can cut them short."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from elsabro.durable import detached, note
from elsabro.engine.calls.guard_state import read_guards
from elsabro.engine.runtime import Runtime
from elsabro.engine.scope import current
from elsabro.model.errors import ElsabroError
from elsabro.model.values import plain
from elsabro.store import leases
from elsabro.store.database import Op, Sql

_PROVIDER_POLL_SECONDS = 60
"""How often to look whether a reset in another process has ended a provider's wait."""


@dataclass(slots=True, eq=False)
class _Sleeper:
    run: str
    agent: str
    nap: asyncio.Task[None] | None = None
    gave_up: bool = False


class Waits:
    """The calls of this process that wait. Each wait returns False if it was told to give up."""

    def __init__(self, runtime: Runtime) -> None:
        self._read, self._clock = runtime.store.read, runtime.clock
        self._sleepers: set[_Sleeper] = set()
        self._reasons: Counter[tuple[str, str, str]] = Counter()

    def wake(self, agent: str | None = None, *, give_up_in: str | None = None) -> int:
        """Have calls look again now, or those of one run give up. Returns how many there were."""
        found = [
            sleeper
            for sleeper in self._sleepers
            if agent in (None, sleeper.agent) and give_up_in in (None, sleeper.run)
        ]
        for sleeper in found:
            sleeper.gave_up = sleeper.gave_up or give_up_in is not None
            if sleeper.nap:
                sleeper.nap.cancel()
        return len(found)

    async def backoff(self, agent: str, error: ElsabroError, attempt: int, until: float) -> bool:
        delay = round(max(until - self._clock.now(), 0) * 1000)
        note(
            "retry.scheduled", agent=agent, attempt=attempt, delayMs=delay, error=plain(error.info)
        )
        return await self._sleep(agent, lambda: until - self._clock.now())

    async def outage(self, agent: str, error: ElsabroError, until: float) -> bool:
        delay = round(max(until - self._clock.now(), 0) * 1000)
        note("outage.waiting", agent=agent, retryAfter=delay, message=error.message)
        return await self._sleep(agent, lambda: until - self._clock.now())

    async def circuit(self, agent: str, error: ElsabroError) -> bool:
        """Wait until the agent's circuit would let a call through, or has opened once more."""
        every = current().run.settings.resilience.circuit_breaker.monitor_interval
        stats = error.details["stats"]

        def refusal(db: Sql) -> ElsabroError | None:
            held, _ = leases.holders(db)
            found = read_guards(db).circuit_refusal(agent, held, every, self._clock.now())
            same = found and found.details["stats"]["tripped"] == stats["tripped"]
            return found if same else None

        return await self._watch("circuit.waiting", agent, {"stats": stats}, refusal, every)

    async def provider(self, agent: str, provider: str, error: ElsabroError) -> bool:
        """Sit out the provider's present wait. The next attempt finds any later one."""
        limit = self._read(read_guards).rate_limits.get(provider)

        def refusal(db: Sql) -> ElsabroError | None:
            guards = read_guards(db)
            same = guards.rate_limits.get(provider) == limit
            return guards.rate_limit_refusal(provider, self._clock.now()) if same else None

        data = {"provider": provider, "message": error.message}
        return await self._watch("provider.waiting", agent, data, refusal, _PROVIDER_POLL_SECONDS)

    async def _watch(
        self,
        name: str,
        agent: str,
        data: dict[str, Any],
        refusal: Op[ElsabroError | None],
        every: float,
    ) -> bool:
        def left() -> float:
            found = self._read(refusal)
            return max(found.retry_after or 0, 1) / 1000 if found else 0

        reason = (name, current().run.id, agent)
        if not self._reasons[reason] and (seconds := left()):  # one note for a whole fan-out
            note(name, agent=agent, retryAfter=round(seconds * 1000), **data)
        self._reasons[reason] += 1
        try:
            return await self._sleep(agent, lambda: min(left(), max(every, 0.01)))
        finally:
            self._reasons -= Counter([reason])

    async def _sleep(self, agent: str, next_nap: Callable[[], float]) -> bool:
        run = current().run
        sleeper = _Sleeper(run.id, agent)
        self._sleepers.add(sleeper)
        try:
            while not sleeper.gave_up and (seconds := next_nap()) > 0:
                sleeper.nap = detached(self._clock.sleep(seconds))
                await asyncio.wait([sleeper.nap])
        finally:
            self._sleepers.discard(sleeper)
            if sleeper.nap:
                sleeper.nap.cancel()
        return not sleeper.gave_up

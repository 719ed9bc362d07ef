"""Counting what a run's calls spend, so that calls at once cannot pass its budget together."""

import asyncio
import math

from msgspec import structs

from elsabro.contracts.budget import Reached, reached, share, would_reach
from elsabro.engine.run import LiveRun
from elsabro.model.agents import Usage
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Spent
from elsabro.model.policies import Budget


def budget_of(run: LiveRun) -> Budget:
    return run.state.budget or run.settings.budget


def limit_reached(run: LiveRun) -> Reached | None:
    return reached(budget_of(run), run.state.usage)


class Reservations:
    """The budget reservations of one run's attempts that are under way."""

    def __init__(self) -> None:
        self.open: set[BudgetReservation] = set()
        self.counted: set[BudgetReservation] = set()
        """Those that are in the run's `usage`, and whose cost is not final."""
        self.uncounted = asyncio.Event()
        """Set whenever one leaves `counted`."""


class BudgetReservation:
    """One attempt's use of the run's budget. It must be closed."""

    def __init__(self, run: LiveRun, key: str, reservations: Reservations) -> None:
        self._run, self._key, self._all = run, key, reservations
        self._priced = False
        self._share: float | None = None
        """The dollars that the attempt may still spend, once it has started."""
        reservations.open.add(self)

    async def count(self) -> None:
        """Count the call and wait until that is on disk, or raise BUDGET_EXCEEDED.

        The check and the count are one act, so parallel calls cannot pass `maxCalls`. Near the
        other limits it first waits to see what the calls in flight spend.
        """
        run = self._run
        while would_reach(budget_of(run), run.state.usage, len(self._all.counted)):
            self._all.uncounted.clear()
            await self._all.uncounted.wait()
        if limit := limit_reached(run):
            raise ElsabroError(
                "BUDGET_EXCEEDED",
                f"The run has used {limit}.",
                f"Raise `{limit.name}`.",
                details={"limit": limit.limit, "started": False},
            )
        self._all.counted.add(self)
        # Its cost is unknown until it is reported, and so it stays if the process dies.
        await run.commit(Spent(self._key, Usage(calls=1, unpriced_calls=1)))

    def refund(self) -> None:
        """Take back the count of a call that did not start, or that its provider turned away."""
        if self in self._all.counted:
            self._run.emit(Spent(self._key, Usage(calls=-1, unpriced_calls=self._priced - 1)))
            self._all.counted.remove(self)

    def take_share(self) -> float | None:
        """Return the dollars that the call may spend, or None if there is no limit."""
        run = self._run
        if (limit := budget_of(run).max_usd) is None:
            return None
        shares = [other._share for other in self._all.counted if other._share is not None]
        slots = run.settings.resilience.bulkhead.global_limit
        takers = min(len(self._all.open) - len(shares), slots)
        self._share = share(limit - (run.state.usage.cost_usd or 0), sum(shares), takers)
        return self._share

    def spent(self, usage: Usage) -> None:
        """Add what the back end reports to the run's usage."""
        if usage.cost_usd is not None and not 0 <= usage.cost_usd < math.inf:
            usage = structs.replace(usage, cost_usd=None)  # it would switch `maxUsd` off
        if usage.cost_usd is not None:
            if self._share is not None:
                self._share = max(self._share - usage.cost_usd, 0)
            if not self._priced:
                usage, self._priced = structs.replace(usage, unpriced_calls=-1), True
        if usage != Usage():
            self._run.emit(Spent(self._key, usage))

    def close(self) -> None:
        self._all.open.remove(self)
        self._all.counted.discard(self)
        self._all.uncounted.set()

"""Counting what a run's calls spend, so that calls at once cannot pass its budget together."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec import structs

from elsabro import durable
from elsabro.contracts.budget import SMALLEST_SHARE, Reached, reached, share, would_reach
from elsabro.engine.calls.advances import Advance
from elsabro.engine.run import LiveRun
from elsabro.model.agents import AgentSpec, Usage
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Spent
from elsabro.model.night import Allowance
from elsabro.model.policies import Budget
from elsabro.store import tasks


def budget_of(run: LiveRun) -> Budget:
    return run.state.budget or run.settings.budget


def limit_reached(run: LiveRun, price: float = 0) -> Reached | None:
    return reached(budget_of(run), run.state.usage, price)


def exceeded(limit: Reached, *, started: bool) -> ElsabroError:
    details = {"limit": limit.limit, "started": started}
    message, hint = f"The run has used {limit}.", f"Raise `{limit.name}`."
    return ElsabroError("BUDGET_EXCEEDED", message, hint, details=details)


def price_of(run: LiveRun, agent: str, spec: AgentSpec) -> float:
    """What to reserve for a call of an agent that cannot be stopped at the limit, or else 0."""
    if spec.backend != "command":
        return 0
    return max(spec.max_usd or 0, _highest_price(run, agent).get() or 0)


def _highest_price(run: LiveRun, agent: str) -> durable.Memo[float]:
    return run.memo(f"@price/{agent}", float)


def _allowance(run: LiveRun) -> Allowance | None:
    """What the run's night has left for it, if it is a task of one that is running."""
    return run.store.read(lambda db: tasks.allowance(db, run.id)) if run.state.unattended else None


def night_limit_reached(run: LiveRun) -> Reached | None:
    night, spent = _allowance(run), run.state.usage.cost_usd or 0
    return Reached("maxUsd", night.total, spent) if night and spent >= night.total else None


class Reservations:
    """The budget reservations of one run's attempts that are under way."""

    def __init__(self) -> None:
        self.open: set[BudgetReservation] = set()
        self.counted: set[BudgetReservation] = set()
        """Those that are in the run's `usage`, and whose cost is not final."""
        self.changed = asyncio.Event()
        """Set whenever one leaves `counted`, or a model request of one begins or ends."""


class BudgetReservation:
    """One attempt's use of the run's budget. It must be closed."""

    def __init__(
        self, run: LiveRun, key: str, agent: str, spec: AgentSpec, reservations: Reservations
    ) -> None:
        self._run, self._key, self._all = run, key, reservations
        self._agent, self._spec = agent, spec
        self._used = Usage()
        self._advance = Advance(run, key, agent)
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
        while self._must_wait():
            self._all.changed.clear()
            await self._all.changed.wait()
        self._advance.count_cut_off()
        if limit := limit_reached(run, self._price):
            raise exceeded(limit, started=False)
        self._all.counted.add(self)
        # Its cost is unknown until it is reported, and so it stays if the process dies.
        await run.commit(Spent(self._key, Usage(calls=1, unpriced_calls=1)))

    @property
    def _price(self) -> float:
        """The dollars that are reserved for the call, until it has reported its own."""
        return 0 if self._priced else price_of(self._run, self._agent, self._spec)

    def _must_wait(self) -> bool:
        """True if it depends on the calls in flight whether this one fits."""
        budget, usage, others = budget_of(self._run), self._run.state.usage, self._all.counted
        if not others or (budget.max_usd is None and budget.max_tokens is None):
            return False
        if self._advance.awaits_estimate and any(other._agent == self._agent for other in others):
            return True
        reserved = sum(other._price for other in others)
        if reserved and reached(budget, usage, reserved + self._price):
            return True
        spent = sum((other._used + other._advance.amount for other in others), Usage())
        return would_reach(budget, usage, len(others), spent)

    def spending_limit(self) -> Reached | None:
        """The limit that allows no further model request. `maxCalls` stops no call under way."""
        run = self._run
        own = structs.replace(budget_of(run), max_calls=None)
        return reached(own, run.state.usage) or night_limit_reached(run)

    def refund(self) -> None:
        """Take back the count of a call that did not start, or that its provider turned away."""
        if self in self._all.counted:
            self._run.emit(Spent(self._key, Usage(calls=-1, unpriced_calls=self._priced - 1)))
            self._all.counted.remove(self)

    def take_share(self) -> float | None:
        """Return the dollars that the call may spend, or None if there is no limit."""
        run = self._run
        limit, spent = budget_of(run).max_usd, run.state.usage.cost_usd or 0
        if night := _allowance(run):
            part = spent + max((night.total - spent) / night.sharers, SMALLEST_SHARE)
            limit = part if limit is None else min(limit, part)
        if self._spec.max_usd or limit is None:
            self._share = self._spec.max_usd
            return self._share
        shares = [other._share for other in self._all.counted if other._share is not None]
        slots = run.settings.resilience.bulkhead.global_limit
        takers = min(len(self._all.open) - len(shares), slots)
        self._share = share(limit - spent, sum(shares), takers)
        return self._share

    def spent(self, usage: Usage) -> None:
        """Add what the back end reports to the run's usage. It may correct an earlier report."""
        if not 0 <= ((self._used + usage).cost_usd or 0) < math.inf:
            usage = structs.replace(usage, cost_usd=None)  # it would switch `maxUsd` off
        self._used += usage
        self._advance.report(usage)
        if self._spec.backend == "command" and usage.cost_usd:
            highest = _highest_price(self._run, self._agent)
            if usage.cost_usd > (highest.get() or 0):
                highest.set(usage.cost_usd)
        if usage.cost_usd is not None:
            if self._share is not None:
                self._share = max(self._share - usage.cost_usd, 0)
            if not self._priced:
                usage, self._priced = structs.replace(usage, unpriced_calls=-1), True
        if any(structs.astuple(usage)):
            self._run.emit(Spent(self._key, usage))

    def requesting(self, in_flight: bool) -> None:
        """Count a model request in advance, or stop doing so since its usage is known."""
        if in_flight:
            self._advance.begin()
        else:
            self._advance.end()
        self._all.changed.set()

    def request_cut_off(self) -> None:
        self._advance.keep()

    def close(self) -> None:
        self._all.open.remove(self)
        self._all.counted.discard(self)
        self._all.changed.set()


class BudgetStop:
    """Cancels an attempt at the run's limit, at a point where its back end says that it may."""

    def __init__(self, run: LiveRun, reservation: BudgetReservation) -> None:
        self._run, self._reservation = run, reservation
        self._cancellation = asyncio.timeout(None)
        self._limit: Reached | None = None

    @asynccontextmanager
    async def stopping(self) -> AsyncIterator[None]:
        """Raise BUDGET_EXCEEDED if `check` has cancelled the block."""
        try:
            async with self._cancellation:
                yield
        except TimeoutError:
            if self._limit is None:
                raise
            raise exceeded(self._limit, started=True) from None

    async def check(self) -> None:
        """Return if the agent may make another request, once what it has used is on disk."""
        if budget_of(self._run) != Budget():
            await self._run.flush()
        if self._limit is None and (limit := self._reservation.spending_limit()):
            self._limit = limit
            self._cancellation.reschedule(0)
        if self._limit:
            await asyncio.Future()

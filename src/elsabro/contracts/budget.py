"""The budget: when a limit is reached, and how the dollars left are shared."""

from dataclasses import dataclass

from elsabro.model.agents import Usage
from elsabro.model.policies import Budget

SMALLEST_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Reached:
    """A limit of the budget that has been used up."""

    name: str
    """Its key in the settings."""
    limit: float
    used: float
    needed: float = 0
    """The price of the next call, if that is what does not fit."""

    def __str__(self) -> str:
        if self.needed:
            return f"${self.used:.2f} of ${self.limit:.2f}, and a call costs ${self.needed:.2f}"
        if self.name == "maxUsd":
            return f"${self.used:.2f} of ${self.limit:.2f}"
        return f"{self.used:,} of {self.limit:,} {'calls' if self.name == 'maxCalls' else 'tokens'}"


def reached(budget: Budget, usage: Usage, price: float = 0) -> Reached | None:
    """The limit that allows no further call, if there is one. `price` is that call's, if known."""
    for name, limit, used in (
        ("maxCalls", budget.max_calls, usage.calls),
        ("maxUsd", budget.max_usd, usage.cost_usd or 0),
        ("maxTokens", budget.max_tokens, usage.input_tokens + usage.output_tokens),
    ):
        if limit is not None and used >= limit:
            return Reached(name, limit, used)
    cost = usage.cost_usd or 0
    if budget.max_usd is not None and round(cost + price, 9) > budget.max_usd:
        return Reached("maxUsd", budget.max_usd, cost, price)
    return None


def would_reach(budget: Budget, usage: Usage, in_flight: int, spent: Usage) -> bool:
    """Whether the calls in flight will reach a limit, if each spends what the average call has.

    `spent` is the part of `usage` that they have used so far.
    """
    ended, before = usage.calls - in_flight, usage - spent
    if not in_flight or ended < 1:
        return False
    tokens = (before.input_tokens + before.output_tokens) * usage.calls // ended
    cost = (before.cost_usd or 0) * usage.calls / ended
    return reached(budget, Usage(cost_usd=cost, input_tokens=tokens)) is not None


def share(left: float, promised: float, takers: int) -> float:
    """The dollars that one of `takers` calls that are about to start may spend.

    A share is kept back for whoever comes next. A call that uses its own up goes on with another.
    """
    return max((left - promised) / (takers + 1), min(left, SMALLEST_SHARE))

"""The budget: when a limit is reached, and how the dollars left are shared."""

from dataclasses import dataclass

from elsabro.model.agents import Usage
from elsabro.model.policies import Budget

_SMALLEST_SHARE = 0.01


@dataclass(frozen=True, slots=True)
class Reached:
    """A limit of the budget that has been used up."""

    name: str
    """Its key in the settings."""
    limit: float
    used: float

    def __str__(self) -> str:
        if self.name == "maxUsd":
            return f"${self.used:.2f} of ${self.limit:.2f}"
        return f"{self.used:,} of {self.limit:,} {'calls' if self.name == 'maxCalls' else 'tokens'}"


def reached(budget: Budget, usage: Usage) -> Reached | None:
    """The limit that allows no further call, if there is one."""
    for name, limit, used in (
        ("maxCalls", budget.max_calls, usage.calls),
        ("maxUsd", budget.max_usd, usage.cost_usd or 0),
        ("maxTokens", budget.max_tokens, usage.input_tokens + usage.output_tokens),
    ):
        if limit is not None and used >= limit:
            return Reached(name, limit, used)
    return None


def would_reach(budget: Budget, usage: Usage, in_flight: int) -> bool:
    """Whether the calls in flight will reach a limit, if each spends what the average call has."""
    ended = usage.calls - in_flight
    if not in_flight or ended < 1:
        return False
    tokens = (usage.input_tokens + usage.output_tokens) * usage.calls // ended
    cost = (usage.cost_usd or 0) * usage.calls / ended
    return reached(budget, Usage(cost_usd=cost, input_tokens=tokens)) is not None


def share(left: float, promised: float, takers: int) -> float:
    """The dollars that one of `takers` calls that are about to start may spend.

    A share is kept back for whoever comes next. A call that uses its own up goes on with another.
    """
    return max((left - promised) / (takers + 1), min(left, _SMALLEST_SHARE))

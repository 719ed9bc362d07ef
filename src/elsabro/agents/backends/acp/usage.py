"""What an agent used, from the protocol's two reports: a running cost, and each turn's tokens."""

from msgspec.structs import replace

from elsabro.agents.backends.acp.dialect import Dialect
from elsabro.agents.backends.acp.opening import Opened
from elsabro.agents.prices import usage_of
from elsabro.agents.protocol import Session
from elsabro.model.agents import Usage


class Meter:
    def __init__(self, opened: Opened, dialect: Dialect, session: Session) -> None:
        self._conversation, self._model = opened.conversation, opened.model
        self._dialect, self._session = dialect, session
        self._has_cost = False

    def cost_reached(self, total: float) -> None:
        """Take the cost of the whole conversation so far. A lower one means that it began anew."""
        if self._dialect.counts_usage:
            return
        before = self._conversation.cost_usd if total >= self._conversation.cost_usd else 0
        self._has_cost, self._conversation.cost_usd = True, total
        self._session.spent(Usage(cost_usd=round(total - before, 9)))
        self._conversation.save(self._session)

    def end_turn(self, usage: object) -> None:
        """Take a turn's tokens, and work out their price if the agent gave no cost."""
        if self._dialect.counts_usage or not isinstance(usage, dict):
            return
        counts = {name: count for name, count in usage.items() if isinstance(count, int)}
        used = usage_of(
            self._model and self._model.rpartition("/")[2],  # it may follow a provider's name
            counts.get("inputTokens", 0),
            counts.get("outputTokens", 0),
            cache_read_tokens=counts.get("cachedReadTokens", 0),
            cache_write_tokens=counts.get("cachedWriteTokens", 0),
        )
        self._session.spent(replace(used, cost_usd=None) if self._has_cost else used)

"""Reporting what Claude Code uses, request by request.

It names a price only in a turn's result. Until then the price is worked out from the tokens, and
the result corrects it.
"""

from collections.abc import Callable

from elsabro.agents.prices import usage_of
from elsabro.agents.wire import Message
from elsabro.model.agents import Usage

_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_PRICE_OF_UNKNOWN = "claude-opus-5-6"
"""Until its result, a model with no known price counts as this one, so that the budget holds."""


class Meter:
    def __init__(self, spent: Callable[[Usage], None]) -> None:
        self._spent = spent
        self._requests: dict[str, tuple[str, Message, Usage]] = {}
        """By the id of each reply: its model, its counts, and what has been reported of it."""
        self._since_result = Usage()

    def reply(self, reply_id: str, counts: Message, model: str | None = None) -> None:
        """Take the counts of one model reply so far. They come several times, and only grow."""
        known_model, known, reported = self._requests.get(reply_id, ("", {}, Usage()))
        model = model or known_model
        flat = {**counts, **(counts.get("cache_creation") or {})}
        grown = {k: n for k, n in flat.items() if isinstance(n, int) and n > known.get(k, 0)}
        if grown:
            known = known | grown
            used = _priced(model, known)
            used = _priced(_PRICE_OF_UNKNOWN, known) if used.cost_usd is None else used
            self._requests[reply_id] = model, known, used
            added = used - reported
            self._since_result += added
            self._spent(added)

    def result(self, result: Message) -> None:
        """Correct the turn's figures. A request that was cut short is in ours alone, and stays."""
        models = (result.get("model_usage_since_last_result") or {}).values()
        exact = Usage(
            cost_usd=sum(used.get("costUSD", 0) for used in models),
            input_tokens=sum(used.get(kind, 0) for used in models for kind in _INPUT_TOKENS),
            output_tokens=sum(used.get("outputTokens", 0) for used in models),
        )
        if models and exact.input_tokens >= self._since_result.input_tokens:
            self._spent(exact - self._since_result)
        self._since_result = Usage()


def _priced(model: str, counts: Message) -> Usage:
    read, written = (counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
    return usage_of(
        model,
        counts.get("input_tokens", 0) + read + written,
        counts.get("output_tokens", 0),
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=counts.get("ephemeral_1h_input_tokens", 0),
    )

"""The price of tokens, for the programs that report none. `genai-prices` holds the lists."""

from elsabro.model.agents import Usage


def load() -> None:
    """Read the price lists, which takes a moment, ahead of their first use."""
    usage_of(None, 0, 0)


def usage_of(
    model: str | None,
    input_tokens: int,
    output_tokens: int,
    *,
    cache_read_tokens: int = 0,
    cache_write_tokens: int = 0,
    cache_write_1h_tokens: int = 0,
) -> Usage:
    """What one model request used. Its cost is None if the model has no known price.

    `input_tokens` is the whole input, including what was read from or written to the cache.
    """
    import genai_prices

    tokens = genai_prices.Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=cache_read_tokens,
        cache_write_tokens=cache_write_tokens,
        cache_write_1h_tokens=cache_write_1h_tokens,
    )
    try:
        cost = float(genai_prices.calc_price(tokens, model or "").total_price)
    except (LookupError, ValueError):  # an unknown model, or counts that do not add up
        cost = None
    return Usage(0, cost, input_tokens, output_tokens)

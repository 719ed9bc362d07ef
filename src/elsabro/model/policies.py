"""What users say about failure: retries, fallbacks, breakers, bulkheads and budgets."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from elsabro.model.time import Duration
from elsabro.model.values import Config

Count = Annotated[int, Meta(ge=1)]


class RetryPolicy(Config, frozen=True):
    attempts: Count = 3
    delay: Duration = Duration(1)
    factor: Annotated[float, Meta(ge=1)] = 2
    max_delay: Duration = Duration(60)


class AlternativeAgent(Config, frozen=True, tag="alternative_agent"):
    agent: str
    simplify_inputs: bool | list[str] = False


class Simplified(Config, frozen=True, tag="simplified"):
    prompt: str | None = None
    call: str | None = None

    def __post_init__(self) -> None:
        if self.prompt is not None and self.call is not None:
            raise ValueError("`simplified` takes `prompt` or `call`, and not both")


class Cached(Config, frozen=True, tag="cached"):
    pass


class Default(Config, frozen=True, tag="default"):
    default_value: Any


class Manual(Config, frozen=True, tag="manual"):
    title: str | None = None
    options: tuple[Literal["retry", "skip", "abort"], ...] = ("retry", "skip", "abort")


class Skip(Config, frozen=True, tag="skip"):
    reason: str | None = None


Strategy = AlternativeAgent | Simplified | Cached | Default | Manual | Skip


class FallbackPolicy(
    Config,
    frozen=True,
    rename={
        "cache_ttl": "cacheTTL",
        "max_attempts": "maxAttempts",
        "cache_results": "cacheResults",
    },
):
    strategies: tuple[Strategy, ...] = ()
    max_attempts: Annotated[int, Meta(ge=0)] = 3
    cache_results: bool | None = None
    """Whether results are cached.

    By default they are only where a `cached` strategy would use them.
    """
    cache_ttl: Duration = Duration(300)


class BreakerPolicy(Config, frozen=True):
    failure_threshold: Count = 5
    success_threshold: Count = 2
    timeout: Duration = Duration(30)
    monitor_interval: Duration = Duration(5)


PARTITIONS = {"exploration": 4, "implementation": 4, "verification": 2}
"""The bulkhead partitions of the built-in agents."""


class BulkheadPolicy(Config, frozen=True):
    global_limit: Count = 10
    default_limit: Count = 3
    partitions: dict[str, Count] = {}
    max_queue: Annotated[int, Meta(ge=0)] | None = None
    queue_timeout: Duration | None = None

    def limit_of(self, partition: str) -> int:
        return self.partitions.get(partition) or PARTITIONS.get(partition, self.default_limit)


class Resilience(Config, frozen=True):
    circuit_breaker: BreakerPolicy = BreakerPolicy()
    bulkhead: BulkheadPolicy = BulkheadPolicy()
    fallbacks: dict[str, FallbackPolicy] = {}
    max_wait: Duration = Duration(12 * 3600)


class Budget(Config, frozen=True):
    max_usd: Annotated[float, Meta(ge=0)] | None = 25
    max_calls: Annotated[int, Meta(ge=0)] | None = 500
    max_tokens: Annotated[int, Meta(ge=0)] | None = None

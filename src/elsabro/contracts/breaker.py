"""The circuit breaker.

CLOSED     --failureThreshold failures in a row-->  OPEN
OPEN       --timeout-->                             HALF_OPEN
HALF_OPEN  --one failure-->                         OPEN
HALF_OPEN  --successThreshold successes-->          CLOSED
"""

import math
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from elsabro.contracts.guard import Args, Guard, Kwargs, T, Work
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.policies import BreakerPolicy
from elsabro.model.time import Clock, Span, moment
from elsabro.model.values import plain

State = Literal["CLOSED", "OPEN", "HALF_OPEN"]

_NOT_ITS_FAULT = frozenset(
    {
        "INVALID_REQUEST",
        "RATE_LIMIT",
        "UNAVAILABLE",
        "BUDGET_EXCEEDED",
        "BULKHEAD_REJECTED",
        "BULKHEAD_TIMEOUT",
    }
)


def counts_as_failure(error: BaseException) -> bool:
    if isinstance(error, ElsabroError):
        return error.code not in _NOT_ITS_FAULT and not isinstance(error, StoreError)
    return isinstance(error, Exception)


class Stats(Struct, rename="camel"):
    total_calls: int = 0
    total_failures: int = 0
    total_successes: int = 0
    tripped: int = 0


class Circuit(Struct, array_like=True):
    """The state of one breaker.

    It keeps no record of a probe under way. The caller derives that from the running calls, so a
    probe that is cancelled or killed cannot block the circuit.
    """

    stats: Stats
    state: State = "CLOSED"
    generation: int = 0
    """Grows with each change of state. A result counts only in the one that its call began in."""
    failures: int = 0
    successes: int = 0
    last_failure: float | None = None
    open_until: float = 0

    def state_at(self, now: float) -> State:
        return "HALF_OPEN" if self.state == "OPEN" and now >= self.open_until else self.state

    def refusal(
        self, name: str, monitor_interval: float, now: float, probing: bool
    ) -> ElsabroError | None:
        """Why no call may pass, if so. `probing` says that one of this generation is under way."""
        if self.state == "OPEN" and now < self.open_until:
            why, wait = f"after {self.failures} failed in a row", self.open_until - now
        elif self.state == "HALF_OPEN" and probing:
            why, wait = "while one call tests whether it works again", monitor_interval
        else:
            return None
        return ElsabroError(
            "CIRCUIT_OPEN",
            f"Calls to {name} are refused {why}.",
            "Wait, or fix the cause and reset the circuit.",
            retry_after=math.ceil(wait * 1000),  # a retry that came early would be refused again
            details={"stats": plain(self.stats), "state": self.state},
        )

    def admit(self) -> int:
        """Count a call that was not refused, and return its generation."""
        if self.state == "OPEN":
            self._become("HALF_OPEN")
        self.stats.total_calls += 1
        return self.generation

    def succeed(self, generation: int, policy: BreakerPolicy) -> None:
        self.stats.total_successes += 1
        if generation != self.generation:
            return
        self.successes += 1
        if self.state == "CLOSED":
            self.failures = 0
        elif self.successes >= policy.success_threshold:
            self.reset()

    def fail(self, generation: int, policy: BreakerPolicy, now: float) -> None:
        self.stats.total_failures += 1
        self.last_failure = now
        if generation != self.generation:
            return
        self.failures += 1
        if self.state == "HALF_OPEN" or self.failures >= policy.failure_threshold:
            self._become("OPEN")
            self.open_until = now + policy.timeout
            self.stats.tripped += 1

    def reset(self) -> None:
        self._become("CLOSED")
        self.failures = 0

    def _become(self, state: State) -> None:
        self.state, self.successes = state, 0
        self.generation += 1

    def change(self, agent: str, before: State) -> dict[str, Any]:
        return {"agent": agent, "from": before, "to": self.state, "stats": plain(self.stats)}

    def status(self, now: float) -> dict[str, Any]:
        return {
            "state": self.state_at(now),
            "failures": self.failures,
            "lastFailure": None if self.last_failure is None else plain(moment(self.last_failure)),
            "stats": plain(self.stats),
        }


class CircuitBreaker(Guard):
    """Stops calling what keeps failing, and raises CIRCUIT_OPEN at once in its place.

    `on_change` is given the old state and the new one.
    """

    def __init__(
        self,
        name: str = "the function",
        *,
        failure_threshold: int = 5,
        success_threshold: int = 2,
        timeout: Span = 30_000,
        monitor_interval: Span = 5000,
        on_change: Callable[[State, State], object] | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.name = name
        self.policy = self._policy(
            BreakerPolicy,
            failureThreshold=failure_threshold,
            successThreshold=success_threshold,
            timeout=timeout,
            monitorInterval=monitor_interval,
        )
        self._on_change = on_change
        self._now = (clock or Clock()).now
        self._circuit = Circuit(Stats())
        self._notified: State = "CLOSED"
        self._probe: int | None = None
        """The generation of the probe that is under way."""

    @property
    def state(self) -> State:
        return self._circuit.state_at(self._now())

    def status(self) -> dict[str, Any]:
        return self._circuit.status(self._now())

    def reset(self) -> None:
        self._circuit.reset()
        self._notify()

    async def _around(self, function: Work[T], args: Args, kwargs: Kwargs) -> T:
        circuit = self._circuit
        if circuit.state != "CLOSED":
            probing, interval = self._probe == circuit.generation, self.policy.monitor_interval
            if refusal := circuit.refusal(self.name, interval, self._now(), probing):
                raise refusal
        generation = circuit.admit()
        try:
            if circuit.state == "HALF_OPEN":
                self._probe = generation
                self._notify()
            result = await function(*args, **kwargs)
        except Exception as error:
            if counts_as_failure(error):
                circuit.fail(generation, self.policy, self._now())
            raise
        else:
            circuit.succeed(generation, self.policy)
            return result
        finally:
            if self._probe == generation:
                self._probe = None
            if circuit.state != self._notified:
                self._notify()

    def _notify(self) -> None:
        old, self._notified = self._notified, self._circuit.state
        if self._on_change and old != self._notified:
            self._on_change(old, self._notified)

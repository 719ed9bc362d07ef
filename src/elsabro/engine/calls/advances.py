"""Counting a model request before its usage is known."""

from elsabro.engine.run import LiveRun
from elsabro.model.agents import Usage
from elsabro.model.events import Spent
from elsabro.model.keys import parent_of


class Advance:
    """The estimate that stands in the run's usage for an attempt's request in flight.

    It is in the journal, so calls at once do not all take the last of a budget, and it stays there
    if the process is killed. The estimate is the attempt's previous request, or else the largest
    that its agent has made in the run. Where there is neither, the request is only noted, and one
    that is cut off is counted as soon as there is an estimate.
    """

    def __init__(self, run: LiveRun, key: str, agent: str) -> None:
        self._run, self._key = run, key
        self._largest = run.memo(f"@request/{agent}", Usage)
        self._unpriced = run.memo(f"{parent_of(key)}/@unpriced", int)
        self._cut_off = self._unpriced.get() or 0
        """The number of the call's requests that were cut off, and are not counted yet."""
        self._previous: Usage | None = None
        self._reported: Usage | None = None
        """What has been reported of the request in flight. None if there is no such request."""
        self.amount = Usage()

    @property
    def awaits_estimate(self) -> bool:
        """True if a request that was cut off cannot be counted yet."""
        return self._cut_off > 0 and self._estimate is None

    @property
    def _estimate(self) -> Usage | None:
        return self._previous or self._largest.get()

    @property
    def _is_unpriced(self) -> bool:
        """True if a request is in flight of which nothing is counted."""
        return self._estimate is None and self._reported == Usage()

    def begin(self) -> None:
        """Count a request that is about to be made, in the place of the one before."""
        self._learn()
        self._reported = Usage()
        self._update()

    def report(self, usage: Usage) -> None:
        """Let real usage take the place of that much of the estimate."""
        if self._reported is not None:
            self._reported += usage
            self._update()

    def end(self) -> None:
        """Take back what is left of the estimate."""
        self._learn()
        self._reported = None
        self._update()

    def keep(self) -> None:
        """Leave the estimate of the request in flight counted, since its usage will never come."""
        self._cut_off += self._is_unpriced
        self._reported, self.amount = None, Usage()

    def count_cut_off(self) -> None:
        """Count the requests that were cut off unpriced, if there is an estimate by now."""
        if self._cut_off and (estimate := self._estimate):
            self._run.emit(Spent(self._key, sum([estimate] * self._cut_off, Usage())))
            self._cut_off = 0
            self._unpriced.set(0)

    def _learn(self) -> None:
        if (used := self._reported) and used.input_tokens:
            self._previous, largest = used, self._largest.get()
            if largest is None or _size(used) > _size(largest):
                self._largest.set(used)

    def _update(self) -> None:
        self.count_cut_off()
        estimate, reported = self._estimate, self._reported
        unpriced = self._cut_off + self._is_unpriced
        if unpriced != (self._unpriced.get() or 0):
            self._unpriced.set(unpriced)
        amount = _rest(estimate, reported) if estimate and reported else Usage()
        if amount != self.amount:
            self._run.emit(Spent(self._key, amount - self.amount))
            self.amount = amount


def _size(request: Usage) -> tuple[float, int]:
    return request.cost_usd or 0, request.input_tokens


def _rest(estimate: Usage, reported: Usage) -> Usage:
    """The part of `estimate` that `reported` does not cover."""
    rest = estimate - reported
    dollars = max(rest.cost_usd or 0, 0)
    return Usage(0, dollars or None, max(rest.input_tokens, 0), max(rest.output_tokens, 0))

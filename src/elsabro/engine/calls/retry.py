"""The layer that makes attempts until one succeeds or no further one is allowed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from elsabro.contracts.rate_limits import is_long_wait
from elsabro.contracts.retry import delay_after
from elsabro.durable import note_once
from elsabro.engine.calls import asking, tools
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.job import Attempt, Job, Proceed
from elsabro.engine.calls.waits import Waits
from elsabro.engine.scope import current
from elsabro.model.errors import ElsabroError
from elsabro.model.policies import RetryPolicy
from elsabro.model.values import plain

_DEFAULT = RetryPolicy()
_LONGEST_OUTAGE_WAIT_SECONDS = 120
_MAX_FRESH_STARTS = 10
"""How often progress may start the count of attempts anew, so that a call that always crashes
after its first command still ends."""

_Wait = Callable[[], Awaitable[bool]]
"""Waits for the next attempt. It returns False if a person told the call to give up."""


async def with_retry(job: Job, proceed: Proceed) -> Outcome:
    """Try again after a failure that may pass, and after a person has decided or answered."""
    retries, error, wait = _Retries(job), None, None
    while True:
        attempt = job.attempt = Attempt(job.request())
        if wait and not attempt.replayed and not await wait():
            attempt.given_up = error
        try:
            outcome = await proceed(job)
        except ElsabroError as raised:
            error, wait = raised, retries.wait_after(raised)
            continue
        if outcome.held is None:
            return replace(outcome, conversation=job.conversation() or job.inherited_conversation())
        job.decision = job.answered = wait = None
        if "question" in outcome.held:
            job.answered = await asking.answer(job.call.agent, outcome.held, job.answers)
            job.answers.append(job.answered)
        else:
            job.decision = await tools.decide(outcome.held)


@dataclass(slots=True)
class _Retries:
    """Decides what follows each failed attempt of a job."""

    job: Job
    waited: float = 0
    """Seconds of rate limits and outages since the last progress, which count toward `maxWait`."""
    waits_until: float = 0
    outages: int = 0
    """The attempts in a row that met an outage."""
    forgiven: int = 0
    """The job's failures from before its last progress."""
    fresh_starts: int = 0

    def wait_after(self, error: ElsabroError) -> _Wait | None:
        """Return the wait before the next attempt, if any. Raise `error` if there is no next."""
        job = self.job
        run, agent, key = job.run, job.call.agent, job.attempt.key
        waits = run.runtime.part(Waits)
        may_have_acted = error.details.get("started", True)
        if error.details.get("gaveUp") or (current().options.irreversible and may_have_acted):
            raise error
        if error.origins != (key,):  # not the attempt's own: the store failed, say
            raise error
        policy = job.call.retry or job.spec.retry or _DEFAULT
        ended = run.state.steps[key].ended_at or 0
        if error.details.get("progressed"):
            self._start_anew(error)
        match error.code:
            case "UNAVAILABLE" if not error.details.get("neverAnswered"):
                return partial(waits.outage, agent, error, self._end_of_outage_wait(error, ended))
            case "BUDGET_EXCEEDED":
                return None
            case "INVALID_OUTPUT" if job.may_ask_again:
                job.schema_failures, job.schema_error = job.schema_failures + 1, error.message
                note_once("agent.asked_again", agent=agent, error=plain(error.info))
                return None
            case "RATE_LIMIT":
                # Several calls report one limit, and the time that their waits share counts once.
                until = ended + (error.retry_after or 0) / 1000
                self.waited += until - max(ended, min(self.waits_until, until))
                self.waits_until = until
                too_long = self.waited > run.settings.resilience.max_wait
                if too_long or (job.has_other_provider and is_long_wait(error)):
                    raise error
                return partial(
                    waits.provider, agent, error.details.get("provider", job.provider), error
                )
            case "CIRCUIT_OPEN" if "state" in error.details:
                # Finding another call's probe under way says nothing about the agent yet.
                job.failures += error.details["state"] == "OPEN" or policy.attempts == 1
                if job.has_fallback or job.failures - self.forgiven >= policy.attempts:
                    raise error
                return partial(waits.circuit, agent, error)
        job.failures += 1
        if (delay := delay_after(policy, job.failures - self.forgiven, error)) is None:
            raise error
        return partial(waits.backoff, agent, error, job.failures, ended + delay)

    def _start_anew(self, error: ElsabroError) -> None:
        """Follow an attempt that made progress. A call that is too long does so every time."""
        self.waited = self.outages = 0
        if error.code != "TIMEOUT" and self.forgiven < self.job.failures:
            self.fresh_starts += 1
            if self.fresh_starts <= _MAX_FRESH_STARTS:
                self.forgiven = self.job.failures

    def _end_of_outage_wait(self, error: ElsabroError, ended: float) -> float:
        """Return when to try again, or raise `error` if that would be beyond `maxWait`."""
        grown = min(2 ** min(self.outages, 10), _LONGEST_OUTAGE_WAIT_SECONDS)
        delay = max(grown, (error.retry_after or 0) / 1000)
        self.outages, self.waited = self.outages + 1, self.waited + delay
        if self.waited > self.job.run.settings.resilience.max_wait:
            raise error
        return ended + delay

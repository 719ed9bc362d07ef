"""The layer that makes attempts until one succeeds or no further one is allowed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from elsabro.contracts.rate_limits import is_long_wait
from elsabro.contracts.retry import delay_after
from elsabro.durable import note_once
from elsabro.engine.calls import tools
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.job import Attempt, Job, Proceed
from elsabro.engine.calls.waits import Waits
from elsabro.engine.scope import current
from elsabro.model.errors import ElsabroError
from elsabro.model.policies import RetryPolicy
from elsabro.model.values import plain

_DEFAULT = RetryPolicy()

_Wait = Callable[[], Awaitable[bool]]
"""Waits for the next attempt. It returns False if a person told the call to give up."""


async def with_retry(job: Job, proceed: Proceed) -> Outcome:
    """Try again after a failure that may pass, and after a decision on a held tool call."""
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
        job.decision, wait = await tools.decide(outcome.held), None


@dataclass(slots=True)
class _Retries:
    """Decides what follows each failed attempt of a job."""

    job: Job
    waited: float = 0
    """Seconds of rate limits so far, which count toward `maxWait`."""
    waits_until: float = 0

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
        match error.code:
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
                return partial(waits.provider, agent, job.provider, error)
            case "CIRCUIT_OPEN" if "state" in error.details:
                # Finding another call's probe under way says nothing about the agent yet.
                job.failures += error.details["state"] == "OPEN" or policy.attempts == 1
                if job.has_fallback or job.failures >= policy.attempts:
                    raise error
                return partial(waits.circuit, agent, error)
        job.failures += 1
        if (delay := delay_after(policy, job.failures, error)) is None:
            raise error
        return partial(waits.backoff, agent, error, job.failures, ended + delay)

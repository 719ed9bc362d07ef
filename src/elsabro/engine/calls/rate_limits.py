"""The layer that obeys the waits that providers ask for, and stores them for all processes."""

import asyncio
import re
from functools import partial

from elsabro.contracts.rate_limits import limit_after
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.guard_state import read_guards, updating_guards
from elsabro.engine.calls.job import Job, Proceed
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import ElsabroError
from elsabro.store.database import Sql


async def with_rate_limit(job: Job, proceed: Proceed) -> Outcome:
    """Refuse an attempt while its provider's wait lasts, and store a wait that it reports.

    Admission has looked too, but the turn in the folder may have taken long since. A new wait is
    stored while the attempt has its slot and its turn, so the next in line finds it.
    """
    rate_limits, model = job.run.runtime.part(RateLimits), job.attempt.request.model
    one_model = f"{job.provider}/{model or 'default'}"
    was_limited = await rate_limits.check(job.provider, one_model)
    try:
        outcome = await proceed(job)
    except ElsabroError as error:
        if error.code != "RATE_LIMIT":
            raise
        names_model = error.details.get("model") or _names(error.message, job.call.agent, model)
        redacted = ElsabroError.from_info(job.run.secrets.redact(error.info))
        limited = one_model if names_model else job.provider
        raise await rate_limits.add(limited, job.call.agent, redacted) from error
    if was_limited:
        job.run.attach(partial(_forget, name=one_model, now=job.run.clock.now()))
    return outcome


def _names(message: str, agent: str, model: str | None) -> bool:
    """True if the provider's words hold the model's name."""
    if model is None:
        return False
    said, name = message.removeprefix(f"{agent}: "), re.escape(model.split(":", 1)[-1])
    return bool(re.search(rf"\b{name}\b", said, re.IGNORECASE))


def _forget(db: Sql, name: str, now: float) -> None:
    """Drop a wait that is over, so that the next one begins short again."""
    with updating_guards(db) as guards:
        if not guards.rate_limit_refusal(name, now):
            guards.rate_limits.pop(name, None)


class RateLimits:
    """This process's access to the providers' waits in the store."""

    def __init__(self, runtime: Runtime) -> None:
        self._store, self._clock = runtime.store, runtime.clock
        self._writes: set[asyncio.Future[ElsabroError]] = set()

    async def add(self, provider: str, agent: str, error: ElsabroError) -> ElsabroError:
        """Store the wait that `error` calls for, and return an error with the wait that stands."""
        now = self._clock.now()

        def add(db: Sql) -> ElsabroError:
            with updating_guards(db) as guards:
                limit = limit_after(guards.rate_limits.get(provider), error, agent, now)
                guards.rate_limits[provider] = limit
            return limit.refusal(provider, now, started=True)

        write = self._store.write(add)
        self._writes.add(write)
        write.add_done_callback(self._writes.discard)
        return await write

    async def check(self, provider: str, model: str) -> bool:
        """Raise RATE_LIMIT if either has a wait, counting one on its way to the disk.

        Return True if the model has had one that is over.
        """
        if self._writes:
            await asyncio.wait(self._writes)
        guards = self._store.read(read_guards)
        for name in (provider, model):
            if refusal := guards.rate_limit_refusal(name, self._clock.now()):
                raise refusal
        return model in guards.rate_limits

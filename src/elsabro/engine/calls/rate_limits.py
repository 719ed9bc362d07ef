"""The layer that obeys the waits that providers ask for, and stores them for all processes."""

import asyncio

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
    rate_limits = job.run.runtime.part(RateLimits)
    await rate_limits.check(job.provider)
    try:
        return await proceed(job)
    except ElsabroError as error:
        if error.code != "RATE_LIMIT":
            raise
        redacted = ElsabroError.from_info(job.run.secrets.redact(error.info))
        raise await rate_limits.add(job.provider, job.call.agent, redacted) from error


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

    async def check(self, provider: str) -> None:
        """Raise RATE_LIMIT if the provider has a wait, counting one on its way to the disk."""
        if self._writes:
            await asyncio.wait(self._writes)
        guards = await self._store.read_async(read_guards)
        if refusal := guards.rate_limit_refusal(provider, self._clock.now()):
            raise refusal

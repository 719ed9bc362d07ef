"""The last good reply to the same request about the same files, for the `cached` strategy."""

from dataclasses import dataclass
from typing import Self

from msgspec import Struct

from elsabro import durable
from elsabro.engine import snapshots
from elsabro.engine.calls.job import Job
from elsabro.engine.scope import current
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import TreeId
from elsabro.model.policies import Cached, FallbackPolicy
from elsabro.model.values import Json, digest
from elsabro.store import shared
from elsabro.store.database import Sql


class _Age(Struct):
    kept: float
    expires: float


class _Kept(_Age):
    output: Json


@dataclass(frozen=True, slots=True)
class Cache:
    """One call's entry in the cache."""

    policy: FallbackPolicy
    tree: TreeId | None
    """None in a dry run. Nothing is kept then, as the files are not known."""
    name: str

    @classmethod
    async def open(cls, job: Job, policy: FallbackPolicy) -> Self | None:
        """Find the entry, before the first attempt. None if the policy has no use for a cache."""
        if not (policy.cache_results or any(isinstance(s, Cached) for s in policy.strategies)):
            return None
        tree = await durable.step("files", None, snapshots.tree)
        return cls(policy, tree, digest([job.spec, job.request(), tree]))

    async def keep(self, output: Json) -> None:
        run = current().run
        now = run.clock.now()

        def put(db: Sql) -> None:
            for name, age in shared.every(db, "cache", _Age).items():
                if age.expires < now:
                    shared.delete(db, "cache", name)
            shared.put(db, "cache", self.name, _Kept(now, now + self.policy.cache_ttl, output))

        async def keep() -> None:
            if (
                await snapshots.tree() == self.tree
            ):  # or else the reply alone is not what the call did
                run.attach(put)

        if self.tree and self.policy.cache_results is not False:
            await durable.step("cache", self.name, keep)

    async def recall(self) -> Json:
        run = current().run

        async def look() -> Json:
            kept = await run.store.read_async(lambda db: shared.get(db, "cache", self.name, _Kept))
            if kept and run.clock.now() <= min(kept.expires, kept.kept + self.policy.cache_ttl):
                return kept.output
            raise ElsabroError(
                "CACHE_MISS",
                "There is no recent result for this request and these files.",
                "Raise `cacheTTL`, or add another strategy.",
            )

        return await durable.step("cached", self.name, look)

"""`land`: merging the kept tasks into their base branches."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from msgspec import Struct, structs

from elsabro import durable
from elsabro.api.driving import Driving
from elsabro.api.programs import Programs
from elsabro.context import Context
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput
from elsabro.model.events import Source
from elsabro.model.ids import RunId
from elsabro.model.landing import Landed, Landing, Left
from elsabro.morning.combining import Combination, Files, Link
from elsabro.morning.kept import Kept, find_kept
from elsabro.morning.trying import Copies
from elsabro.night.preflight import check_keys
from elsabro.night.scratch import run_once
from elsabro.store import shared, tasks
from elsabro.store.database import Sql
from elsabro.workspace import git
from elsabro.workspace.git import landing

_KIND = "landing"


class _Move(Struct, frozen=True):
    """A move of a base branch. It is stored before it is made, until its tasks are marked."""

    base: str
    commit: str
    holders: dict[RunId, str]
    """The commit that holds each task."""


async def settle(runtime: Runtime) -> bool:
    """Mark the tasks of a move that was made. True if a kill came before the branch had moved."""
    store, checkout = runtime.store, runtime.checkout.path
    move = store.read(lambda db: shared.get(db, _KIND, db.place, _Move))
    if move is None:
        return False
    tip = git.branch_tip(checkout, move.base)
    if not (tip and landing.has_commit(checkout, tip, move.commit)):
        return True

    def mark(db: Sql) -> None:
        for run, commit in move.holders.items():
            tasks.update(db, run, landed=commit, left=None)
        shared.delete(db, _KIND, db.place)

    await store.write(mark)
    return False


class Lander:
    """One `land`. Its caller holds the lock that keeps another from running."""

    def __init__(
        self, runtime: Runtime, programs: Programs, driving: Driving, say: Callable[[str], object]
    ) -> None:
        self._runtime, self._programs, self._driving, self._say = runtime, programs, driving, say
        self._checkout = runtime.checkout.path
        self._resuming = False

    async def land(self, named: Sequence[RunId]) -> Landing:
        self._resuming = await settle(self._runtime)
        kept, left = await find_kept(self._runtime, self._driving, named)
        commits: list[Landed] = []
        for base in dict.fromkeys(one.base for one in kept):
            own = [one for one in kept if one.base == base]
            while (done := await self._onto(base, own)) is None:
                self._say(f"{base} has moved meanwhile")
            commits, left = commits + done.commits, left + done.left

        def remember(db: Sql) -> None:
            for one in left:
                tasks.update(db, one.id, left=one.reason if one.revisable else None)

        if left:
            await self._runtime.store.write(remember)
        return Landing(commits, left=left)

    async def _onto(self, base: str, kept: list[Kept]) -> Landing | None:
        """Land tasks on one branch. None if another commit has got there first."""
        runtime, checkout = self._runtime, self._checkout
        landing.check_movable(checkout, base)
        head = git.resolve(checkout, f"refs/heads/{base}")
        line, left = await self._combine(head, kept)
        if not line:
            return Landing(left=left)
        made = [*dict.fromkeys(link.commit for link in line if link.commit != head)]
        signed = await runtime.storage.to_the_end(landing.signed, checkout, head, made)
        final = dict(zip([head, *made], [head, *signed], strict=True))
        holders = {link.kept.task.run: final[link.commit] for link in line}
        if not await self._move(_Move(base, final[line[-1].commit], holders), head):
            return None
        parents = [head, *(link.commit for link in line)]
        commits = [
            Landed(one.task.run, one.task.title, base, None if new == old else final[new])
            for (one, new), old in zip(line, parents, strict=False)
        ]
        return Landing(commits, left=left)

    async def _move(self, move: _Move, old: str) -> bool:
        runtime = self._runtime

        def forward() -> bool:
            return landing.fast_forward(
                self._checkout, move.base, move.commit, old, resuming=self._resuming
            )

        await runtime.store.write(lambda db: shared.put(db, _KIND, db.place, move))
        async with runtime.checkout.changing():
            moved = await runtime.storage.to_the_end(forward)
        await settle(runtime)
        return moved

    async def _combine(self, head: str, kept: list[Kept]) -> tuple[list[Link], list[Left]]:
        runtime, like = self._runtime, kept[0].state.first_tree
        assert like, "a kept task has begun"
        sources = self._sources(kept)
        files = Files(runtime, like)
        trial = Copies(runtime, files, self._checks(sources))
        results = []

        async def land(ctx: Context) -> None:
            with durable.engine_code():
                combination = Combination(files, trial, self._checkout, head, self._say)
                results.append(await combination.make(kept))

        source = structs.replace(self._programs.load(land), config=sources[0].config)
        with runtime.storage.in_use():
            await run_once(runtime, self._driving, source, {}, head, command="land")
        return results[0]

    def _sources(self, kept: list[Kept]) -> list[Source]:
        """The tasks' flows and settings as they are now, or as they were if they are gone."""
        sources = {one.state.source.ref: one.state.source for one in kept}
        for ref, source in sources.items():
            with suppress(BadInput):
                sources[ref] = self._programs.reload(source)
        return [*sources.values()]

    def _checks(self, sources: list[Source]) -> list[dict[str, Any]]:
        """The `checks` of each flow, with the keys that its `verify` sets."""
        found = [
            source.config.get("checks", {}) | (check_keys(self._runtime, source) or {})
            for source in sources
        ]
        return [checks for index, checks in enumerate(found) if checks not in found[:index]]

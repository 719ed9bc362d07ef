"""Finding a project's runs, and reading their state, changes and logs."""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from typing import Any

from elsabro import durable
from elsabro.durable import Follower
from elsabro.engine import redaction
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput, StoreError
from elsabro.model.events import Event
from elsabro.model.ids import RunId
from elsabro.model.state import RunState, fold
from elsabro.model.status import UNFINISHED, RunStatus
from elsabro.model.values import Count, argument
from elsabro.model.views import Run, RunSummary, describe, log_entry
from elsabro.model.workspaces import DeliveryStatus, Diff
from elsabro.store import events, interrupts, runs
from elsabro.store.database import Sql


class RunReader:
    """The part of `Project` that looks at runs. It starts none, and takes none from its owner."""

    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self._read = runtime.store.read

    async def diff(self, run: str | None = None, *, question: str | None = None) -> Diff:
        """The changes that a run has made, by default the newest run.

        With a `question` that was asked inside a parallel branch, they are that branch's.
        """
        from elsabro.api.pulling import diff

        asked = self._read(lambda db: interrupts.get(db, question)).asked if question else None
        state = self.state(asked.run_id if asked else run)
        return await diff(self.runtime, state, asked.workspace if asked else None)

    async def delivery_status(self, state: RunState) -> DeliveryStatus:
        """Say whether a run has changed files, and whether the checkout has been given them."""
        if state.trees.get(None) == state.first_tree:
            return "unchanged"
        from elsabro.api.pulling import delivery_status

        return await delivery_status(self.runtime, state)

    def find(self, run: str) -> RunId:
        return self._read(lambda db: runs.find(db, run))

    def newest(self, *, unfinished: bool = False) -> RunId:
        """Of those that were started from this workspace. A queued one comes last."""
        queued = {RunStatus.QUEUED}
        begun = (UNFINISHED if unfinished else set(RunStatus)) - queued
        run_id = self._read(lambda db: runs.latest_own(db, begun) or runs.latest_own(db, queued))
        if not run_id:
            message = f"There is no {'unfinished ' * unfinished}run in {self.runtime.root}."
            raise BadInput("NOT_FOUND", message, "Start one with `elsabro run FLOW`.")
        return run_id

    async def status(self, run: str | None = None, *, at: int | None = None) -> Run:
        """A run, by default the newest, as it is now or as it was after event number `at`."""
        state = self.state(run, at=at)
        if at is None:
            await self.notice_edits(state)
        return describe(state)

    async def notice_edits(self, state: RunState) -> None:
        """Drop a state's evidence if a person has changed its files since the run stopped."""
        can_be_edited = state.isolated and not (state.over or state.status is RunStatus.ACTIVE)
        if can_be_edited and state.evidence and state.trees.get(None):
            from elsabro.api.pulling import notice_edits

            with suppress(StoreError):  # a damaged file must not hide the run
                await notice_edits(self.runtime, state)

    def state(self, run: str | None = None, *, at: int | None = None) -> RunState:
        """Like `status`, with every step."""
        return self.recount(run, at=at)[0]

    def original_inputs(self, state: RunState) -> dict[str, Any]:
        """A run's inputs with their secrets, to start it afresh. Raises if one is no longer set."""
        return redaction.original_inputs(self.runtime.checkout.path, state)

    def recount(self, run: str | None, *, at: int | None = None) -> tuple[RunState, list[Event]]:
        """A run's state, and the events that led to it."""
        run_id = self.find(run) if run else self.newest()

        def read(db: Sql) -> tuple[RunState, list[Event]]:
            row = runs.get(db, run_id)
            if at is None:
                history = events.read(db, row)
                return durable.current_state(db, row, self.runtime.clock.now(), history), history
            if at < 1 or len(history := events.read(db, row, until=at)) < at:
                hint = f"See the events' numbers with `elsabro logs {run_id}`."
                raise BadInput("NOT_FOUND", f"{run_id} has no event {at}.", hint)
            return fold(run_id, history), history

        return self._read(read)

    async def runs(
        self, *, limit: int | None = None, offset: int = 0, status: Iterable[str] = ()
    ) -> list[RunSummary]:
        """Newest first."""
        names = [status] if isinstance(status, str) else [*status]
        wanted = argument("status", names, set[RunStatus])
        argument("limit", limit, Count | None)
        argument("offset", offset, Count)
        unsure = {RunStatus.ACTIVE, RunStatus.INTERRUPTED}  # only a look at the owner can tell
        now = self.runtime.clock.now()

        def read(db: Sql) -> list[RunSummary]:
            if wanted.isdisjoint(unsure):
                return durable.summaries(db, runs.newest(db, limit, offset, wanted), now)
            rows = runs.newest(db, statuses=wanted | unsure)
            rows = [row for row in rows if row.shown_status in wanted][offset:][:limit]
            return durable.summaries(db, rows, now)

        return self._read(read)

    def summary(self, run: str) -> RunSummary:
        """One run, as `runs` lists it."""
        run_id, now = self.find(run), self.runtime.clock.now()
        return self._read(lambda db: durable.summaries(db, [runs.get(db, run_id)], now))[0]

    def follower(self, run: str) -> Follower:
        return Follower(self.runtime.store, self.find(run))

    async def events(
        self, run: str, *, after: int = 0, follow: bool = False
    ) -> AsyncIterator[dict[str, Any]]:
        """A run's log, as `{seq, at, type, ...}`. With `follow`, for as long as a process has it."""
        async for page in self.follower(run).pages(after, follow=follow):
            for seq, event in page:
                yield log_entry(seq, event)

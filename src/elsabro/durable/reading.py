"""Looking at runs without owning them."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from elsabro.durable.ownership import POLL_SECONDS
from elsabro.model.events import Event, RunRestored, RunStopped
from elsabro.model.ids import RunId
from elsabro.model.state import DIED, RunState, fold
from elsabro.model.status import RunStatus
from elsabro.model.views import RunSummary, summarize
from elsabro.store import Store, events, interrupts, runs, tasks
from elsabro.store.database import Sql

_PAGE = 1000
_decode_summary = msgspec.json.Decoder(RunSummary).decode


def current_state(
    db: Sql, row: runs.RunRow, now: float, history: list[Event] | None = None
) -> RunState:
    """Return the journal's state, with what its next owner will add: a death, answers and
    deadlines."""
    state = fold(row.id, history or events.read(db, row))
    seq, updated, state.branch = state.seq, state.updated_at, row.branch
    if state.status is RunStatus.ACTIVE and not row.live:
        state.apply(RunStopped(RunStatus.INTERRUPTED, reason=DIED))
    if state.status is RunStatus.QUEUED:
        state.stop = RunStopped(RunStatus.QUEUED, reason=tasks.why_queued(db, row.id))
    if state.open_questions():
        for stored in interrupts.undelivered(db, row.id):
            if outcome := stored.outcome_at(now):
                state.apply(outcome)
                reason = _unheard(outcome.timed_out, row.id)
                if state.status is RunStatus.PAUSED:
                    state.stop = RunStopped(RunStatus.PAUSED, reason=reason)
    state.seq, state.updated_at = seq, updated
    return state


def _unheard(timed_out: bool, run_id: RunId) -> str:
    what = "A question has expired" if timed_out else "A question was answered"
    return f"{what}, and `elsabro resume {run_id}` will act on that."


def summaries(db: Sql, rows: list[runs.RunRow], now: float) -> list[RunSummary]:
    due = set(interrupts.due_runs(db, now))
    return [
        _stored_summary(db, row.summary, row.branch)
        if row.summary and row.owner is None and row.id not in due
        else summarize(current_state(db, row, now))
        for row in rows
    ]


def _stored_summary(db: Sql, stored: bytes, branch: str | None) -> RunSummary:
    summary = _decode_summary(stored)
    summary.workspace = msgspec.structs.replace(summary.workspace, branch=branch)
    if summary.status is RunStatus.QUEUED:
        summary.reason = tasks.why_queued(db, summary.id)
    return summary


class Follower:
    """Keeps up with one run's journal, at the cost of its new events alone."""

    def __init__(self, store: Store, run_id: RunId) -> None:
        self._store = store
        self.state = RunState(run_id)
        """The state by the journal alone.

        It says ACTIVE also if the owner has died, when `live` is false.
        """
        self.events: list[Event] = []
        self.live = False

    def poll(self) -> list[Event]:
        """Read, apply and return the events since the last call."""

        def read(db: Sql) -> tuple[runs.RunRow, list[Event]]:
            row = runs.get(db, self.state.id)
            return row, events.read(db, row, len(self.events))

        row, news = self._store.read(read)
        self.events += news
        if any(type(event) is RunRestored for event in news):
            self.state = fold(self.state.id, self.events)
        else:
            for event in news:
                self.state.apply(event)
        self.live, self.state.branch = row.live, row.branch
        return news

    async def pages(
        self, after: int = 0, *, follow: bool = False
    ) -> AsyncIterator[list[tuple[int, Event]]]:
        """Events with their numbers. With `follow`, for as long as a process has the run."""
        while True:
            self.poll()
            while page := self.events[after : after + _PAGE]:
                yield list(enumerate(page, after + 1))
                after += len(page)
            if not (follow and self.live):
                return
            await asyncio.sleep(POLL_SECONDS)

"""How an owner hears of answers, deadlines, requests to cancel and the loss of a run."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Literal

from elsabro.engine.run import LiveRun
from elsabro.model.answers import HIDDEN
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Closed, RunStopped
from elsabro.model.status import RunStatus
from elsabro.store import interrupts, runs

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime

POLL = 0.1


async def listen(runtime: "Runtime") -> None:
    while True:
        await asyncio.sleep(POLL)
        if runtime.live:
            with suppress(ElsabroError):  # a store that stays broken stops runs at their next write
                await collect(runtime)


async def collect(runtime: "Runtime") -> None:
    store, now = runtime.store, runtime.clock.now()
    stored = [run for run in runtime.live.values() if run.journal.number and not run.stopping]
    signals = store.read(lambda db: runs.signals(db, store.owner))
    asking = any(run.state.questions for run in stored)
    if asking:  # no answer can reach a store that was replaced, and a waiting run writes nothing
        try:
            store.database.check()
        except ElsabroError as error:
            for run in stored:
                run.journal.fail(error)
            return
    due = set(store.read(lambda db: interrupts.due_runs(db, now))) if asking else set()
    for run in stored:
        if run.stopping:
            continue
        epoch, cancel = signals.get(run.id, (None, None))
        if epoch != run.journal.epoch:
            run.journal.fail(runs.lost(run.id))
            continue
        if run.id in due:
            outcomes = await store.write(partial(interrupts.expire, now=now, run_id=run.id))
            if not run.stopping:
                deliver(run, outcomes)
        if cancel is not None:
            run.stop(RunStopped(RunStatus.CANCELLED, reason=cancel))


def deliver(run: LiveRun, outcomes: Iterable[Closed]) -> None:
    """Copy outcomes into the journal, and wake whoever waits for them."""
    questions = run.state.questions
    outcomes = list(outcomes)
    answers = [*(q.interrupt.data for q in questions.values()), *(o.data for o in outcomes)]
    if any(HIDDEN in data.values() for data in answers):
        run.secrets.unlock(run.runtime.store.read(lambda db: interrupts.secrets_of(db, run.id)))
    for outcome in outcomes:
        run.journal.attach(partial(interrupts.mark_delivered, outcome=outcome))
        asking = questions.get(outcome.key)
        if asking and asking.interrupt.id == outcome.id and asking.closed_seq is None:
            run.emit(outcome)
            run.parking.wake(outcome.key)


def withdraw(
    run: LiveRun, keys: Iterable[str], status: Literal["cancelled", "superseded"], reason: str
) -> None:
    """Close open questions that nothing waits for any more."""
    now, questions = round(run.clock.now(), 3), run.state.open_questions()
    gone = [key for key in keys if key in questions]
    if gone:
        deliver(
            run, [Closed(key, questions[key].id, status, reason=reason, at=now) for key in gone]
        )

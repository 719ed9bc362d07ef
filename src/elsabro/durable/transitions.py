"""The events that change a run's status, each with what must go with it."""

from collections.abc import Iterator
from functools import partial

from elsabro.durable.questions import withdraw
from elsabro.durable.run import Run, append, change_status
from elsabro.model.answers import STOPS
from elsabro.model.errors import Conflict, ElsabroError
from elsabro.model.events import (
    RunCreated,
    RunPlaced,
    RunQueued,
    RunRestored,
    RunStarted,
    RunStopped,
    Source,
)
from elsabro.model.state import RunState, fold
from elsabro.model.status import ENDED, SETTLED, RunStatus, check_change
from elsabro.store import events, interrupts, runs


def record_creation(run: Run, event: RunCreated) -> None:
    """Begin a new run's journal. It is stored by the first commit."""
    append(run, event)


def record_queueing(run: Run, source: Source | None = None) -> None:
    """Make the run QUEUED. `source` takes the place of its flow and settings."""
    check_change(run.id, run.state.status, RunStatus.QUEUED)
    change_status(run, RunQueued(source))


def record_placement(run: Run, event: RunPlaced) -> None:
    """Give a queued run its first files."""
    append(run, event)


def check_resumable(run: Run) -> None:
    if run.state.over:
        raise Conflict(
            "RUN_ENDED",
            f"{run.id} is {run.state.status}.",
            f"Start a new run, or go back with `elsabro resume {run.id} --from NODE`.",
        )


def record_start(run: Run, *, by_hand: bool = False, source: Source | None = None) -> None:
    """Make the run ACTIVE. `source` takes the place of its flow and settings."""
    state = run.state
    check_resumable(run)
    check_change(run.id, state.status, RunStatus.ACTIVE)
    change_status(run, RunStarted(by_hand, state.stop.retry if state.stop else [], source))


def record_interruption(run: Run, reason: str, at: float = 0) -> None:
    """Record that an ACTIVE run has no process that drives it."""
    append(run, RunStopped(RunStatus.INTERRUPTED, reason=reason, at=at))


def check_stop(run: Run, how: RunStopped) -> None:
    """Raise unless the run can stop like this. Call it before acting on the stop."""
    by_the_flow = how.status in (RunStatus.COMPLETE, RunStatus.FAILED)
    if run.state.status is RunStatus.PAUSED and by_the_flow:
        append(run, RunStarted())  # it gave up on its question while its owner sat out the pause
    check_change(run.id, run.state.status, how.status)


def record_stop(run: Run, how: RunStopped, awaited: set[str]) -> None:
    """Record the stop. Of the open questions, only the `awaited` ones of a pause stay open."""
    if how.status is RunStatus.CANCELLED and how.retry:
        how.retry = [*dict.fromkeys([*how.retry, *_unanswered(run.state)])]
    if how.status in ENDED:
        withdraw(
            run,
            list(run.state.questions),
            "cancelled" if how.status is RunStatus.CANCELLED else "superseded",
            how.reason or "the run ended",
        )
        if run.state.questions or run.state.restored_seq:
            run.attach(lambda db: interrupts.erase_secrets(db, run.id))
        run.attach(lambda db: runs.set_cancel(db, run.id, None))
    elif how.status is RunStatus.PAUSED:
        unasked = run.state.open_questions().keys() - awaited
        withdraw(run, unasked, "superseded", "the flow no longer asks it")
    try:
        append(run, how)
    except ElsabroError as error:  # its output is above the limit
        append(run, RunStopped(RunStatus.FAILED, error=error.info))


def _unanswered(state: RunState) -> Iterator[str]:
    """The questions that `resume` must ask again after a deadline has ended the run.

    They include those that other branches waited for, or each would end the run once more.
    """
    for key, asking in state.questions.items():
        question, node = asking.interrupt, state.node_around(key)
        lapsed = question.timed_out and question.response in (None, *STOPS)
        if asking.closed_seq is None or (lapsed and not (node and node.status in SETTLED)):
            yield key


def record_restore(run: Run, event: RunRestored, then: RunState, source: Source | None) -> None:
    """Take the run back to the state `then`. `reload_state` makes that its state in memory."""
    withdraw(run, list(run.state.questions), "superseded", "its run was restored")
    append(run, event)
    if source:
        append(run, RunStarted(source=source))
        append(run, RunStopped(RunStatus.PAUSED))
    for question in then.open_questions().values() if event.undo else ():
        run.attach(partial(interrupts.reopen, interrupt=question))
    status = then.status if event.undo else RunStatus.PAUSED
    run.attach(lambda db: runs.set_status(db, run.id, status, event.at))


async def reload_state(run: Run) -> None:
    """Commit, and fold the state anew from the journal, unless that can no longer be written."""
    if run.failure is None:
        await run.flush()
        history = run.store.read(lambda db: events.read(db, runs.get(db, run.id)))
        vars(run.state).update(vars(fold(run.id, history)), branch=run.state.branch)
        run.seals.decrypt(run.state)
        run.seals.open(run.state)

"""A run from its start, or its last stop, to its next stop."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

from elsabro.engine import checkpoints, files, mail
from elsabro.engine.failures import as_error, origins_of
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import CURRENT, Scope, ScopeOptions
from elsabro.model.answers import STOPS
from elsabro.model.errors import Conflict, ElsabroError, StoreError
from elsabro.model.events import RunStarted, RunStopped, Source
from elsabro.model.state import RunState
from elsabro.model.status import ENDED, SETTLED, RunStatus, check_change
from elsabro.model.values import to_json
from elsabro.model.views import node_around
from elsabro.store import interrupts, runs

Program = Callable[[], Awaitable[Any]]

_BY_THE_FLOW = (RunStatus.COMPLETE, RunStatus.FAILED)
_UNWINDING = 30
"""Seconds that a flow's tasks get to unwind. One that swallows its cancellation is left behind."""


def check_resumable(run: LiveRun) -> None:
    if run.state.over:
        raise Conflict(
            "RUN_ENDED",
            f"{run.id} is {run.state.status}.",
            f"Start a new run, or go back with `elsabro resume {run.id} --from NODE`.",
        )


def start(run: LiveRun, *, by_hand: bool = False, source: Source | None = None) -> None:
    """Make the run ACTIVE. `source` takes the place of its flow and settings."""
    state = run.state
    check_resumable(run)
    check_change(run.id, state.status, RunStatus.ACTIVE)
    event = RunStarted(by_hand, state.stop.retry if state.stop else [], source)
    run.emit(event)
    run.journal.attach(lambda db: runs.set_status(db, run.id, RunStatus.ACTIVE, event.at))
    if source:
        run.settings = run.runtime.settings_of(source)


async def drive(run: LiveRun, program: Program) -> None:
    """Run a started run's program until it stops, and release the run."""
    run.spawn(_attempt(run, program), None)
    timer = checkpoints.start_interval(run)
    try:
        await asyncio.shield(run.stopped)
    finally:
        abandon(run)
        timer.cancel()
        await finish(run)


def abandon(run: LiveRun) -> None:
    """Stop a run because its process is to end."""
    if run.state.status is RunStatus.PAUSED:
        run.stop(RunStopped(RunStatus.PAUSED))
    else:
        run.stop(RunStopped(RunStatus.INTERRUPTED, reason="Its process was told to stop."))


async def _attempt(run: LiveRun, program: Program) -> None:
    CURRENT.set(Scope(run, "", ScopeOptions(run.folder), None, False))
    if run.stopping:
        return
    try:
        if run.delivery:
            await run.delivery.start()
        run.ready.set()
        if run.runtime.owns_process and files.watched(run):
            os.chdir(run.folder.path)
        output = to_json(await program(), "the flow's result")
        if run.delivery:
            await run.delivery.complete()
        run.stop(RunStopped(RunStatus.COMPLETE, output))
    except StoreError as error:
        run.journal.fail(error)
    except (Exception, SystemExit, asyncio.CancelledError) as raised:
        if not run.stopping:
            failed = as_error(raised, "FLOW_FAILED", "The flow")
            retry = list(origins_of(failed))
            run.stop(RunStopped(RunStatus.FAILED, failed.output, failed.info, retry=retry))


async def finish(run: LiveRun) -> None:
    """Record how a run was stopped, once nothing of it is at work, and release it."""
    try:
        awaited = run.parking.keys
        tasks = [task for task in run.tasks if not task.done()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_UNWINDING)
        await run.runtime.processes.end(run.id)
        if run.runtime.owns_process:  # the workspace may be about to go
            with suppress(OSError):
                os.chdir(run.runtime.checkout.path)
        if run.chores:
            await asyncio.wait(run.chores)
        if run.journal.failure is None:
            await _record_stop(run, run.stopped.result(), awaited)
    except StoreError as error:
        run.journal.fail(error)
    except asyncio.CancelledError:
        if run.journal.failure is None:
            raise
    finally:
        await run.runtime.release(run)


def _unanswered(state: RunState) -> Iterator[str]:
    """When one deadline ends a run, `resume` must also ask again what other branches waited for,
    or each of those questions would end it once more."""
    for key, asking in state.questions.items():
        question, node = asking.interrupt, node_around(state, key)
        lapsed = question.timed_out and question.response in (None, *STOPS)
        if asking.closed_seq is None or (lapsed and not (node and node.status in SETTLED)):
            yield key


async def _leave_files(run: LiveRun, how: RunStopped) -> None:
    """Save what the run's folders hold, and remove the workspaces that it is done with."""
    state = run.state
    over = how.status is RunStatus.COMPLETE or (how.status is RunStatus.CANCELLED and not how.retry)
    if how.status in ENDED and files.watched(run) and (state.restored_seq or state.agents):
        from elsabro.engine.workspaces.workspace import close_branches

        await close_branches(run, final=over or state.remote)
    await checkpoints.at_stop(run, how)
    if run.delivery:
        await run.delivery.stop(over=over)


async def _record_stop(run: LiveRun, how: RunStopped, awaited: set[str]) -> None:
    if run.state.status is RunStatus.PAUSED and how.status in _BY_THE_FLOW:
        run.emit(RunStarted())  # it gave up on its question while its owner sat out the pause
    check_change(run.id, run.state.status, how.status)
    await _leave_files(run, how)
    if how.status is RunStatus.CANCELLED and how.retry:
        how.retry = [*dict.fromkeys([*how.retry, *_unanswered(run.state)])]
    if how.status in ENDED:
        mail.withdraw(
            run,
            list(run.state.questions),
            "cancelled" if how.status is RunStatus.CANCELLED else "superseded",
            how.reason or "the run ended",
        )
        if run.state.questions or run.state.restored_seq:
            run.journal.attach(lambda db: interrupts.erase_secrets(db, run.id))
        run.journal.attach(lambda db: runs.set_cancel(db, run.id, None))
    elif how.status is RunStatus.PAUSED:
        unasked = run.state.open_questions().keys() - awaited
        mail.withdraw(run, unasked, "superseded", "the flow no longer asks it")
    try:
        run.emit(how)
    except ElsabroError as error:  # its output is above the limit
        run.emit(RunStopped(RunStatus.FAILED, error=error.info))

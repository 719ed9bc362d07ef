"""A run from its start, or its last stop, to its next stop."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

from elsabro import durable
from elsabro.durable import as_error, origins_of
from elsabro.engine import checkpoints, expiry, files, notify
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import Scope, ScopeOptions
from elsabro.model.agents import Remark
from elsabro.model.errors import StoreError
from elsabro.model.events import Remarked, RunStopped, Source
from elsabro.model.status import ENDED, RunStatus
from elsabro.model.values import to_json
from elsabro.store import messages

Program = Callable[[], Awaitable[Any]]

_UNWIND_TIMEOUT_SECONDS = 30
"""Seconds that a flow's tasks get to unwind. One that swallows its cancellation is left behind."""


def start(run: LiveRun, *, by_hand: bool = False, source: Source | None = None) -> None:
    """Make the run ACTIVE. `source` takes the place of its flow and settings."""
    durable.record_start(run, by_hand=by_hand, source=source)
    if source:
        run.settings = run.runtime.settings_of_run(run.state)


async def drive(run: LiveRun, program: Program) -> None:
    """Run a started run's program until it stops, and release the run."""
    durable.spawn(Scope(run, ScopeOptions(run.folder)), _attempt(run, program), None)
    timer = checkpoints.start_interval(run)
    try:
        await asyncio.shield(run.stopped)
    finally:
        abandon(run)
        timer.cancel()
        await finish(run)
    await notify.announce_end(run)


def abandon(run: LiveRun) -> None:
    """Stop a run because its process is to end."""
    if run.state.status is RunStatus.PAUSED:
        run.stop(RunStopped(RunStatus.PAUSED))
    else:
        run.stop(RunStopped(RunStatus.INTERRUPTED, reason="Its process was told to stop."))


async def _attempt(run: LiveRun, program: Program) -> None:
    if run.stopping:
        return
    try:
        if run.delivery:
            await run.delivery.start()
        elif run.may_be_edited and files.watched(run):
            # After a crash, edits that are first seen once a call has started count as the call's.
            await run.folder.record(run, "")
        run.ready.set()
        if run.runtime.owns_process and files.watched(run):
            os.chdir(run.folder.path)
        output = to_json(await program(), "the flow's result")
        if run.delivery:
            await run.delivery.complete()
        run.stop(RunStopped(RunStatus.COMPLETE, output))
    except StoreError as error:
        run.fail(error)
    except (Exception, SystemExit, asyncio.CancelledError) as raised:
        if not run.stopping:
            failed = as_error(raised, "FLOW_FAILED", "The flow")
            retry = list(origins_of(failed))
            run.stop(RunStopped(RunStatus.FAILED, failed.output, failed.info, retry=retry))


async def finish(run: LiveRun) -> None:
    """Record how a run was stopped, once nothing of it is at work, and release it."""
    try:
        awaited = run.activity.parked_keys
        tasks = [task for task in run.activity.parents if not task.done()]
        for task in tasks:
            task.cancel()
        if tasks:
            await asyncio.wait(tasks, timeout=_UNWIND_TIMEOUT_SECONDS)
        await run.runtime.processes.end(run.id)
        if run.runtime.owns_process:  # the workspace may be about to go
            with suppress(OSError):
                os.chdir(run.runtime.checkout.path)
        if run.background:
            await asyncio.wait(run.background)
        if run.failure is None:
            how = run.stopped.result()
            durable.check_stop(run, how)
            if run.state.placed:
                await _leave_files(run, how)
            _report_messages(run, how)
            durable.record_stop(run, how, awaited)
    except StoreError as error:
        run.fail(error)
    except asyncio.CancelledError:
        if run.failure is None:
            raise
    finally:
        await run.runtime.owner.release(run)


def _is_over(how: RunStopped) -> bool:
    return how.status is RunStatus.COMPLETE or (how.status is RunStatus.CANCELLED and not how.retry)


def _report_messages(run: LiveRun, how: RunStopped) -> None:
    """Name the messages that no agent will get, in the commit that ends the run."""
    if _is_over(how) and (stored := run.store.read(partial(messages.of_run, run=run.id))):
        from elsabro.engine.calls.inbox import is_delivered

        for message in stored:
            if not is_delivered(run, message):
                run.emit(Remarked(Remark("undelivered_message", message.text, node=message.node)))
        run.attach(partial(messages.clear, run=run.id))


async def _leave_files(run: LiveRun, how: RunStopped) -> None:
    """Save what the run's folders hold, and remove the workspaces that it is done with."""
    state = run.state
    over = _is_over(how)
    if how.status in ENDED and files.watched(run) and (state.restored_seq or state.agents):
        from elsabro.engine.workspaces.workspace import close_branches

        await close_branches(run, final=over or state.remote)
    if how.status is not RunStatus.PAUSED:
        await expiry.expire_when_due(run.runtime)
    await checkpoints.at_stop(run, how)
    if run.delivery:
        await run.delivery.stop(over=over)

"""Watching a run until it stops, and exiting by its status."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Any

from elsabro.cli.invocation import Invocation
from elsabro.cli.terminal.viewers import AskingViewer, LiveViewer, Viewer
from elsabro.cli.views.runs import Outputs, report
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import RunId
from elsabro.model.status import RunStatus
from elsabro.model.views import Run
from elsabro.project import Project, Started

Work = Callable[[bool], Coroutine[Any, Any, Run]]
"""A function that drives or follows a run until it stops. It is told whether to await answers."""

_TICK_SECONDS = 0.1
_REJOIN_SECONDS = 0.5
_EXIT_CODES = {RunStatus.COMPLETE: 0, RunStatus.PAUSED: 3, RunStatus.CANCELLED: 4}


async def drive(
    cli: Invocation,
    project: Project,
    started: Started,
    *,
    wait: bool = False,
    outputs: Outputs | None = None,
) -> int:
    """Drive a run that this process has started, print it, and return the exit code."""

    async def work(stay: bool) -> Run:
        return await project.drive(started, wait=stay)

    run = await watch(cli, project, started.id, work, wait=wait)
    return await conclude(cli, project, run, outputs)


async def watch(
    cli: Invocation,
    project: Project,
    run_id: str,
    work: Work,
    *,
    wait: bool = False,
    answering: str | None = None,
) -> Run:
    """Show a run for as long as `work` lasts, whichever process has it.

    `answering` is a question that `work` answers. At Ctrl-C the run is printed as it was left.
    """
    watcher = asyncio.current_task()
    assert watcher is not None
    left = False

    def leave() -> None:
        nonlocal left
        left = True
        if not project.leave(RunId(run_id)):
            watcher.cancel()

    if asks := cli.can_ask:
        viewer: Viewer = AskingViewer(cli, project, run_id, leave)
    else:
        viewer = (LiveViewer if cli.on_terminal else Viewer)(cli, project, run_id, wait=wait)
    if cli.is_main:
        project.own_process()
    viewer.seen.update(filter(None, [answering]))
    try:
        async with _chdir_to_root(project), _showing(viewer, leave if asks else None):
            run = await work(wait or asks)
            # The process that had the run may have gone, and left its questions to this one.
            while (wait or asks) and not left and run.interrupts and run.status is RunStatus.PAUSED:
                await asyncio.sleep(_REJOIN_SECONDS)
                run = await project.join(run_id, wait=True)
        if left and run.status is RunStatus.PAUSED:
            raise asyncio.CancelledError
    except asyncio.CancelledError:
        with suppress(ElsabroError):  # it may not have reached the store
            await report(cli, project, run_id)
        raise
    return run


async def conclude(
    cli: Invocation, project: Project, run: Run, outputs: Outputs | None = None
) -> int:
    """Print a run that has stopped, with `outputs` to draw those, and return the exit code."""
    await report(cli, project, run, outputs=outputs)
    return exit_code(run)


def exit_code(run: Run) -> int:
    return _EXIT_CODES.get(run.status, 1)


@asynccontextmanager
async def _chdir_to_root(project: Project) -> AsyncIterator[None]:
    """Work in the project's root, so that a step's paths do not depend on the shell's folder."""
    typed_in = os.getcwd()
    os.chdir(project.root)
    try:
        yield
    finally:
        with suppress(FileNotFoundError):  # a step has removed it
            os.chdir(typed_in)


@asynccontextmanager
async def _showing(viewer: Viewer, leave: Callable[[], None] | None) -> AsyncIterator[None]:
    """Keep a viewer up to date. If it fails, the run goes on and stops waiting for prompts."""

    async def show() -> None:
        try:
            while True:
                await asyncio.sleep(_TICK_SECONDS)
                await viewer.tick()
        except Exception:
            if not viewer.cli.err.gone:
                logging.getLogger("elsabro").exception("The display failed. The run goes on.")
            if leave:
                leave()

    with viewer.attached():
        showing = asyncio.create_task(show())
        try:
            yield
        finally:
            failed = showing.done()
            showing.cancel()
            await asyncio.wait([showing])
            if not failed:
                with suppress(ElsabroError):
                    viewer.catch_up(last=True)

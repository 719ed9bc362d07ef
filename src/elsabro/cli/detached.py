"""The process that `elsabro.api.run_processes` starts. It reads a job, replies, and drives the run."""

import asyncio
import os
import sys
import threading
import time
from contextlib import suppress
from typing import BinaryIO

import msgspec

from elsabro import project as projects
from elsabro.api.process_output import OutputCapture
from elsabro.api.run_processes import (
    SPARE,
    STOP_TIMEOUT_SECONDS,
    CarryOutNight,
    Continue,
    Job,
    Reply,
    Validate,
    preload,
)
from elsabro.cli.process import run_and_exit
from elsabro.model.errors import ElsabroError
from elsabro.project import Project


async def _serve(root: str, job: Job, from_parent: BinaryIO) -> int:
    to_parent = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    output, request = OutputCapture(), job.request

    def reply(message: Reply) -> None:
        if not to_parent.closed:
            with suppress(BrokenPipeError), to_parent:
                to_parent.write(msgspec.json.encode(message) + b"\n")

    try:
        async with projects.open(root, config=job.config, search=False) as project:
            project.own_process()
            if job.attached:
                _follow_parent(from_parent, project)
            if isinstance(request, Validate):
                reply(Reply(await project.flow_inputs(request.flow)))
                return 0
            if isinstance(request, CarryOutNight):
                await project.nights.carry_out(lambda _: reply(Reply()))
                return 0
            if isinstance(request, Continue):
                started, wait = await project.driving.take_up(request.run), False
            else:
                started, wait = await project.begin(request), request.wait
            if started is None:
                reply(Reply())
                return 0
            output.log_to(started.run)
            stored = started.run.flush()
            await asyncio.wait([stored])
            if not stored.cancelled():  # before the first step, which may block the loop
                reply(Reply(started.run.id))
            await project.driving.in_background(started, wait=wait)
            await started.run.released.wait()
    except ElsabroError as error:
        reply(Reply(error=error.info, error_type=type(error).__name__))
    return 0


def _follow_parent(pipe: BinaryIO, project: Project) -> None:
    """Wake waiting calls whenever the parent writes, and cancel this task once it has gone."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def follow() -> None:
        while os.read(pipe.fileno(), 4096):
            loop.call_soon_threadsafe(project.guards.wake_calls)
        loop.call_soon_threadsafe(lambda: task.cancelling() or task.cancel())
        time.sleep(STOP_TIMEOUT_SECONDS)
        os._exit(1)

    # A thread, since a step may block the loop for ever.
    threading.Thread(target=follow, daemon=True).start()


def _take_stdin() -> BinaryIO:
    """Return standard input, and leave an empty one in its place for the run's code."""
    taken = os.fdopen(os.dup(0), "rb")
    with open(os.devnull) as empty:
        os.dup2(empty.fileno(), 0)
    return taken


def main() -> None:
    from_parent = _take_stdin()
    if SPARE in sys.argv[2:]:
        preload()
    if not (line := from_parent.readline()):  # it was not needed after all
        os._exit(0)
    job = msgspec.json.decode(line, type=Job)
    if not job.attached and os.fork():  # so that the caller has no child to wait for
        os._exit(0)
    run_and_exit(_serve(sys.argv[1], job, from_parent))


if __name__ == "__main__":
    main()

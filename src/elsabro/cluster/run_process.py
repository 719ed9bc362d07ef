"""A process for one remote run, so that no run meets the Python modules of another.

A fork server that has already imported the engine makes it, in a few milliseconds.
"""

import asyncio
import atexit
import multiprocessing
import multiprocessing.forkserver
import os
import signal
import threading
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from elsabro import project as projects
from elsabro.api.process_output import OutputCapture
from elsabro.cluster.channel import Channel
from elsabro.cluster.taking import take
from elsabro.model.errors import ElsabroError, ErrorInfo
from elsabro.model.ids import RunId
from elsabro.store.postgres import PostgresDatabase
from elsabro.threads import Threads

_STOP = "stop"
_STOP_TIMEOUT_SECONDS = 45
_EXIT_TIMEOUT_SECONDS = 10
PROCESS_LOST = ElsabroError("INTERRUPTED", "Its process died or froze.").info


@dataclass(frozen=True, slots=True)
class Job:
    run_id: RunId
    epoch: int
    root: Path
    config: dict[str, Any]
    """With `root`, what the worker opened its own project with."""
    folder: Path
    heartbeat_timeout: float


def start_fork_server() -> None:
    multiprocessing.set_forkserver_preload(["elsabro.cluster.preload"])
    multiprocessing.forkserver.ensure_running()


async def take_in_process(job: Job) -> ErrorInfo | None:
    """`take`, in a new process. Cancelling this interrupts the run, and waits until it has stopped."""
    context, threads = multiprocessing.get_context("forkserver"), Threads()
    ours, theirs = context.Pipe()
    process = context.Process(target=_main, args=(job, theirs), name=job.run_id)
    with ours:
        with theirs:
            process.start()
        channel = Channel(ours, job.heartbeat_timeout)
        result: asyncio.Task[ErrorInfo | None]
        result = asyncio.create_task(threads.run(lambda: next(channel.messages(), PROCESS_LOST)))
        try:
            return await asyncio.shield(result)
        except asyncio.CancelledError:
            channel.send(_STOP)
            await asyncio.wait([result], timeout=_STOP_TIMEOUT_SECONDS)
            raise
        finally:
            if (not result.done() or result.result() is PROCESS_LOST) and process.is_alive():
                process.kill()
            await asyncio.wait([result])
            threads.close()


def _main(job: Job, connection: "Connection[Any, Any]") -> None:
    """The life of the new process."""
    channel, reported = Channel(connection, job.heartbeat_timeout), threading.Event()
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    task = loop.create_task(_drive(job))

    def stop(*_: object) -> None:
        loop.call_soon_threadsafe(lambda: task.cancelling() or task.cancel())

    def follow_worker() -> None:
        for _ in channel.messages():
            stop()
        if not reported.is_set():
            os._exit(1)  # as if killed with the worker, so that another may take the run at once

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    threading.Thread(target=follow_worker, daemon=True).start()
    try:
        result = loop.run_until_complete(task)
    except asyncio.CancelledError:
        result = None
    reported.set()
    channel.send(result)
    signal.alarm(_EXIT_TIMEOUT_SECONDS)  # a step may have left a thread that never ends
    atexit._run_exitfuncs()  # traces are flushed there, and older `multiprocessing` skips it


async def _drive(job: Job) -> ErrorInfo | None:
    output = OutputCapture()
    try:
        async with projects.open(job.root, config=job.config, search=False) as project:
            runtime, database = project.runtime, project.runtime.store.database
            runtime.owns_process = True
            assert isinstance(database, PostgresDatabase)
            database.lapse_after(job.heartbeat_timeout)
            return await take(runtime, job.folder, job.run_id, job.epoch, output.log_to)
    except ElsabroError as error:
        return error.info

"""Carrying out a run in a process of its own.

The new process reads a `Job` from the first line of its standard input, and writes one `Reply`.
A detached process then goes on alone. An attached one keeps reading: each further line wakes its
waiting calls, and the end of the input interrupts its run, so it cannot outlive its parent.
"""

import asyncio
import subprocess
import sys
from asyncio.subprocess import Process
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from elsabro.config import parse_settings
from elsabro.model.errors import BadInput, Conflict, ElsabroError, ErrorInfo
from elsabro.model.flows import FlowInput
from elsabro.model.ids import RunId
from elsabro.model.run_requests import RunRequest

STOP_TIMEOUT_SECONDS = 45
"""How long an attached process gets to interrupt its run in good order before it is killed."""

SPARE = "spare"
"""The argument of a process that is started before its job is known."""

_ENTRY_POINT = "elsabro.cli.detached"
_PRELOADED = (
    *("engine.calls", "engine.delivery.lifecycle", "engine.delivery.planning", "engine.groups"),
    *("evidence.gathering", "flows.files", "flows.running", "workspace.git.attachment"),
)
_ERROR_TYPES = {kind.__name__: kind for kind in (BadInput, Conflict)}


class Continue(Struct, frozen=True, tag=True):
    """The argument of `Project.continue_run`."""

    run: RunId


class Validate(Struct, frozen=True, tag=True):
    """The argument of `Project.flow_inputs`, which imports the flow's Python code."""

    flow: str


class CarryOutNight(Struct, frozen=True, tag=True):
    """Asks for `Project.nights.carry_out`."""


Request = RunRequest | Continue | Validate | CarryOutNight


class Job(Struct, frozen=True):
    request: Request
    config: dict[str, Any]
    """Settings to merge over the project's files. They may hold a password."""
    attached: bool


class Reply(Struct, frozen=True):
    value: Any = None
    error: ErrorInfo | None = None
    error_type: str = ""


class RunProcesses:
    """Starts a process for each request. Its methods raise what `Project`'s own would."""

    def __init__(self, root: Path, config: dict[str, Any], *, attached: bool) -> None:
        self._root, self._config, self._attached = root, config, attached
        self._running: dict[Process, asyncio.Task[int]] = {}
        self._spares: list[Process] = []

    async def keep_spares(self, count: int) -> None:
        """Have `count` attached processes stand ready, so that a request need not wait for imports."""
        assert self._attached, "nothing would end a detached one"
        with suppress(ElsabroError):  # the request that needs one will say so
            while len(self._spares) < count:
                self._spares.append(await self._spawn(SPARE))

    async def submit(self, request: RunRequest) -> RunId:
        """Start or resume a run, and return once it is on disk as ACTIVE."""
        return RunId(await self._send(request))

    async def continue_run(self, run: RunId) -> None:
        await self._send(Continue(run))

    async def carry_out_night(self) -> None:
        await self._send(CarryOutNight())

    async def flow_inputs(self, flow: str) -> list[FlowInput]:
        return msgspec.convert(await self._send(Validate(flow)), list[FlowInput])

    def wake_calls(self) -> None:
        """Have the calls that wait for a breaker or a provider look again at once."""
        for process in self._running:
            assert process.stdin
            process.stdin.write(b"\n")

    async def close(self) -> None:
        """Interrupt the runs of the attached processes, and wait until those have ended."""
        if not self._running:
            return
        for process in self._running:
            assert process.stdin
            process.stdin.close()
        _, stuck = await asyncio.wait(self._running.values(), timeout=STOP_TIMEOUT_SECONDS)
        for process in self._running:
            with suppress(ProcessLookupError):
                process.kill()
        await asyncio.gather(*stuck)

    async def _send(self, request: Request) -> Any:
        try:
            job = msgspec.json.encode(Job(request, self._config, self._attached))
        except UnicodeEncodeError as error:
            message = "An input is not valid Unicode."
            raise BadInput("INVALID_INPUT", message, "Use UTF-8.") from error
        self._spares = [spare for spare in self._spares if spare.returncode is None]
        process = self._spares.pop(0) if self._spares else await self._spawn()
        assert process.stdin and process.stdout
        process.stdin.write(job + b"\n")
        line = await process.stdout.readline()
        if not self._attached:
            await process.communicate(b"")
        if not line.endswith(b"\n"):
            message = "The run's process ended before the run began."
            hint = (
                "Use `elsabro run` or `elsabro resume` in a terminal, without --detach, to see why."
            )
            raise ElsabroError("START_FAILED", message, hint)
        reply = msgspec.json.decode(line, type=Reply)
        if reply.error:
            raise _ERROR_TYPES.get(reply.error_type, ElsabroError).from_info(reply.error)
        return reply.value

    async def _spawn(self, *words: str) -> Process:
        try:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-P", "-m", _ENTRY_POINT, str(self._root), *words),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                limit=sys.maxsize,
            )
        except OSError as error:
            message = f"Cannot start a process for the run: {error.strerror}."
            hint = "Check this machine's memory and its limits on processes and open files."
            raise ElsabroError("START_FAILED", message, hint) from error
        if self._attached:
            self._running[process] = ended = asyncio.create_task(process.wait())
            ended.add_done_callback(lambda _: self._running.pop(process))
        return process


def preload() -> None:
    """Import what nearly every task needs. A spare process does so while it waits for its job."""
    for name in _PRELOADED:
        import_module(f"elsabro.{name}")
    parse_settings({})  # msgspec analyses the types on first use

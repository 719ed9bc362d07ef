"""Talking to a program in JSON objects, one a line."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import msgspec

from elsabro.agents.failures import classify, failure
from elsabro.agents.protocol import Session
from elsabro.agents.text import json_of_program
from elsabro.model.errors import ElsabroError
from elsabro.processes.child import Child
from elsabro.processes.output import Lines, Log

Message = dict[str, Any]

_GRACE = 2
"""Seconds for a program to save its conversation and exit."""


class Wire:
    child: Child
    _exit: asyncio.Future[int]

    def __init__(self, session: Session) -> None:
        self._session = session
        self._inbox: asyncio.Queue[Message | None] = asyncio.Queue()
        self._log = Log(partial(session.activity, "log"))

    @classmethod
    @asynccontextmanager
    async def open(
        cls, session: Session, argv: Sequence[str], env: Mapping[str, str | None]
    ) -> AsyncIterator["Wire"]:
        wire = cls(session)
        async with session.launcher.start(argv, Lines(wire._take), wire._log, env=env) as child:
            wire.child = child
            wire._exit = asyncio.ensure_future(child.wait())
            wire._exit.add_done_callback(lambda _: wire._inbox.put_nowait(None))
            try:
                yield wire
                await wire.close()
                await asyncio.wait([child.over], timeout=_GRACE)
            finally:
                wire._exit.cancel()

    async def send(self, message: Message) -> None:
        if not self.child.stdin.is_closing():
            self.child.stdin.write(msgspec.json.encode(message) + b"\n")

    async def receive(self) -> Message | None:
        """None once the program has exited."""
        return None if self._exit.done() and self._inbox.empty() else await self._inbox.get()

    async def close(self) -> None:
        self.child.stdin.close()

    async def ended_early(self, agent: str) -> ElsabroError:
        said = f"it exited with {await self._exit} before it replied.\n{self._log.tail}"
        return failure(agent, classify(said.strip().rpartition("\n")[2]), said)

    def _take(self, line: str) -> None:
        try:
            message = json_of_program(line)
        except (ValueError, RecursionError):
            message = None
        if isinstance(message, dict):
            self._inbox.put_nowait(message)
        self._session.activity("log", "" if isinstance(message, dict) else line)

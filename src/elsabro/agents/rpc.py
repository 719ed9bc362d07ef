"""JSON-RPC with a program that both answers requests and makes its own.

Messages are handled one at a time, in the order of their arrival. So an update is always seen
before the request or the response that follows it.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from itertools import count
from typing import Any

from elsabro.agents.wire import Message, Wire
from elsabro.model.errors import ElsabroError

METHOD_NOT_FOUND, INVALID_PARAMS = -32601, -32602
_STOP_TIMEOUT_SECONDS = 2

Handler = Callable[[str, Message], Awaitable[Message | None]]
"""Takes a request or a notification. For a request, None means that the method is unknown."""


class RpcError(Exception):
    """The program answered a request with an error."""

    def __init__(self, error: Any) -> None:
        fields = error if isinstance(error, dict) else {"message": error}
        super().__init__(f"{fields.get('message')} {fields.get('data') or ''}".strip())
        self.code = fields.get("code")


class Peer:
    """Our end of the connection. Only one task at a time may read from it."""

    def __init__(self, wire: Wire, agent: str, handler: Handler) -> None:
        self._wire, self._agent, self._handler = wire, agent, handler
        self._ids = count(1)
        self._unanswered: Message | None = None

    async def notify(self, method: str, params: Message) -> None:
        await self._send(method=method, params=params)

    async def post(self, method: str, params: Message) -> int:
        """Send a request and return its id. The response is dropped unless `result` awaits it."""
        await self._send(id=(number := next(self._ids)), method=method, params=params)
        return number

    async def request(self, method: str, params: Message) -> Any:
        return await self.result(await self.post(method, params))

    async def result(self, number: int) -> Any:
        """Handle what the program sends, until it answers the request with this id."""
        while (response := await self.receive()).get("id") != number:
            pass
        if response.get("error") is not None:
            raise RpcError(response["error"])
        return response.get("result")

    async def receive(self) -> Message:
        """Handle the next message. Return it if it is a response, and else an empty object."""
        message = self._unanswered or await self._wire.receive()
        if message is None:
            raise await self._wire.ended_early(self._agent)
        if "method" not in message:
            return message
        # If the handler is cancelled, the program still waits, so the next call handles it anew.
        self._unanswered = message if "id" in message else None
        result = await self._handler(message["method"], message.get("params") or {})
        self._unanswered = None
        if "id" in message and result is None:
            error = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
            await self._send(id=message["id"], error=error)
        elif "id" in message:
            await self._send(id=message["id"], result=result)
        return {}

    async def _send(self, **fields: Any) -> None:
        await self._wire.send({"jsonrpc": "2.0", **fields})


@asynccontextmanager
async def stopping_with(stop: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """If the block is cancelled, give `stop` a moment to have the program save its conversation."""
    try:
        yield
    except asyncio.CancelledError:
        with suppress(TimeoutError, ElsabroError, RpcError):
            async with asyncio.timeout(_STOP_TIMEOUT_SECONDS):
                await stop()
        raise


@asynccontextmanager
async def alongside(*jobs: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
    """Run `jobs` for as long as the block lasts. The error of one is raised at the block's end."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            if not task.cancel():
                task.result()

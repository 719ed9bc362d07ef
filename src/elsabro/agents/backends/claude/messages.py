"""Passing a person's messages to Claude Code while it works."""

import asyncio
import uuid

from elsabro.agents.backends.claude.launch import control, user_message
from elsabro.agents.protocol import Inbox, UserMessage
from elsabro.agents.text import told
from elsabro.agents.wire import Wire


class Messages:
    """A message is sent, then taken into a turn, and has arrived once the model replies to it."""

    def __init__(self, inbox: Inbox, wire: Wire) -> None:
        self._inbox, self._wire = inbox, wire
        self._listener: asyncio.Task[None] | None = None
        self._taken: list[UserMessage] = []
        self.queued: dict[str, UserMessage] = {}
        """By uuid. While there is one, a result is not the last: the message begins a new turn."""

    def listen(self) -> None:
        self._listener = self._listener or asyncio.create_task(self._forward())

    def stop(self) -> None:
        if self._listener:
            self._listener.cancel()

    async def withdraw(self) -> None:
        """Take back what is queued, and send no more. A new turn would undo a held call."""
        self.listen()
        self.stop()
        for key in self.queued:
            await self._wire.send(control("cancel_async_message", message_uuid=key))
        self.queued.clear()

    def taken(self, key: str) -> None:
        if message := self.queued.pop(key, None):
            self._taken.append(message)

    def model_replied(self) -> None:
        while self._taken:
            self._inbox.acknowledge(self._taken.pop(0))

    async def _forward(self) -> None:
        while True:
            message, key = await self._inbox.receive(), str(uuid.uuid4())
            self.queued[key] = message
            if message.now:
                await self._wire.send(control("interrupt"))
            await self._wire.send(user_message(told([message.text]), uuid=key))

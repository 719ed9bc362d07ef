"""Getting the messages of `elsabro tell` to an attempt."""

import asyncio
from functools import partial

from elsabro import durable
from elsabro.agents.protocol import UserMessage
from elsabro.engine.scope import Scope
from elsabro.model.agents import Message
from elsabro.model.events import Note
from elsabro.model.keys import lineage
from elsabro.store import messages

_POLL_SECONDS = 0.2


class Inbox:
    """One attempt's view of its run's messages.

    It gets those that no agent had got when it began, and all that come while it runs. `heard`
    holds those that have reached its call, so that every later attempt's prompt repeats them.
    """

    def __init__(self, scope: Scope, agent: str, heard: durable.Memo[list[str]]) -> None:
        self._run, self._key, self._agent, self._heard = scope.run, scope.key, agent, heard
        steps = scope.run.state.steps
        self._nodes = {None, *(steps[key].node for key in lineage(scope.key) if key in steps)}
        self._stored = {message.id: message for message in self._read()}
        self._handed = {message.id for message in self._stored.values() if message.delivered}
        self._in_prompt: list[str] = []

    def for_prompt(self, *, with_new: bool) -> list[str]:
        """The texts to add to the prompt. New ones count as delivered at `prompt_arrived`."""
        if with_new:
            self._in_prompt = [key for key in self._stored if key not in self._handed]
            self._handed.update(self._in_prompt)
        new = (self._stored[key].text for key in self._in_prompt)
        return [*(self._heard.get() or ()), *new]

    def prompt_arrived(self) -> None:
        while self._in_prompt:
            self._deliver(self._stored[self._in_prompt.pop(0)])

    async def receive(self) -> UserMessage:
        while not (new := [m for m in self._read() if m.id not in self._handed]):
            await asyncio.sleep(_POLL_SECONDS)
        message = self._stored[new[0].id] = new[0]
        self._handed.add(message.id)
        return UserMessage(message.id, message.text, message.now)

    def acknowledge(self, message: UserMessage) -> None:
        self._deliver(self._stored[message.id])

    def _read(self) -> list[Message]:
        stored = self._run.store.read(partial(messages.of_run, run=self._run.id))
        return [message for message in stored if message.node in self._nodes]

    def _deliver(self, message: Message) -> None:
        run = self._run
        self._heard.set([*(self._heard.get() or ()), run.secrets.redact(message.text)])
        data = {"id": message.id, "agent": self._agent, "text": message.text}
        run.emit(Note("message.delivered", self._key, data))
        run.commit(partial(messages.mark_delivered, run=run.id, message=message))

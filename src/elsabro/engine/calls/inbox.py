"""Getting the messages of `elsabro tell` to an attempt."""

import asyncio
from functools import partial

from elsabro import durable
from elsabro.agents.protocol import UserMessage
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import Scope
from elsabro.model.agents import Message
from elsabro.model.events import Note
from elsabro.model.keys import lineage, parent_of
from elsabro.store import messages

_POLL_SECONDS = 0.2


def is_delivered(run: LiveRun, message: Message) -> bool:
    """True if a call has got the message, and no `resume` or restore has taken that call back."""
    return any(message.id in (_heard_by(run, call).get() or ()) for call in message.calls)


def _heard_by(run: LiveRun, call: str) -> durable.Memo[dict[str, str]]:
    """The texts of the messages that have reached a call, by their ids."""
    return run.memo(f"{call}/@heard", dict[str, str])


class Inbox:
    """One attempt's view of its run's messages.

    It gets those that no agent had got when it began, and all that come while it runs. Those that
    have reached its call are repeated in the prompt of every later attempt, a fallback's too.
    """

    def __init__(self, scope: Scope, agent: str) -> None:
        self._run, self._key, self._agent = scope.run, scope.key, agent
        self._call = parent_of(scope.key)
        self._heard = _heard_by(scope.run, self._call)
        steps = scope.run.state.steps
        self._nodes = {None, *(steps[key].node for key in lineage(scope.key) if key in steps)}
        self._stored = {message.id: message for message in self._read()}
        self._handed = set(self._heard.get() or ()) | {
            message.id
            for message in self._stored.values()
            if self._call not in message.calls and is_delivered(scope.run, message)
        }
        self._in_prompt: list[str] = []

    def for_prompt(self, *, with_new: bool) -> list[str]:
        """The texts to add to the prompt. New ones count as delivered at `prompt_arrived`."""
        if with_new:
            self._in_prompt = [key for key in self._stored if key not in self._handed]
            self._handed.update(self._in_prompt)
        new = (self._stored[key].text for key in self._in_prompt)
        return [*(self._heard.get() or {}).values(), *new]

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
        self._heard.set({**(self._heard.get() or {}), message.id: run.secrets.redact(message.text)})
        data = {"id": message.id, "agent": self._agent, "text": message.text}
        run.emit(Note("message.delivered", self._key, data))
        run.commit(lambda db: messages.mark_delivered(db, run.id, message.id, self._call))

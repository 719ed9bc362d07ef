"""Getting the messages of `elsabro tell` to an attempt."""

import asyncio
from functools import partial

from elsabro import durable
from elsabro.agents.protocol import UserMessage
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import Scope
from elsabro.model.agents import Message
from elsabro.model.events import Note
from elsabro.model.keys import StepKey, lineage, parent_of
from elsabro.model.state import RunState
from elsabro.model.status import SUCCEEDED
from elsabro.store import messages

_POLL_SECONDS = 0.2


def is_delivered(run: LiveRun, message: Message) -> bool:
    """True if a call has got the message, and no `resume` or restore has taken that call back."""
    return any(message.id in (_heard_by(run, call).get() or ()) for call in message.calls)


def _heard_by(run: LiveRun, call: str) -> durable.Memo[dict[str, str]]:
    """The texts of the messages that have reached a call, by their ids."""
    return run.memo(f"{call}/@heard", dict[str, str])


def _is_due_again(state: RunState, message: Message, call: str) -> bool:
    """True if `call` is another try at one that got the message, as after a `retry` or a route back.

    In a Python flow unrelated calls share a name, so there the last try must not have succeeded.
    """
    tries = [earlier for earlier in message.calls if _names(earlier) == _names(call)]
    if not tries:
        return False
    node = state.node_around(tries[-1])
    return bool(state.source.outline) or node is None or node.status not in SUCCEEDED


def _names(key: str) -> list[str]:
    return [segment.name for segment in StepKey(key).segments]


class Inbox:
    """One attempt's view of its run's messages.

    It gets those that no agent had got when it began, those of its node's earlier tries, and all
    that come while it runs. Those that have reached its call are repeated in the prompt of every
    later attempt, a fallback's too.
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
            if is_delivered(scope.run, message)
            and not _is_due_again(scope.run.state, message, self._call)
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

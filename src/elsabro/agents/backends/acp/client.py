"""One attempt at a call, in one life of the agent's program.

The protocol can neither put a tool call off nor add to a running turn. So a held call cancels the
turn, and the next attempt asks for the call again. A message cancels the turn at its next tool
call, before that runs, and begins another turn.
"""

from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from elsabro.agents import text
from elsabro.agents.backends.acp.dialect import Dialect
from elsabro.agents.backends.acp.opening import Opened, Opener
from elsabro.agents.backends.acp.tool_calls import ToolCalls
from elsabro.agents.backends.acp.usage import Meter
from elsabro.agents.backends.resuming import preamble
from elsabro.agents.conversations import REFUSED, copy_note, judged, request_begins
from elsabro.agents.failures import classify, failure
from elsabro.agents.protocol import AgentQuestion, Reply, Request, Session, UserMessage
from elsabro.agents.rpc import Peer, alongside, stopping_with
from elsabro.agents.transcripts import polling
from elsabro.agents.wire import Message, Wire
from elsabro.processes.output import Capture

_MOST_REFUSALS = 5
_CANCELLED = {"outcome": {"outcome": "cancelled"}}
_HOW_TO_ASK = (
    "If you cannot go on without an answer from the user, end your reply with a line like"
    ' {"ask_user": {"text": "The question?", "options": ["One", "Two"]}} and nothing after it.'
)
_TOLD = (
    "Your turn was interrupted for this message from the user. A tool call that was cancelled for"
    " it may be made again. Take it into account, and finish the request.\n\n"
)


class _Asking(Struct, forbid_unknown_fields=True):
    ask_user: AgentQuestion


class Client:
    def __init__(self, request: Request, session: Session, wire: Wire, dialect: Dialect) -> None:
        self._request, self._session, self._dialect = request, session, dialect
        self._peer = Peer(wire, request.agent, self._handle)
        self._opener = Opener(self._peer, dialect, request, session)
        self._calls = ToolCalls(dialect, session)
        self._meter: Meter | None = None
        """None until the conversation is open: one that is loaded first replays its history."""
        self._session_id = ""
        self._prompt_id: int | None = None
        """The request that the running turn will answer."""
        self._said = Capture()
        self._held: Reply | None = None
        self._cancelled = self._refused = self._failed = False
        self._waiting: list[UserMessage] = []
        self._sent: list[UserMessage] = []
        """Messages in the running turn's prompt, which the agent has not yet responded to."""

    async def run(self) -> Reply:
        opened = await self._opener.open()
        opened.conversation.save(self._session)
        self._session_id = opened.conversation.id
        self._dialect.opened(self._session_id, self._session)
        self._meter = Meter(opened, self._dialect, self._session)
        jobs = self._listen(), polling(self._dialect.count)
        try:
            async with alongside(*jobs), stopping_with(self._stop):
                return self._reply(await self._converse(self._first_prompt(opened)))
        finally:
            self._dialect.count()

    def _first_prompt(self, opened: Opened) -> str:
        """The instructions are repeated, since an agent may forget a turn that failed."""
        request = self._request
        prompt = text.paragraphs(
            request.instructions,
            copy_note(self._session),
            preamble(self._session, resumed=not opened.is_new) + request.prompt,
            _HOW_TO_ASK if "AskUserQuestion" in self._dialect.spec.allowed_tools else None,
            text.schema_note(request.schema),
        )
        # Agents take a prompt that begins like this for one of their own commands.
        return f"The request:\n\n{prompt}" if prompt.lstrip().startswith(("/", "$")) else prompt

    async def _converse(self, prompt: str) -> str:
        """Take turns until the agent is done, and return why the last one stopped."""
        refusals = 0
        while True:
            stop = await self._turn(prompt)
            if self._held or self._failed or self._question():
                return stop
            if self._waiting:
                self._sent, self._waiting = [*self._sent, *self._waiting], []
                prompt = _TOLD + text.paragraphs(*(message.text for message in self._sent))
            elif (
                self._refused
                and not self._said.data
                and (refusals := refusals + 1) < _MOST_REFUSALS
            ):
                prompt = REFUSED  # some agents take a refusal for the end of their turn
            else:
                return stop
            await self._within_budget()

    async def _within_budget(self) -> None:
        self._dialect.count()
        await self._session.within_budget()

    async def _turn(self, prompt: str) -> str:
        self._cancelled = self._refused = False
        self._begin_message()
        asked = {"sessionId": self._session_id, "prompt": [{"type": "text", "text": prompt}]}
        if self._dialect.counts_usage:
            await request_begins(self._session)
        self._prompt_id = await self._peer.post("session/prompt", asked)
        return await self._end_of_turn(self._prompt_id)

    async def _end_of_turn(self, prompt_id: int) -> str:
        assert self._meter is not None
        result = await self._peer.result(prompt_id)
        self._prompt_id = None
        response = self._opener.checked("session/prompt", result, "stopReason")
        self._said(b"")
        self._calls.end_turn()
        self._meter.end_turn(response.get("usage"))
        await self._dialect.count_the_rest()
        if self._cancelled:
            self._session.request_cut_off()
        self._failed |= _reports_failure(response)
        if response["stopReason"] == "end_turn" and not self._failed:
            self._acknowledge()
        return str(response["stopReason"])

    async def _cancel(self) -> None:
        if self._prompt_id is not None and not self._cancelled:
            self._cancelled = True
            await self._peer.notify("session/cancel", {"sessionId": self._session_id})

    async def _stop(self) -> None:
        await self._cancel()
        if self._prompt_id is not None:
            await self._end_of_turn(self._prompt_id)

    async def _listen(self) -> None:
        while True:
            self._waiting.append(message := await self._session.inbox.receive())
            if message.now:
                await self._cancel()

    def _acknowledge(self) -> None:
        while self._sent:
            self._session.inbox.acknowledge(self._sent.pop(0))

    def _question(self) -> AgentQuestion | None:
        last_line = self._said.text.rstrip().removesuffix("```").rstrip().rpartition("\n")[2]
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(last_line, type=_Asking).ask_user
        return None

    def _reply(self, stop: str) -> Reply:
        agent, said = self._request.agent, self._said.text
        if self._held:
            return self._held
        if self._failed:
            raise failure(agent, classify(said), said or "it reported an error.")
        if stop == "end_turn" and self._dialect.was_cut_short():
            raise failure(agent, "UNAVAILABLE", "its reply was cut short.")
        if question := self._question():
            return Reply(question=question)
        if stop == "end_turn" and (said or (self._calls.any_made and not self._refused)):
            return Reply(text.value_of(said, self._request.schema))
        code = "INVALID_REQUEST" if stop == "refusal" else "TRANSIENT"
        raise failure(agent, code, f"it stopped without a reply ({stop}).")

    def _begin_message(self) -> None:
        """The reply is what the agent says after its last tool call."""
        self._said(b"")
        self._said = Capture(partial(self._session.activity, "text"))

    async def _handle(self, method: str, params: Message) -> Message | None:
        match method, params:
            case "session/update", {"update": dict(update)} if self._meter:
                await self._observe(update, self._meter)
            case "session/request_permission", {"toolCall": {"toolCallId": _} as call}:
                return await self._decide(call, params.get("options") or [])
            case "fs/write_text_file", _:  # opencode sends it unasked, after it has written
                return {}
        return None

    async def _observe(self, update: Message, meter: Meter) -> None:
        self._dialect.observe(update)
        self._failed |= _reports_failure(update)
        match update:
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(said)}} if said:
                if (update.get("_meta") or {}).get("reset"):  # its stream broke, and began again
                    self._begin_message()
                self._said(said.encode(errors="replace"))
            case {"sessionUpdate": "agent_thought_chunk", "content": {"text": str(said)}}:
                if said.startswith("[Retry "):
                    self._session.activity("log", said)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": _}:
                is_new = await self._before_call(update)
                self._calls.note(update)
                if not self._cancelled and (is_new or update.get("status") == "completed"):
                    await self._within_budget()
                if self._dialect.counts_usage and not (self._cancelled or self._calls.any_running):
                    await request_begins(self._session)
            case {"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}:
                meter.cost_reached(total)

    async def _before_call(self, update: Message) -> bool:
        """Do what is due when the agent turns to another tool call, and say if this is one."""
        if not self._calls.is_new(update):
            return False
        self._acknowledge()
        self._begin_message()
        if self._waiting and not self._calls.any_running:
            await self._cancel()
        return True

    async def _decide(self, asked: Message, options: list[Message]) -> Message:
        self._dialect.count()
        await self._before_call(asked)
        described = self._calls.note(asked, is_request=True)
        call = self._calls.as_call(described)
        described.denied = True
        if self._held:
            await self._cancel()
        if self._cancelled:
            return _CANCELLED
        if not self._calls.is_covered(described):
            verdict = "deny"
        else:
            verdict = "allow" if described.allowed == call else await judged(self._session, call)
        if verdict == "hold":
            self._held = Reply(held=call)
            if not self._dialect.stops_at_refusal:
                await self._cancel()
                return _CANCELLED
        described.denied = verdict != "allow"
        described.allowed = None if described.denied else call
        self._refused |= described.denied
        kind = "reject_once" if described.denied else "allow_once"
        for option in options:
            if option.get("kind") == kind:
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return _CANCELLED


def _reports_failure(message: Message) -> bool:
    """codex-acp sends a provider's error as an ordinary reply, and marks it only like this."""
    match message.get("_meta"):
        case {"codex": {"threadStatus": {"type": "systemError"}}}:
            return True
    return False

"""One life of the Claude Code process, and what its result means."""

import asyncio
import time
from contextlib import suppress

from elsabro.agents import prices, text
from elsabro.agents.backends.claude import rules
from elsabro.agents.backends.claude.gate import Gate, denial
from elsabro.agents.backends.claude.launch import REPLY_TOOL, Launch, control, user_message
from elsabro.agents.backends.claude.messages import Messages
from elsabro.agents.backends.claude.meter import Meter
from elsabro.agents.conversations import Conversation, describe, opening, request_begins
from elsabro.agents.failures import classify, failure
from elsabro.agents.protocol import Reply
from elsabro.agents.wire import Message, Wire
from elsabro.model.agents import EDITING_TOOLS, tool_name
from elsabro.model.errors import ElsabroError

_FINISHED = ("completed", "stop_hook_prevented")
_LIMITED_MODELS = {"seven_day_opus": "opus", "seven_day_sonnet": "sonnet"}
_RETRIES_IN_DOUBT = 3
_LAST_WORDS_SECONDS = 2
"""The time in which an interrupted turn may still save its conversation and say what it cost."""


class RetriesInDoubt(Exception):
    """Claude Code keeps repeating a request that waiting may not cure.

    It shows the provider's words only when it gives up, so it is started again with no retries.
    """


class Turn:
    _wire: Wire
    _messages: Messages

    def __init__(self, launch: Launch) -> None:
        self._launch, self._request, self._session = launch, launch.request, launch.session
        self._gate, self._meter = Gate(launch.session, launch.tools), Meter(launch.session.spent)
        self._stopping = self._answered = self._tools_checked = False
        self._used_tools = launch.session.continues is not None
        self._running: set[str] = set()
        self._limit: Message = {}
        self._streaming = ""
        """The id of the model reply that is arriving."""
        self._text = self._cut_off = ""
        """The text of that reply, and of those just before it that ended at the token limit."""

    async def run(self) -> Message:
        """Return the last result."""
        launch = self._launch
        async with Wire.open(self._session, launch.argv(), launch.env()) as self._wire:
            self._messages = Messages(self._session.inbox, self._wire)
            try:
                await self._wire.send(launch.greeting())
                await asyncio.to_thread(prices.load)  # while the program starts
                return await self._result()
            except (asyncio.CancelledError, RetriesInDoubt):
                await self._interrupt()
                raise
            finally:
                self._messages.stop()

    async def _interrupt(self) -> None:
        self._stopping = True
        await self._messages.withdraw()
        await self._wire.send(control("interrupt"))
        with suppress(TimeoutError, ElsabroError):
            async with asyncio.timeout(_LAST_WORDS_SECONDS):
                await self._result()
                await self._wire.close()
                await asyncio.wait([self._wire.child.over])

    async def _result(self) -> Message:
        while (message := await self._wire.receive()) is not None:
            match message:
                case {"type": "control_response", "response": {"request_id": "initialize"} as said}:
                    await self._begin(said)
                case {"type": "control_request", "request_id": number, "request": dict(asked)}:
                    response = {"request_id": number, **await self._answer(asked)}
                    await self._wire.send({"type": "control_response", "response": response})
                case {"type": "result"}:
                    self._end_turn(message)
                    if message.get("is_error") and not self._was_interrupted(message):
                        await self._messages.withdraw()
                    if not self._messages.queued:
                        return message
                case _:
                    self._observe(message)
        raise await self._wire.ended_early(self._request.agent)

    @staticmethod
    def _was_interrupted(result: Message) -> bool:
        return str(result.get("terminal_reason")).startswith("aborted")

    async def _begin(self, greeting: Message) -> None:
        ready = greeting.get("response") or {}
        if self._stopping:
            raise asyncio.CancelledError
        if not ready.get("hooks_applied"):
            said = greeting.get("error") or "Claude Code did not install our check of tool calls."
            raise failure(self._request.agent, "INVALID_REQUEST", said)
        Conversation(self._launch.conversation).save(self._session)
        if not ready.get("resumes_deferred_tool"):
            lead = opening(self._session, resumed=bool(self._launch.resumed))
            await request_begins(self._session)
            await self._wire.send(user_message(lead + self._request.prompt))

    async def _answer(self, asked: Message) -> Message:
        if asked.get("subtype") != "hook_callback":
            return {"subtype": "error", "error": "Nobody is here to answer that."}
        event: Message = asked["input"]
        response: Message = {}
        match asked["callback_id"]:
            case "PreToolUse":
                output = {"hookEventName": "PreToolUse", **await self._before_tool(event)}
                response = {"hookSpecificOutput": output}
            case "PostToolBatch":
                await self._before_request(event)
            case "ConfigChange" if event.get("source") != "skills":
                response = {"decision": "block", "reason": "A run keeps its first settings."}
        return {"subtype": "success", "response": response}

    async def _before_tool(self, event: Message) -> Message:
        if self._stopping:
            return denial("The call is being stopped.")
        decision = await self._gate.decide(event)
        if self._gate.held:
            await self._messages.withdraw()
        elif event["tool_use_id"] in self._gate.passed:
            self._running.add(event["tool_use_id"])
            self._session.tool_running(True)
            self._messages.listen()
        return decision

    async def _before_request(self, batch: Message) -> None:
        """The tools of one reply have ended, and the next model request waits for this."""
        has_replied = any(call["tool_name"] == REPLY_TOOL for call in batch.get("tool_calls", ()))
        if self._stopping or self._gate.held or has_replied:
            return
        await self._session.within_budget()
        if not batch.get("agent_id"):
            await request_begins(self._session)

    def _observe(self, message: Message) -> None:
        match message:
            case {"type": "stream_event", "event": dict(event)}:
                self._stream(event)
            case {"type": "assistant", "message": {"content": list(blocks)} as reply}:
                self._meter.reply(reply.get("id", ""), reply.get("usage") or {}, reply.get("model"))
                self._show(blocks, is_subagent=bool(message.get("parent_tool_use_id")))
            case {"type": "user", "message": {"content": list(blocks)}}:
                self._running -= {block.get("tool_use_id") for block in blocks}
                self._session.tool_running(bool(self._running))
            case {"type": "command_lifecycle", "state": "started", "command_uuid": key}:
                self._messages.taken(key)
            case {"type": "system", "subtype": "init", "tools": list(offered)}:
                self._check_tools(offered)
            case {"type": "system", "subtype": "status", "status": "requesting"}:
                self._messages.listen()
            case {"type": "system", "subtype": "api_retry"}:
                self._retrying(message)
            case {"rate_limit_info": {"status": "rejected"} as limit}:
                self._limit = dict(limit)

    def _stream(self, event: Message) -> None:
        match event:
            case {"type": "message_start", "message": dict(reply)}:
                self._streaming, self._text, self._answered = reply.get("id", ""), "", True
                self._meter.reply(self._streaming, reply.get("usage") or {}, reply.get("model"))
                self._messages.model_replied()
            case {"type": "message_delta", "delta": dict(delta)}:
                self._meter.reply(self._streaming, event.get("usage") or {})
                self._session.requesting(False)
                if delta.get("stop_reason") == "max_tokens":
                    self._cut_off += self._text

    def _show(self, blocks: list[Message], *, is_subagent: bool) -> None:
        for block in blocks:
            match block:
                case {"type": "text", "text": said}:
                    self._text += "" if is_subagent else said
                    self._session.activity("text", said)
                case {"type": "tool_use", "name": name, "input": dict(given)} if name != REPLY_TOOL:
                    self._used_tools, self._text, self._cut_off = True, "", ""
                    self._session.activity("tool", describe(name, given))

    def _check_tools(self, offered: list[str]) -> None:
        """Report the tools that the agent names and that Claude Code did not give it."""
        if self._tools_checked:
            return
        self._tools_checked = True
        present = [*map(rules.canonical, offered)]
        for name in dict.fromkeys(map(tool_name, self._launch.named_tools)):
            if not any(rules.names([name], tool) for tool in present):
                self._session.remark("missing_tool", name)

    def _retrying(self, retry: Message) -> None:
        status, attempt = retry.get("error_status"), retry.get("attempt", 0)
        self._answered = self._answered or status is not None
        self._session.activity(
            "log",
            f"A request failed ({status or 'no connection'}, {retry.get('error')}). Claude Code"
            f" tries again in {retry.get('retry_delay_ms', 0) / 1000:.1f} s"
            f" ({attempt} of {retry.get('max_retries')}).",
        )
        doubtful = status in (401, 403, 429) or not (self._answered or self._session.has_answered)
        if doubtful and attempt >= _RETRIES_IN_DOUBT and not self._stopping:
            raise RetriesInDoubt

    def _end_turn(self, result: Message) -> None:
        self._session.requesting(False)
        self._meter.result(result)
        self._running.clear()
        self._session.tool_running(False)
        for key in result.get("user_message_uuids") or ():
            self._messages.taken(key)
        for denied in result.get("permission_denials") or ():
            if denied["tool_name"] in EDITING_TOOLS and denied["tool_use_id"] in self._gate.passed:
                given = denied["tool_input"]
                path = given.get("file_path") or given.get("notebook_path") or ""
                self._session.refused(path.removeprefix(f"{self._session.cwd}/"))
        if self._messages.queued:  # which begins another turn
            self._cut_off = ""
            self._session.requesting(True)

    def reply(self, result: Message) -> Reply:
        agent, schema = self._request.agent, self._request.schema
        if held := result.get("deferred_tool_use"):
            return self._gate.stopped_at(held["id"])
        if result.get("is_error") or result.get("subtype") != "success":
            raise self._failure(result)
        if schema is not None and result.get("structured_output") is not None:
            return Reply(text.unwrapped(result["structured_output"], schema))
        said = self._cut_off + (result.get("result") or "")
        if result.get("terminal_reason") not in _FINISHED:  # it calls that a success too
            hint = "Look at the hooks in your own and the repository's Claude Code settings."
            message = f"{agent} was stopped before it had finished. {said[:500]}"
            raise ElsabroError("INVALID_REQUEST", message.strip(), hint)
        if result.get("stop_reason") is None:
            raise failure(agent, "UNAVAILABLE", "the stream ended before the reply did.")
        if not (said or self._used_tools):
            raise failure(agent, "TRANSIENT", "it stopped without a reply.")
        return Reply(text.value_of(said, schema))

    def _failure(self, result: Message) -> ElsabroError:
        agent, kind = self._request.agent, result.get("subtype")
        said = result.get("result") or "\n".join(result.get("errors") or ()) or str(kind)
        if kind == "error_max_structured_output_retries":
            return ElsabroError("INVALID_OUTPUT", f"{agent}: {said}", "Make the schema simpler.")
        if result.get("stop_reason") == "refusal":
            return failure(agent, "INVALID_REQUEST", said)
        code = classify(said, result.get("api_error_status"))
        if code == "TRANSIENT" and said.startswith("API Error"):  # in the middle of a stream
            code = "UNAVAILABLE"
        if code != "RATE_LIMIT":
            return failure(agent, code, said)
        left = (self._limit.get("resetsAt") or 0) - time.time()
        model = _LIMITED_MODELS.get(self._limit.get("rateLimitType", ""))
        return failure(agent, code, said, left * 1000 if left > 0 else None, model=model)

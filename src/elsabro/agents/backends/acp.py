"""Any agent that speaks the Agent Client Protocol.

The protocol cannot put a tool call off, so a held call ends the turn. Once a person has decided,
the conversation is loaded again and the agent is asked to repeat the call.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from acp import RequestError
from acp.connection import Connection, StreamEvent

from elsabro.agents import text
from elsabro.agents.backends import opencode
from elsabro.agents.conversations import (
    REFUSED,
    Conversation,
    copy_note,
    describe,
    in_the_original,
    judged,
    opening,
)
from elsabro.agents.failures import classify, failure
from elsabro.agents.programs import check_program, command_of
from elsabro.agents.protocol import Backend, Reply, Request, Session, ToolCall
from elsabro.agents.wire import Message, Wire
from elsabro.model.agents import EDITING_TOOLS, AgentSpec
from elsabro.model.errors import ElsabroError
from elsabro.processes.output import Capture

_VERSION = 1
_AUTH_REQUIRED, _INVALID_PARAMS = -32000, -32602
_MOST_REFUSALS = 5
_TOOLS_OF_KIND = {
    "read": ("Read",),
    "search": ("Grep", "Glob"),
    "fetch": ("WebFetch", "WebSearch"),
    "execute": ("Bash",),
    **dict.fromkeys(("edit", "delete", "move"), EDITING_TOOLS),
}


class AcpBackend(Backend):
    streams = True

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        check_program(name, spec, root)

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        command = command_of(spec, session)
        env = await opencode.asking(request.agent, command, session.launcher)
        async with Wire.open(session, command, env) as wire:
            try:
                return await _Client(spec, request, session, wire).run(told_to_ask=bool(env))
            except ConnectionError:
                raise await wire.ended_early(request.agent) from None
            except RequestError as error:
                said = f"{error} {error.data or ''}"
                codes = {_AUTH_REQUIRED: "AUTH", _INVALID_PARAMS: "INVALID_REQUEST"}
                raise failure(
                    request.agent, codes.get(error.code) or classify(said), said
                ) from None


class _Client:
    def __init__(self, spec: AgentSpec, request: Request, session: Session, wire: Wire) -> None:
        self._spec, self._request, self._session, self._wire = spec, request, session, wire
        # An observer, because it sees each update before the response that follows it.
        self._agent = Connection(self._serve, wire, observers=[self._observe])
        self._conversation: Conversation | None = None
        """None until the prompt is sent: a loaded conversation first replays its history."""
        self._calls: dict[str, Message] = {}
        self._said = Capture()
        self._held: ToolCall | None = None
        self._refused = self._out_of_money = False
        self._spent = 0.0

    async def run(self, *, told_to_ask: bool) -> Reply:
        async with self._agent:
            prompt = await self._open(await self._greet(told_to_ask))
            for _ in range(_MOST_REFUSALS):
                stop = await self._turn(prompt)
                # Some agents take a refusal for the end of their turn.
                if self._held or self._out_of_money or self._said.data or not self._refused:
                    break
                prompt = REFUSED
        agent = self._request.agent
        if self._held:
            return Reply(held=self._held)
        if self._out_of_money:
            raise ElsabroError("BUDGET_EXCEEDED", f"{agent} used its budget.", "Raise `--max-usd`.")
        if stop == "end_turn" and (self._said.data or (self._calls and not self._refused)):
            return Reply(text.value_of(self._said.text, self._request.schema))
        code = "INVALID_REQUEST" if stop == "refusal" else "TRANSIENT"
        raise failure(agent, code, f"it stopped without a reply ({stop}).")

    async def _ask(self, method: str, params: Message, *needed: str) -> Message:
        response = await self._agent.send_request(method, params) or {}
        if isinstance(response, dict) and all(isinstance(response.get(k), str) for k in needed):
            return response
        said = f"its answer to {method} breaks the protocol: {response}"
        raise failure(self._request.agent, "INVALID_REQUEST", said)

    async def _greet(self, told_to_ask: bool) -> Message:
        ours = {"protocolVersion": _VERSION, "clientCapabilities": {}}
        greeting = await self._ask("initialize", ours)
        if (version := greeting.get("protocolVersion")) != _VERSION:
            said = f"it speaks version {version} of the protocol, and elsabro {_VERSION}."
        elif (greeting.get("agentInfo") or {}).get("name") == opencode.NAME and not told_to_ask:
            said = "opencode would not ask before it acts. Name `opencode, acp` in `command`."
        else:
            return greeting
        raise failure(self._request.agent, "INVALID_REQUEST", said)

    async def _open(self, greeting: Message) -> str:
        """Load or begin the conversation, and return what to say in it."""
        request, able = self._request, greeting.get("agentCapabilities") or {}
        place = {"cwd": str(self._session.cwd), "mcpServers": []}
        conversation, opened = Conversation.parse(request.conversation), None
        resumes = (able.get("sessionCapabilities") or {}).get("resume") is not None
        if conversation and (able.get("loadSession") or resumes):
            method = "session/load" if able.get("loadSession") else "session/resume"
            with suppress(RequestError):
                opened = await self._ask(method, {"sessionId": conversation.id, **place})
        prompt = text.paragraphs(request.prompt, text.schema_note(request.schema))
        if conversation is None or opened is None:
            opened = await self._ask("session/new", place, "sessionId")
            conversation = Conversation(opened["sessionId"])
            prompt = opening(self._session, resumed=False) + prompt
            prompt = text.paragraphs(request.instructions, copy_note(self._session), prompt)
        elif held := self._session.continues:
            prompt = (
                "Your last tool call was held, and a person has now decided on it. Make exactly"
                f" that call again, then go on: {msgspec.json.encode(held.input).decode()}"
            )
        else:
            prompt = opening(self._session, resumed=True) + prompt
        if request.model:
            await self._choose_model(conversation, opened)
        conversation.save(self._session)
        self._conversation = conversation
        return prompt

    async def _choose_model(self, conversation: Conversation, opened: Message) -> None:
        model = self._request.model
        for option in opened.get("configOptions") or ():
            if option.get("category") == "model":
                choice = {"sessionId": conversation.id, "configId": option["id"], "value": model}
                await self._ask("session/set_config_option", choice)
                return
        said = "it offers no choice of model. Remove its `model`, and name it in its `command`."
        raise failure(self._request.agent, "INVALID_REQUEST", said)

    async def _turn(self, prompt: str) -> str:
        assert self._conversation is not None
        self._refused, self._said = False, self._new_message()
        asked = {"sessionId": self._conversation.id, "prompt": [{"type": "text", "text": prompt}]}
        response = await self._ask("session/prompt", asked, "stopReason")
        self._said(b"")
        return str(response["stopReason"])

    def _new_message(self) -> Capture:
        return Capture(partial(self._session.activity, "text"))

    def _observe(self, event: StreamEvent) -> None:
        if event.message.get("method") != "session/update" or self._conversation is None:
            return
        match event.message["params"].get("update"):
            case {"sessionUpdate": "agent_message_chunk", "content": {"text": str(said)}} if said:
                try:
                    self._said(said.encode())
                except ElsabroError as error:  # the connection would only log it
                    self._wire.child.fail(error)
            case {"sessionUpdate": "tool_call" | "tool_call_update", "toolCallId": _} as update:
                self._note_call(update)
            case {"sessionUpdate": "usage_update", "cost": {"amount": total, "currency": "USD"}}:
                self._spent += self._conversation.reached(self._session, total)

    def _note_call(self, update: Message, is_complete: bool = False) -> Message:
        """A call is described bit by bit. The reply is what the agent says after its last one."""
        if update["toolCallId"] not in self._calls:
            self._said(b"")
            self._said = self._new_message()
        call = self._calls.setdefault(update["toolCallId"], {"name": update.get("title", "tool")})
        known = {key: value for key, value in update.items() if value is not None}
        # A request for permission may say less than is known, and leave out a command's folder.
        if known.get("kind") == "other":
            del known["kind"]
        if isinstance(known.get("rawInput"), dict) and isinstance(call.get("rawInput"), dict):
            known["rawInput"] = call["rawInput"] | known["rawInput"]
        call.update(known)
        if (is_complete or call.get("status", "pending") != "pending") and "shown" not in call:
            call["shown"] = True
            shown = describe(call["name"], _arguments(call))
            self._session.activity("tool", call["name"] if "rawInput" not in call else shown)
        return call

    async def _serve(self, method: str, params: Any, is_notification: bool) -> Any:
        if is_notification or method == "fs/write_text_file":  # opencode sends it unasked
            return {}
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        asked = self._note_call(params["toolCall"], is_complete=True)
        call = ToolCall(asked["toolCallId"], asked.get("kind", "other"), _arguments(asked))
        budget = self._session.max_usd
        self._out_of_money = budget is not None and self._spent >= budget
        offered = self._may(call) and not (self._held or self._out_of_money)
        if offered and asked.get("allowed") == call:  # it may ask for the folder, then the command
            verdict = "allow"
        else:
            verdict = await judged(self._session, call) if offered else "deny"
        asked["allowed"] = call if verdict == "allow" else None
        if verdict == "hold":
            self._held = call
        if self._held or self._out_of_money:
            await self._agent.send_notification(
                "session/cancel", {"sessionId": params["sessionId"]}
            )
            return {"outcome": {"outcome": "cancelled"}}
        self._refused |= verdict == "deny"
        kind = "allow_once" if verdict == "allow" else "reject_once"
        for option in params["options"]:
            if option["kind"] == kind:
                return {"outcome": {"outcome": "selected", "optionId": option["optionId"]}}
        return {"outcome": {"outcome": "cancelled"}}

    def _may(self, call: ToolCall) -> bool:
        """A rule such as `Bash(git diff:*)` is Claude Code's own, and allows nothing here."""
        tools = _TOOLS_OF_KIND.get(call.name, ())
        if tools == EDITING_TOOLS and in_the_original(self._session, call.input):
            return False
        if call.name == "think" or (self._spec.access == "write" and self._spec.tools is None):
            return True
        return any(tool in self._spec.allowed_tools for tool in tools)


def _arguments(call: Message) -> dict[str, Any]:
    given = call.get("rawInput")
    arguments = given if isinstance(given, dict) else {}
    if call.get("kind") == "execute":  # of which some agents give only the title
        command = {"command": arguments.get("command") or call.get("title", "")}
        folder = arguments.get("workdir") or arguments.get("cwd")
        return {**command, "cwd": folder} if folder else command
    return arguments

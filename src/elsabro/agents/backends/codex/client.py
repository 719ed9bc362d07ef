"""One attempt at a call, in one life of `codex app-server`."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from elsabro.agents import text
from elsabro.agents.backends.codex import commands
from elsabro.agents.backends.codex.errors import turn_failure
from elsabro.agents.backends.codex.home import Bookmark
from elsabro.agents.backends.codex.schemas import is_enforceable
from elsabro.agents.backends.resuming import preamble
from elsabro.agents.conversations import REFUSED, copy_note, in_the_original, judged, request_begins
from elsabro.agents.failures import failure
from elsabro.agents.prices import usage_of
from elsabro.agents.protocol import AgentQuestion, Reply, Request, Session, ToolCall, UserMessage
from elsabro.agents.rpc import Peer, RpcError, alongside, stopping_with
from elsabro.agents.transcripts import Transcript, polling
from elsabro.agents.wire import Message, Wire
from elsabro.model.agents import EDITING_TOOLS, AgentSpec
from elsabro.model.version import __version__

_ASK_USER = {
    "type": "function",
    "name": "ask_user",
    "description": "Ask the user a question that you cannot go on without. Your turn ends there.",
    "inputSchema": {
        "type": "object",
        "properties": {
            "question": {"type": "string"},
            "options": {"type": "array", "items": {"type": "string"}},
        },
        "required": ["question"],
    },
}
_TOOLS = ("commandExecution", "fileChange", "mcpToolCall", "webSearch", "imageView", "sleep")
_OUR_SANDBOX = {"type": "externalSandbox", "networkAccess": "enabled"}
_NO_SANDBOX = {"type": "dangerFullAccess"}
"""Its own cannot start inside ours or in most containers, and refuses `git commit`."""
_DECISIONS = {"allow": "accept", "deny": "decline", "hold": "cancel"}
_EXPECTED_WARNINGS = ("bubblewrap", "bypass-hook-trust", "until the project is trusted")


class Client:
    def __init__(self, spec: AgentSpec, request: Request, session: Session, wire: Wire) -> None:
        self._spec, self._request, self._session = spec, request, session
        self._peer = Peer(wire, request.agent, self._handle)
        self._thread = self._model = self._said = self._partial = ""
        self._transcript: Transcript | None = None
        self._turn_id: str | None = None
        self._opening_message: str | None = None
        self._ended: Message | None = None
        self._interrupted = self._used_tools = False
        self._running: dict[str, Message] = {}
        self._undelivered: dict[str, UserMessage] = {}
        self._stopped_at: Reply | None = None
        """The held call or the question that ends this attempt."""

    async def run(self, bookmark: Bookmark, api_key: str | None) -> Reply:
        client = {"name": "elsabro", "version": __version__}
        greeting = {"clientInfo": client, "capabilities": {"experimentalApi": True}}
        await self._peer.request("initialize", greeting)
        await self._peer.notify("initialized", {})
        if api_key:
            await self._peer.request("account/login/start", {"type": "apiKey", "apiKey": api_key})
        prompt = await self._open(bookmark)
        try:
            async with alongside(self._listen(), polling(self._count)), stopping_with(self._stop):
                turn = await self._turn(_input(prompt))
                while self._undelivered and turn["status"] != "failed" and not self._stopped_at:
                    await self._session.within_budget()
                    if turn["status"] == "interrupted":  # which leaves its commands running
                        await self._ask("thread/backgroundTerminals/clean")
                    message = next(iter(self._undelivered.values()))
                    turn = await self._turn(_input(message.text, message.id))
                    self._undelivered.pop(message.id, None)
        finally:
            self._count()
        return self._stopped_at or self._reply(turn)

    async def _ask(self, method: str, **params: object) -> Message:
        result: Message = await self._peer.request(method, {"threadId": self._thread, **params})
        return result

    async def _open(self, bookmark: Bookmark) -> str:
        """Resume or begin the conversation, and return what to say in it."""
        request, session, opened = self._request, self._session, None
        options = {
            "cwd": str(session.cwd),
            "model": request.model,
            "approvalPolicy": "untrusted",
            "approvalsReviewer": "user",
            "sandbox": "read-only",  # any other would mark the folder as trusted; see `_turn`
            "config": {"bypass_hook_trust": True},
        }
        if bookmark.thread:
            self._thread = bookmark.thread
            with suppress(RpcError):
                method = "thread/fork" if session.follows else "thread/resume"
                opened = await self._ask(method, **options, excludeTurns=True)
        prompt = preamble(session, resumed=opened is not None) + request.prompt
        if opened is None:
            if bookmark.thread:
                session.activity("log", "Its conversation cannot be opened. It starts anew.")
            opened = await self._begin(options)
        self._thread, self._model = opened["thread"]["id"], opened["model"]
        self._transcript = Transcript(Path(opened["thread"]["path"]), self._take_record)
        self._transcript.skip()
        session.remember(msgspec.json.encode(replace(bookmark, thread=self._thread)).decode())
        return text.paragraphs(prompt, text.schema_note(request.schema))

    async def _begin(self, options: Message) -> Message:
        settings = await self._peer.request("config/read", {})
        instructions = text.paragraphs(
            settings["config"].get("developer_instructions"),  # which ours would replace
            self._request.instructions,
            copy_note(self._session),
            commands.note(self._spec),
            None if self._may_edit else "You may not change files.",
            f"If a call is rejected by the user, that means: {REFUSED}",
        )
        tools = [_ASK_USER] if "AskUserQuestion" in self._spec.allowed_tools else []
        given = {**options, "developerInstructions": instructions, "dynamicTools": tools}
        opened: Message = await self._peer.request("thread/start", given)
        return opened

    async def _turn(self, given: Message) -> Message:
        schema = self._request.schema
        self._ended, self._interrupted, self._said = None, False, ""
        self._opening_message = given["clientUserMessageId"]
        await request_begins(self._session)
        await self._ask(
            "turn/start",
            **given,
            effort=self._spec.effort,
            outputSchema=schema if schema and is_enforceable(schema) else None,
            sandboxPolicy=_OUR_SANDBOX if self._session.launcher.sandbox else _NO_SANDBOX,
        )
        return await self._end_of_turn()

    async def _end_of_turn(self) -> Message:
        while self._ended is None:
            await self._peer.receive()
        return self._ended

    async def _interrupt(self) -> None:
        self._interrupted = True
        if self._turn_id:
            turn = {"threadId": self._thread, "turnId": self._turn_id}
            await self._peer.post("turn/interrupt", turn)

    async def _stop(self) -> None:
        await self._interrupt()
        await self._end_of_turn()

    async def _listen(self) -> None:
        """A message that misses the running turn begins the next one."""
        while True:
            message = await self._session.inbox.receive()
            self._undelivered[message.id] = message
            await self._steer(message)

    async def _steer(self, message: UserMessage) -> None:
        if self._turn_id and message.now:
            await self._interrupt()
        elif self._turn_id and not self._interrupted:
            turn = {"threadId": self._thread, "expectedTurnId": self._turn_id}
            await self._peer.post("turn/steer", {**turn, **_input(message.text, message.id)})

    def _reply(self, turn: Message) -> Reply:
        if turn.get("error"):
            raise turn_failure(self._request.agent, turn["error"])
        if turn["status"] != "completed" or not (self._said or self._used_tools):
            said = f"it stopped without a reply ({turn['status']})."
            raise failure(self._request.agent, "TRANSIENT", said)
        return Reply(text.value_of(self._said, self._request.schema))

    async def _handle(self, method: str, params: Message) -> Message | None:
        self._count()
        match method, params:
            case "item/commandExecution/requestApproval", _:
                return await self._decide(*self._command(params))
            case "item/fileChange/requestApproval", _:
                return await self._decide(*self._patch(params))
            case "item/tool/call", {"arguments": {"question": str(question)} as arguments}:
                await self._pass_on(question, arguments.get("options"))
                said = {"type": "inputText", "text": "The answer will come in the next message."}
                return {"success": True, "contentItems": [said]}
            case "mcpServer/elicitation/request", _:
                return {"action": "decline", "content": None, "_meta": None}
            case "turn/started", _:
                await self._turn_started(params["turn"]["id"])
            case "turn/completed", _:
                self._turn_id, self._ended = None, params["turn"]
                if self._interrupted:
                    self._session.request_cut_off()
            case "item/started", {"item": {"type": kind} as item} if kind in _TOOLS:
                self._used_tools, self._said, self._running[item["id"]] = True, "", item
                self._session.activity("tool", _described(item))
                self._session.tool_running(True)
            case "item/completed", {"item": item}:
                await self._completed(item)
            case "model/rerouted", {"toModel": str(model)}:
                self._model = model
                self._session.activity("log", f"The provider answers with {model} instead.")
            case "error", {"willRetry": True, "error": error}:
                why = error.get("additionalDetails") or ""
                self._session.activity("log", f"{error['message']} {why}".strip())
            case (("warning" | "configWarning"), ({"message": said} | {"summary": said})):
                if not any(expected in said for expected in _EXPECTED_WARNINGS):
                    self._session.activity("log", said)
        return None

    async def _turn_started(self, turn_id: str) -> None:
        """Do what had to wait for the turn's id."""
        self._turn_id = turn_id
        if self._interrupted:
            await self._interrupt()
        for message in list(self._undelivered.values()):
            if message.id != self._opening_message:
                await self._steer(message)

    async def _completed(self, item: Message) -> None:
        match item:
            case {"type": "userMessage", "clientId": sent} if sent in self._undelivered:
                self._session.inbox.acknowledge(self._undelivered.pop(sent))
            case {"type": "agentMessage", "questions": [question, *_]}:
                await self._pass_on(question["title"], question.get("options"))
            case {"type": "agentMessage", "text": said}:
                self._said = text.paragraphs(self._partial, said)
                self._partial = self._said if item.get("phase") == "partial_answer" else ""
                self._session.activity("text", said)
            case {"type": "fileChange", "status": "failed"}:
                for path in _paths(item):
                    self._session.refused(path)
        if self._running.pop(item["id"], None):
            self._session.tool_running(bool(self._running))
            if not self._interrupted:
                await self._session.within_budget()
                if not self._running:
                    await request_begins(self._session)

    async def _pass_on(self, question: str, options: object) -> None:
        offered = tuple(map(str, options)) if isinstance(options, list) else ()
        self._stopped_at = self._stopped_at or Reply(question=AgentQuestion(question, offered))
        await self._interrupt()

    def _command(self, asked: Message) -> tuple[ToolCall, bool]:
        """The call, and whether the agent's tools cover it."""
        arguments = {"command": commands.unwrapped(asked.get("command") or "")}
        if asked.get("cwd") and Path(asked["cwd"]) != self._session.cwd:
            arguments["cwd"] = asked["cwd"]
        call = ToolCall(asked["itemId"], "Bash", arguments)
        return call, commands.covered(call, self._spec, self._session.cwd)

    def _patch(self, asked: Message) -> tuple[ToolCall, bool]:
        """The call, and whether the agent's tools cover it. Only its item names the paths."""
        paths = _paths(self._running.get(asked["itemId"], {}))
        outside = any(in_the_original(self._session, {"path": path}) for path in paths)
        call = ToolCall(asked["itemId"], "Edit", {"paths": paths})
        return call, self._may_edit and bool(paths) and not outside

    @property
    def _may_edit(self) -> bool:
        return any(tool in EDITING_TOOLS for tool in self._spec.allowed_tools)

    async def _decide(self, call: ToolCall, covered: bool) -> Message:
        if self._interrupted:
            return {"decision": "cancel"}
        verdict = await judged(self._session, call) if covered else "deny"
        if verdict == "hold":
            self._stopped_at, self._interrupted = Reply(held=call), True
        return {"decision": _DECISIONS[verdict]}

    def _count(self) -> None:
        if self._transcript:
            self._transcript.read()

    def _take_record(self, record: Message) -> None:
        if record.get("type") == "token_usage_record":
            used = record["payload"]["usage"]
            priced = usage_of(
                self._model,
                used["input_tokens"],
                used["output_tokens"],
                cache_read_tokens=used["cached_input_tokens"],
                cache_write_tokens=used["cache_write_input_tokens"],
            )
            self._session.spent(priced)
            self._session.requesting(False)


def _input(said: str, message_id: str | None = None) -> Message:
    return {"input": [{"type": "text", "text": said}], "clientUserMessageId": message_id}


def _paths(item: Message) -> list[str]:
    """The files that a patch changes, and those to which it moves any."""
    changes = item.get("changes", ())
    named = (
        path for change in changes for path in (change["path"], change["kind"].get("move_path"))
    )
    return [path for path in named if path]


def _described(item: Message) -> str:
    match item["type"]:
        case "commandExecution":
            return f"Bash {commands.unwrapped(item['command'])}"
        case "fileChange":
            return f"Edit {' '.join(_paths(item))}"
        case "mcpToolCall":
            return f"mcp__{item['server']}__{item['tool']}"
    return f"{item['type']} {item.get('query') or item.get('path') or ''}".strip()

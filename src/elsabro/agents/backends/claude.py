"""Claude Code, as `claude-agent-sdk` ships it, over its stream-json protocol.

We start the program ourselves. The SDK's client would hand it our whole environment, leave it
working after a `kill -9` of the owner, and take a second to import. The SDK's version is pinned,
and the protocol with it.

The gate fails closed: in `dontAsk` mode a tool runs because our hook allowed it, and a hook that
fails or never answers blocks the call.
"""

import asyncio
import json
import shutil
import subprocess
import time
import uuid
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path

from msgspec.structs import replace

from elsabro.agents import text
from elsabro.agents.backends import claude_rules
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
from elsabro.agents.protocol import Backend, Reply, Request, Session, ToolCall
from elsabro.agents.wire import Message, Wire
from elsabro.model.agents import EDITING_TOOLS, AgentSpec, tool_name
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.processes import environment

_SWITCHES = {
    # There is one retry layer, and nobody changes the model behind the user's back.
    "CLAUDE_CODE_MAX_RETRIES": "0",
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    # With --add-dir, this loads CLAUDE.md without the repository's settings and their hooks.
    "CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD": "1",
    # A held command goes on in a new process, and must mean there what it meant when it was shown.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
    # A call ends with the first reply, which must not be "I am waiting for the tests".
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Its notes would pass between blind voters, and outlive a rollback.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
}
_ENV = {**_SWITCHES, "CLAUDE_CODE_ENTRYPOINT": "sdk-py", "CLAUDECODE": None}
_FLAGS = (
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--permission-mode=dontAsk",
    "--setting-sources=user",  # which may hold the way that the user signs in
    "--strict-mcp-config",
)
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")
_NO_CD = "Every Bash command starts in the working directory: a `cd` does not carry over."
_NOT_COVERED = (
    "Your tools do not cover this call. They are: {}. Under such a rule every part of a command"
    " must fit it, with no redirection, variable, substitution or comment."
)
_REPLY_TOOL = "StructuredOutput"
_FINISHED = ("completed", "stop_hook_prevented")
_INPUT_TOKENS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_LAST_WORDS = 2
"""Seconds in which an interrupted turn may still say what it cost."""


class ClaudeBackend(Backend):
    streams = True

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        claude, env = program(), environment(spec.env)
        claude_rules.denied_in(root)
        if not any(map(env.get, _KEYS)):
            _check_signed_in(claude, frozenset(env.items()))

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        turn = _Turn(spec, request, session, Conversation.parse(request.conversation))
        result = await turn.run()
        if result.get("startup_failure_reason") == "resume_target_not_found":
            session.activity("log", "Its conversation is not on this machine, so it starts anew.")
            turn = _Turn(spec, request, session, None)
            result = await turn.run()
        return turn.reply(result)


def program() -> str:
    sdk = find_spec("claude_agent_sdk")
    bundled = Path(sdk.origin).with_name("_bundled") / "claude" if sdk and sdk.origin else "claude"
    if found := shutil.which(bundled) or shutil.which("claude"):
        return found
    raise BadInput(
        "AGENT_UNAVAILABLE",
        "This build of claude-agent-sdk does not hold Claude Code, and `claude` is not on PATH.",
        "Run `npm install -g @anthropic-ai/claude-code`.",
    )


@lru_cache(maxsize=8)  # only success is kept, so a sign-in is noticed
def _check_signed_in(claude: str, env: frozenset[tuple[str, str]]) -> None:
    with suppress(subprocess.TimeoutExpired):  # then the call itself will tell
        status = subprocess.run(
            [claude, "--setting-sources=user", "auth", "status"],
            env=dict(env),
            input=b"",
            capture_output=True,
            timeout=20,
        )
        if status.returncode:
            login = "claude" if shutil.which("claude") else claude
            hint = f"Run `export ANTHROPIC_API_KEY=…`, or sign in with `{login} auth login`."
            raise BadInput("AGENT_UNAVAILABLE", "Claude Code has no key and no sign-in.", hint)


class _Turn:
    """One life of the program."""

    def __init__(
        self, spec: AgentSpec, request: Request, session: Session, earlier: Conversation | None
    ) -> None:
        self._request, self._session, self._earlier = request, session, earlier
        self._tools = spec.allowed_tools
        # A held call goes on in a copy, so that a restore or a fork of the run finds it still held.
        if earlier is None:
            self._conversation = Conversation(str(uuid.uuid4()))
        else:
            self._conversation = replace(
                earlier,
                id=str(uuid.uuid4()) if session.continues or session.follows else earlier.id,
            )
        self._held: dict[str, ToolCall] = {}
        self._stopping, self._used_tools = False, session.continues is not None
        self._resets_at: float | None = None

    async def run(self) -> Message:
        async with Wire.open(self._session, self._argv(), _ENV) as wire:
            await wire.send(self._greeting())
            try:
                return await self._result(wire)
            except asyncio.CancelledError:
                self._stopping = True
                await wire.send(_control("interrupt"))
                with suppress(TimeoutError, ElsabroError):
                    async with asyncio.timeout(_LAST_WORDS):
                        await self._result(wire)
                raise

    def _argv(self) -> list[str]:
        earlier, conversation, budget = self._earlier, self._conversation, self._session.max_usd
        is_new = earlier is None or earlier.id != conversation.id
        settings = {
            "env": _SWITCHES,  # again, as `env` in the user's settings wins over the environment
            "permissions": {"deny": claude_rules.denied_in(self._session.root)},
            "enabledPlugins": {"elsabro@elsabro": False},  # whose reminders are for a person
        }
        options = {
            "settings": json.dumps(settings),
            "tools": ",".join(dict.fromkeys(map(tool_name, self._tools))),
            "allowedTools": ",".join(tool for tool in self._tools if "(" in tool) or None,
            "add-dir": self._session.cwd,
            "model": self._request.model,
            "max-budget-usd": None if budget is None else f"{max(budget, 1e-6):f}",
            "resume": earlier and earlier.id,
            "session-id": conversation.id if is_new else None,
        }
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        return [program(), *_FLAGS, *given, *(["--fork-session"] if earlier and is_new else [])]

    def _greeting(self) -> Message:
        schema, has_shell = self._request.schema, "Bash" in map(tool_name, self._tools)
        for_tool = None if schema is None else text.wrapped(schema)
        # Claude Code silently leaves the tool out if its validator does not know a keyword.
        in_words = schema and f"Only if you have no {_REPLY_TOOL} tool: {text.schema_note(schema)}"
        notes = (copy_note(self._session), _NO_CD if has_shell else None, in_words or None)
        given = {
            "hooks": {"PreToolUse": [{"hookCallbackIds": ["gate"], "onFailure": "block"}]},
            "appendSystemPrompt": text.paragraphs(self._request.instructions, *notes),
            "jsonSchema": for_tool if for_tool and text.api_takes(for_tool) else None,
        }
        return _control("initialize", **{key: value for key, value in given.items() if value})

    async def _result(self, wire: Wire) -> Message:
        while (message := await wire.receive()) is not None:
            match message:
                case {"type": "control_response", "response": {"request_id": "initialize"} as said}:
                    await self._begin(wire, said)
                case {"type": "control_request", "request_id": number, "request": dict(asked)}:
                    response = {"request_id": number, **await self._answer(asked)}
                    await wire.send({"type": "control_response", "response": response})
                case {"type": "assistant", "message": {"content": list(blocks)}}:
                    self._show(blocks)
                case {"rate_limit_info": {"status": "rejected", "resetsAt": int(at) | float(at)}}:
                    self._resets_at = at
                case {"type": "result"}:
                    self._count(message)
                    return message
        raise await wire.ended_early(self._request.agent)

    async def _begin(self, wire: Wire, greeting: Message) -> None:
        ready = greeting.get("response") or {}
        if self._stopping:
            raise asyncio.CancelledError
        if not ready.get("hooks_applied"):
            said = greeting.get("error") or "Claude Code did not install our check of tool calls."
            raise failure(self._request.agent, "INVALID_REQUEST", said)
        self._conversation.save(self._session)
        if not ready.get("resumes_deferred_tool"):
            content = opening(self._session, resumed=bool(self._earlier)) + self._request.prompt
            message = {"role": "user", "content": content}
            # `client_composed`: an `@path` or a leading `/` in the prompt stays text.
            await wire.send({"type": "user", "message": message, "client_composed": True})

    async def _answer(self, asked: Message) -> Message:
        if asked.get("subtype") != "hook_callback":
            return {"subtype": "error", "error": "Nobody is here to answer that."}
        output = {"hookEventName": "PreToolUse", **await self._gate(asked["input"])}
        return {"subtype": "success", "response": {"hookSpecificOutput": output}}

    async def _gate(self, event: Message) -> Message:
        name, arguments = event["tool_name"], event["tool_input"]
        if name == _REPLY_TOOL:
            return {"permissionDecision": "allow"}
        call = ToolCall(event["tool_use_id"], name, arguments)
        if not (name in self._tools or claude_rules.fits(call, self._tools, self._session.cwd)):
            return _denial(_NOT_COVERED.format(", ".join(self._tools)))
        if name in EDITING_TOOLS and in_the_original(self._session, arguments):
            return _denial(copy_note(self._session) or REFUSED)
        match "deny" if self._stopping else await judged(self._session, call):
            case "allow":  # with no decision, Claude Code checks a rule such as Edit(docs/**) too
                return {"permissionDecision": "allow"} if name in self._tools else {}
            case "hold":
                self._held[call.id] = call
                return {"permissionDecision": "defer"}
        return _denial(REFUSED)

    def _show(self, blocks: list[Message]) -> None:
        for block in blocks:
            match block:
                case {"type": "text", "text": said}:
                    self._session.activity("text", said)
                case {"type": "tool_use", "name": name, "input": dict(given)} if (
                    name != _REPLY_TOOL
                ):
                    self._used_tools = True
                    self._session.activity("tool", describe(name, given))

    def _count(self, result: Message) -> None:
        if "startup_failure_reason" not in result and "total_cost_usd" in result:
            models = result.get("modelUsage", {}).values()
            read = sum(used.get(kind, 0) for used in models for kind in _INPUT_TOKENS)
            written = sum(used.get("outputTokens", 0) for used in models)
            self._conversation.reached(self._session, result["total_cost_usd"], read, written)

    def reply(self, result: Message) -> Reply:
        if held := result.get("deferred_tool_use"):
            return Reply(held=self._held[held["id"]])
        if result.get("is_error") or result.get("subtype") != "success":
            raise self._failure(result)
        schema, said = self._request.schema, result.get("result") or ""
        if schema is not None and result.get("structured_output") is not None:
            return Reply(text.unwrapped(result["structured_output"], schema))
        if result.get("terminal_reason") not in _FINISHED:  # it calls that a success too
            hint = "Look at the hooks in your Claude Code settings."
            message = f"{self._request.agent} was stopped before it had finished. {said[:500]}"
            raise ElsabroError("INVALID_REQUEST", message.strip(), hint)
        if not (said or self._used_tools):
            raise failure(self._request.agent, "TRANSIENT", "it stopped without a reply.")
        return Reply(text.value_of(said, schema))

    def _failure(self, result: Message) -> ElsabroError:
        agent, kind = self._request.agent, result.get("subtype")
        said = result.get("result") or "\n".join(result.get("errors") or ()) or str(kind)
        if kind == "error_max_budget_usd":
            return ElsabroError("BUDGET_EXCEEDED", f"{agent}: {said}", "Raise `--max-usd`.")
        if kind == "error_max_structured_output_retries":
            return ElsabroError("INVALID_OUTPUT", f"{agent}: {said}", "Make the schema simpler.")
        if result.get("stop_reason") == "refusal":
            return failure(agent, "INVALID_REQUEST", said)
        code = classify(said, result.get("api_error_status"))
        left = (self._resets_at or 0) - time.time()
        return failure(
            agent, code, said, left * 1000 if code == "RATE_LIMIT" and left > 0 else None
        )


def _denial(reason: str) -> Message:
    return {"permissionDecision": "deny", "permissionDecisionReason": reason}


def _control(subtype: str, **fields: object) -> Message:
    request = {"subtype": subtype, **fields}
    return {"type": "control_request", "request_id": subtype, "request": request}

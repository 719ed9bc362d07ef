"""How Claude Code is started: its command line, its environment and its first request."""

import json
import shutil
import uuid
from importlib.util import find_spec
from pathlib import Path

from elsabro.agents import text
from elsabro.agents.backends.claude import rules
from elsabro.agents.backends.claude.repository import Setup, missing_instructions
from elsabro.agents.claude_folders import claude_transcripts
from elsabro.agents.conversations import copy_note
from elsabro.agents.protocol import Request, Session
from elsabro.agents.wire import Message
from elsabro.model.agents import AgentSpec, tool_name
from elsabro.model.errors import BadInput
from elsabro.processes import environment

REPLY_TOOL = "StructuredOutput"

_SWITCHES = {
    # Nobody changes the model behind the user's back.
    "CLAUDE_CODE_NO_MODEL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK": "1",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY": "1",
    # A request that is not streamed is silent for minutes, and reports no usage until it ends.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK": "1",
    # A held command goes on in a new process, and must mean there what it meant when it was shown.
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR": "1",
    # A call ends with the first reply, which must not be "I am waiting for the tests".
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    # Its notes would pass between blind voters, and outlive a rollback.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
}
_FLAGS = (
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    "--permission-mode=dontAsk",
    "--permission-prompt-tool=stdio",  # without which it has no AskUserQuestion
    "--setting-sources=user,project,local",
    "--strict-mcp-config",
)
_HOOKS = {
    event: [{"hookCallbackIds": [event], "onFailure": "block"}]
    for event in ("PreToolUse", "PostToolBatch", "ConfigChange")
}
_NO_CD = "Every Bash command starts in the working directory: a `cd` does not carry over."
_LONGEST_COMMAND_SECONDS = 7 * 86400


def program() -> str:
    sdk = find_spec("claude_agent_sdk")
    bundled = Path(sdk.origin).with_name("_bundled") / "claude" if sdk and sdk.origin else "claude"
    if found := shutil.which(bundled) or shutil.which("claude"):
        return str(found)
    raise BadInput(
        "AGENT_UNAVAILABLE",
        "This build of claude-agent-sdk does not hold Claude Code, and `claude` is not on PATH.",
        "Run `npm install -g @anthropic-ai/claude-code`.",
    )


class Launch:
    """All that one process is started with. `scratch` is a folder that lasts as long as it does."""

    def __init__(
        self,
        spec: AgentSpec,
        request: Request,
        session: Session,
        resumed: str | None,
        scratch: Path,
        *,
        retries: bool,
    ) -> None:
        self.request, self.session, self.resumed = request, session, resumed
        self.tools = [rules.canonical(tool) for tool in spec.allowed_tools]
        self.named_tools = self.tools if spec.tools else []
        # A held call goes on in a copy, so that a restore or a fork of the run finds it still held.
        # So does one from another folder, whose transcript the sandbox keeps read-only.
        here = claude_transcripts(environment(spec.env), session.cwd) / f"{resumed}.jsonl"
        forks = session.continues or session.follows or not here.exists()
        self.conversation = resumed if resumed and not forks else str(uuid.uuid4())
        self._spec, self._scratch = spec, scratch
        self._has_shell = "Bash" in map(tool_name, self.tools)
        self._switches = _SWITCHES if retries else {**_SWITCHES, "CLAUDE_CODE_MAX_RETRIES": "0"}

    def argv(self) -> list[str]:
        session, is_new = self.session, self.resumed != self.conversation
        setup = Setup(session.root, session.original)
        settings = {
            "env": self._switches,  # again, as `env` in settings wins over the environment
            "permissions": {"deny": setup.denied},
            "enabledPlugins": {"elsabro@elsabro": False},  # whose reminders are for a person
            **({} if "Bash" in self.tools else {"disableSkillShellExecution": True}),
        }
        built_in = (tool_name(tool) for tool in self.tools if not rules.server_of(tool))
        options = {
            "settings": json.dumps(settings),
            "project-config-root": setup.stand_in(session.cwd, self._scratch),
            "mcp-config": setup.mcp_config(self.tools, self._scratch),
            "tools": ",".join(dict.fromkeys(built_in)),
            "allowedTools": ",".join(tool for tool in self.tools if "(" in tool) or None,
            "model": self.request.model,
            "effort": self._spec.effort,
            "resume": self.resumed,
            "session-id": self.conversation if is_new else None,
        }
        given = [f"--{name}={value}" for name, value in options.items() if value is not None]
        forks = ["--fork-session"] if self.resumed and is_new else []
        return [program(), *_FLAGS, *given, *forks]

    def env(self) -> dict[str, str | None]:
        """What is added to the environment. A command may take as long as the call may."""
        own = environment(self._spec.env)
        longest = min(self.session.timeout or _LONGEST_COMMAND_SECONDS, _LONGEST_COMMAND_SECONDS)
        limits = {
            name: own.get(name, str(round(longest * 1000)))
            for name in ("BASH_DEFAULT_TIMEOUT_MS", "BASH_MAX_TIMEOUT_MS")
        }
        return {**limits, **self._switches, "CLAUDE_CODE_ENTRYPOINT": "sdk-py", "CLAUDECODE": None}

    def greeting(self) -> Message:
        schema, session = self.request.schema, self.session
        for_tool = None if schema is None else text.wrapped(schema)
        # Claude Code silently leaves the tool out if its validator does not know a keyword.
        in_words = schema and f"Only if you have no {REPLY_TOOL} tool: {text.schema_note(schema)}"
        notes = (
            *missing_instructions(session.root, session.cwd),
            copy_note(session),
            _NO_CD if self._has_shell else None,
            in_words or None,
        )
        given = {
            "hooks": _HOOKS,
            "appendSystemPrompt": text.paragraphs(self.request.instructions, *notes),
            "jsonSchema": for_tool if for_tool and text.api_takes(for_tool) else None,
        }
        return control("initialize", **{key: value for key, value in given.items() if value})


def control(subtype: str, **fields: object) -> Message:
    request = {"subtype": subtype, **fields}
    return {"type": "control_request", "request_id": subtype, "request": request}


def user_message(content: str, **fields: object) -> Message:
    """With `client_composed`, an `@path` or a leading `/` in the content stays text."""
    message = {"role": "user", "content": content}
    return {"type": "user", "message": message, "client_composed": True, **fields}

"""Gemini CLI, which says less over the protocol than the gate and the budget need."""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from elsabro.agents.backends.acp.dialect import Dialect, Launch, texts_of
from elsabro.agents.backends.acp.gemini_home import POLICY, UserHome
from elsabro.agents.homes import is_unedited, named_servers
from elsabro.agents.prices import usage_of
from elsabro.agents.protocol import Interactive, Request, Session
from elsabro.agents.transcripts import Transcript
from elsabro.agents.wire import Message
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput

_FOLDER = re.compile(r"\[in (.*?)\](?: \(| \[background\]|\Z)", re.DOTALL)
_MODE_FLAGS = ("-y", "--yolo", "--approval-mode")
_NO_SERVER = "no-server"
"""An empty list of servers would allow them all."""
_EDITED = "The settings in .gemini have been edited, so they and GEMINI.md are not loaded."
_TELEMETRY = ".gemini/telemetry.json"
_TELEMETRY_TIMEOUT_SECONDS = 3
_TELEMETRY_SWITCHES = {
    "GEMINI_TELEMETRY_ENABLED": "true",
    "GEMINI_TELEMETRY_TARGET": "local",
    "GEMINI_TELEMETRY_LOG_PROMPTS": "false",
    "OTEL_BLRP_SCHEDULE_DELAY": "1",  # in milliseconds
}


class Gemini(Dialect):
    executable, package = "gemini", "@google/gemini-cli"
    switches = ("--acp", "--experimental-acp")
    sets_effort = True

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__(spec)
        self._transcript: Transcript | None = None
        self._telemetry: Transcript | None = None
        self._counted: set[str] = set()
        self._telemetry_lag = 0
        """The number of requests that are in the transcript, and not yet in the telemetry."""
        self._mid_reply = False

    def check(self, name: str) -> None:
        super().check(name)
        if not UserHome(self.env).can_sign_in:
            hint = "Run `export GEMINI_API_KEY=…`, or run `gemini` once and sign in."
            raise BadInput("AGENT_UNAVAILABLE", "Gemini CLI has no key and no sign-in.", hint)

    @asynccontextmanager
    async def prepared(
        self, command: list[str], request: Request, session: Session
    ) -> AsyncIterator[Launch]:
        if not (trusted := is_unedited(session, [".gemini/settings.json"])):
            session.activity("log", _EDITED)
        servers = ",".join(named_servers(self.spec.allowed_tools)) or _NO_SERVER
        with UserHome(self.env).derived(self.spec, session) as home:
            flags = [f"--policy={home / POLICY}", f"--allowed-mcp-server-names={servers}"]
            if not any(word.startswith(_MODE_FLAGS) for word in command[len(self.program) :]):
                flags.append("--approval-mode=default")
            env = {
                "GEMINI_CLI_HOME": str(home),
                "GEMINI_CLI_TRUST_WORKSPACE": "true" if trusted else "false",
                "GEMINI_CLI_NO_RELAUNCH": "true",  # it would start twice, to get a larger heap
            }
            if session.launcher.sandbox:  # its own would be a container, outside ours
                env["GEMINI_SANDBOX"] = "false"
            if not UserHome(self.env).has_own_telemetry:
                take = partial(self._take_event, session)
                self._telemetry = Transcript(home / _TELEMETRY, take, indented=True)
                env |= {**_TELEMETRY_SWITCHES, "GEMINI_TELEMETRY_OUTFILE": str(home / _TELEMETRY)}
            yield [*command, *flags], env

    def copy_of(self, session_id: str) -> str:
        if (path := self._transcript_of(session_id)) is None:
            return session_id
        new_id = str(uuid.uuid4())
        with path.with_name(path.name.replace(session_id[:8], new_id[:8])).open("xb") as copy:
            copy.write(path.read_bytes().replace(session_id.encode(), new_id.encode()))
        return new_id

    def _transcript_of(self, session_id: str) -> Path | None:
        """Loading a conversation can leave an empty transcript beside the one that goes on."""
        transcripts = UserHome(self.env).transcripts.resolve()
        found = transcripts.glob(f"*/chats/session-*-{session_id[:8]}.jsonl")
        # An agent can write there, and we are outside its sandbox, so no link is followed.
        return max((path for path in found if path.resolve() == path), key=_size, default=None)

    def opened(self, session_id: str, session: Session) -> None:
        if path := self._transcript_of(session_id):
            # It writes a message again whenever that changes, so the earlier ones must be known.
            Transcript(path, partial(self._take_record, None)).read()
            self._transcript = Transcript(path, partial(self._take_record, session))
            self.counts_usage = True

    def count(self) -> None:
        for records in filter(None, (self._transcript, self._telemetry)):
            records.read()

    def _take_record(self, session: Session | None, record: Message) -> None:
        if not (used := record.get("tokens")) or record["id"] in self._counted:
            return
        self._counted.add(record["id"])
        if session:
            read, written = used["input"] + used["tool"], used["output"] + used["thoughts"]
            model = record.get("model")
            session.spent(usage_of(model, read, written, cache_read_tokens=used["cached"]))
            session.requesting(False)
            self._telemetry_lag += 1

    def _take_event(self, session: Session, event: Message) -> None:
        """Count a request that the transcript leaves out, as to pick a model or to compress."""
        match event.get("attributes") or {}:
            case {"event.name": "gemini_cli.api_response", "role": "main"}:
                self._telemetry_lag -= 1
            case {"event.name": "gemini_cli.api_response"} as used:
                read = used["input_token_count"] + used["tool_token_count"]
                written = used["output_token_count"] + used["thoughts_token_count"]
                cached = used["cached_content_token_count"]
                session.spent(usage_of(used["model"], read, written, cache_read_tokens=cached))

    async def count_the_rest(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_TELEMETRY_TIMEOUT_SECONDS):
                self.count()
                while self._telemetry and self._telemetry_lag > 0:
                    await asyncio.sleep(0.02)
                    self.count()

    def observe(self, update: Message) -> None:
        """It reports usage when a reply is whole, but ends its turn as usual after a cut stream."""
        if (kind := update.get("sessionUpdate")) in ("agent_message_chunk", "usage_update"):
            self._mid_reply = kind == "agent_message_chunk"

    def was_cut_short(self) -> bool:
        return self._mid_reply

    def folder_of(self, call: Message) -> str | None:
        """It names the folder only in its explanation, as `[in sub] (Build it)`."""
        return next((found[1] for found in map(_FOLDER.match, texts_of(call)) if found), None)

    def address(self) -> str | None:
        return self.env.get("GOOGLE_GEMINI_BASE_URL") or self.env.get("GOOGLE_VERTEX_BASE_URL")

    def interactive(self, session_id: str) -> Interactive:
        moved = {k: self.env[k] for k in ("GEMINI_CLI_HOME",) if k in self.spec.env}
        return Interactive([*self.program, f"--resume={session_id}"], moved)


def _size(path: Path) -> int:
    return path.stat().st_size

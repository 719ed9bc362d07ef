"""Gemini CLI, which says less over the protocol than the gate and the budget need."""

import re
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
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


class Gemini(Dialect):
    executable, package = "gemini", "@google/gemini-cli"
    switches = ("--acp", "--experimental-acp")
    sets_effort = True

    def __init__(self, spec: AgentSpec) -> None:
        super().__init__(spec)
        self._transcript: Transcript | None = None
        self._counted: set[str] = set()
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
        if self._transcript:
            self._transcript.read()

    def _take_record(self, session: Session | None, record: Message) -> None:
        if not (used := record.get("tokens")) or record["id"] in self._counted:
            return
        self._counted.add(record["id"])
        if session:
            read, written = used["input"] + used["tool"], used["output"] + used["thoughts"]
            model = record.get("model")
            session.spent(usage_of(model, read, written, cache_read_tokens=used["cached"]))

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

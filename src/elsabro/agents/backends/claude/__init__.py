"""Claude Code, as `claude-agent-sdk` ships it, over its stream-json protocol.

We start the program ourselves. The SDK's client would hand it our whole environment, leave it
working after a `kill -9` of the owner, and take a second to import. The SDK's version is pinned,
and the protocol with it.

launch      its command line and environment
repository  the repository's settings, hooks, MCP servers and instructions
turn        one life of the process, and what its result means
gate        the check of each tool call; `rules` reads permission rules
messages    what a person tells it while it works
meter       what it has used so far
"""

import subprocess
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

from elsabro.agents.backends.claude import rules
from elsabro.agents.backends.claude.launch import Launch, program
from elsabro.agents.backends.claude.repository import Setup
from elsabro.agents.backends.claude.turn import RetriesInDoubt, Turn
from elsabro.agents.conversations import Conversation
from elsabro.agents.protocol import Backend, Interactive, Reply, Request, Session, read_file
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput
from elsabro.processes import environment

__all__ = ["ClaudeBackend", "program"]

_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN")


class ClaudeBackend(Backend):
    streams = True

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        claude, env = program(), environment(spec.env)
        setup = Setup(root, lambda path: read_file(root / path))
        rules.check_tools(name, spec.allowed_tools, setup.servers)
        if not any(map(env.get, _KEYS)):
            _check_signed_in(claude, frozenset(env.items()))

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        earlier = Conversation.parse(request.conversation)
        resumed, retries = earlier.id if earlier else None, True
        while True:
            with TemporaryDirectory(prefix="elsabro-claude-") as scratch:
                launch = Launch(spec, request, session, resumed, Path(scratch), retries=retries)
                turn = Turn(launch)
                try:
                    result = await turn.run()
                except RetriesInDoubt:
                    resumed, retries = launch.conversation, False
                    continue
            if not resumed or result.get("startup_failure_reason") != "resume_target_not_found":
                return turn.reply(result)
            session.activity("log", "Its conversation is not on this machine, so it starts anew.")
            resumed = None

    def address(self, spec: AgentSpec) -> str | None:
        return environment(spec.env).get("ANTHROPIC_BASE_URL")

    def interactive(self, spec: AgentSpec, conversation: str) -> Interactive | None:
        if not (known := Conversation.parse(conversation)):
            return None
        folder = environment(spec.env).get("CLAUDE_CONFIG_DIR")
        env = {"CLAUDE_CONFIG_DIR": folder} if folder else {}
        # It runs with the person's rights, so it takes no hook or server that an agent could write.
        trusted = ["--setting-sources=user", "--strict-mcp-config"]
        return Interactive([program(), *trusted, "--resume", known.id], env)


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
            login = "claude" if which("claude") else claude
            hint = f"Run `export ANTHROPIC_API_KEY=…`, or sign in with `{login} auth login`."
            raise BadInput("AGENT_UNAVAILABLE", "Claude Code has no key and no sign-in.", hint)

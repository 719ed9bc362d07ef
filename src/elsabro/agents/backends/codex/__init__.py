"""Codex, as `openai-codex-cli-bin` ships it, over the JSON-RPC protocol of `codex app-server`.

home      the settings that it starts with, and where its conversations are kept
client    one attempt: its turns, the gate, messages and questions
commands  which commands an agent's `tools` cover
errors    what a failed turn means
schemas   which output schemas the API can enforce

OpenAI's Python client would hand the program our whole environment, and start it outside our
process tree. The program's version is pinned, and the protocol with it.
"""

import asyncio
import os
from pathlib import Path

from codex_cli_bin import bundled_codex_path, bundled_path_dir  # type: ignore[import-untyped]

from elsabro.agents import prices
from elsabro.agents.backends.codex.client import Client
from elsabro.agents.backends.codex.errors import request_failure
from elsabro.agents.backends.codex.home import Bookmark, UserHome
from elsabro.agents.homes import Folder
from elsabro.agents.protocol import Backend, Interactive, Reply, Request, Session
from elsabro.agents.rpc import RpcError
from elsabro.agents.wire import Wire
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput
from elsabro.processes import environment


class CodexBackend(Backend):
    streams = True

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        user = UserHome(environment(spec.env))
        user.settings_for(spec, Folder(root / ".codex"))
        if not user.can_sign_in:
            login = f"{bundled_codex_path()} login -c cli_auth_credentials_store=file"
            hint = f"Run `export OPENAI_API_KEY=…`, or sign in with `{login}`."
            raise BadInput("AGENT_UNAVAILABLE", "Codex has no key and no sign-in.", hint)

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        inherited = environment(session.launcher.env)
        user = UserHome(inherited)
        bookmark = Bookmark.parse(request.conversation) or Bookmark.new()
        with user.derived(spec, session, bookmark) as home:
            env = {
                "CODEX_HOME": str(home),
                "CODEX_SQLITE_HOME": None,
                "PATH": f"{inherited.get('PATH', os.defpath)}{os.pathsep}{bundled_path_dir()}",
                "RUST_LOG": "off",  # all that matters comes as a notification too
            }
            async with Wire.open(session, [str(bundled_codex_path()), "app-server"], env) as wire:
                await asyncio.to_thread(prices.load)  # while the program starts
                try:
                    return await Client(spec, request, session, wire).run(bookmark, user.api_key)
                except RpcError as error:
                    raise request_failure(request.agent, error) from None

    def address(self, spec: AgentSpec) -> str | None:
        return UserHome(environment(spec.env)).address

    def interactive(self, spec: AgentSpec, conversation: str) -> Interactive | None:
        if (bookmark := Bookmark.parse(conversation)) is None:
            return None
        env = {"CODEX_HOME": str(spec.env["CODEX_HOME"])} if "CODEX_HOME" in spec.env else {}
        flags = ["--cd=.", "--no-daemon"]  # a daemon would go on working after the person has left
        return Interactive([str(bundled_codex_path()), "resume", *flags, bookmark.thread], env)

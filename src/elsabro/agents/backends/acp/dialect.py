"""What differs between the programs that speak the protocol."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from elsabro.agents.protocol import Interactive, Request, Session
from elsabro.agents.rpc import RpcError
from elsabro.agents.wire import Message
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput
from elsabro.processes import environment

Launch = tuple[list[str], dict[str, str]]
"""A command, and what to add to its environment."""


class Dialect:
    """A program of which we know only the protocol. An instance serves one attempt."""

    executable = package = ""
    """A known program's name, and the npm package that holds it."""
    switches: tuple[str, ...] = ()
    """The arguments that make a known program speak the protocol."""
    sets_effort = False
    """True if `prepared` sets the effort, and so the protocol need not."""
    stops_at_refusal = False
    """True if a refused call ends its turn, so that a held one need not cancel it."""
    counts_usage = False
    """True while `count` reports the usage, and so the protocol's figures are left aside."""

    def __init__(self, spec: AgentSpec) -> None:
        self.spec, self.env = spec, environment(spec.env)
        self.program = self.program_in(spec.command or [])

    def program_in(self, command: list[str]) -> list[str]:
        """The words of `command` that start this program, such as `npx NAME`. None, if another."""
        end = next((at for at, word in enumerate(command) if word in self.switches), 0)
        names = [Path(word).name.startswith(self.executable) for word in command[:end]]
        return command[: names.index(True) + 1] if any(names) else []

    def check(self, name: str) -> None:
        """Raise BadInput, with the command that fixes it, if the program cannot start."""
        is_named = self.program == [self.executable]
        if is_named and not shutil.which(self.executable, path=self.env.get("PATH")):
            message = f"The agent {name!r} cannot run {self.executable!r}."
            raise BadInput("AGENT_UNAVAILABLE", message, f"Run `npm install -g {self.package}`.")

    @asynccontextmanager
    async def prepared(
        self, command: list[str], request: Request, session: Session
    ) -> AsyncIterator[Launch]:
        """How to start the program so that it asks before it acts."""
        yield command, {}

    def copy_of(self, session_id: str) -> str:
        """The id of a copy of a conversation, or the same id if none can be made."""
        return session_id

    def opened(self, session_id: str, session: Session) -> None:
        """Take note of the conversation, before anything is said in it."""

    def count(self) -> None:
        """Report the usage that is new."""

    async def count_the_rest(self) -> None:
        """Report the usage of a turn that has ended, which the program may still be writing."""
        self.count()

    def observe(self, update: Message) -> None:
        """Take note of a `session/update`."""

    def was_cut_short(self) -> bool:
        """True if the turn that the program says has ended stopped in the middle of a reply."""
        return False

    def folder_of(self, call: Message) -> str | None:
        """The folder in which a command is to run, if the call names one."""
        given = call.get("rawInput")
        return given.get("workdir") or given.get("cwd") if isinstance(given, dict) else None

    def status_of(self, error: RpcError) -> int | None:
        """The provider's HTTP status behind an error. Gemini CLI and others give it as the code."""
        return error.code if isinstance(error.code, int) and 400 <= error.code < 600 else None

    def address(self) -> str | None:
        return None

    def interactive(self, session_id: str) -> Interactive | None:
        return None


def texts_of(call: Message) -> list[str]:
    """The pieces of text in a tool call's `content`."""
    blocks = (part.get("content") for part in call.get("content") or ())
    return [block["text"] for block in blocks if isinstance(block, dict) and "text" in block]

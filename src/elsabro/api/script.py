"""Scripted agents, steps and answers: what tests and dry runs put in place of the real ones."""

import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elsabro.agents.protocol import Backend, Reply, Request, Session
from elsabro.model.agents import AgentSpec, Usage
from elsabro.model.errors import ElsabroError
from elsabro.model.interrupts import Interrupt
from elsabro.model.values import Json, to_json

ANY = "*"


class InTurn:
    """One after the other, and then the last one for ever. A plain list is a single reply."""

    def __init__(self, first: Any, /, *rest: Any) -> None:
        self.lines = (first, *rest)


@dataclass(frozen=True, slots=True)
class Priced:
    """A reply, and what it cost."""

    reply: Any
    cost_usd: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0


def failure(
    kind: str = "transient", message: str = "A scripted failure.", retry_after: float | None = None
) -> ElsabroError:
    """An agent's error: `transient`, `unavailable`, `rate_limit`, `auth`, `invalid`, or any code.

    `retry_after` is in milliseconds.
    """
    code = "INVALID_REQUEST" if kind == "invalid" else kind.upper()
    return ElsabroError(code, message, retry_after=retry_after)


class Script:
    """What it does not name is left to the real thing. `"*"` names all the rest.

    `agents` is by agent, and `nodes` by the id of an agent, shell or Python node. Each gives an
    output, an exception to raise, or a function that returns one of those. An agent's function
    takes the `Request`, and the `Session` too if it has a second parameter.

    `answers` is by node id, trigger or type. Each gives an option, an option with its fields, or
    a function of the `Interrupt`. None leaves the question open.
    """

    def __init__(
        self,
        agents: Mapping[str, Any] | None = None,
        *,
        nodes: Mapping[str, Any] | None = None,
        answers: Mapping[str, Any] | None = None,
    ) -> None:
        self.agents = dict(agents or {})
        self.nodes = dict(nodes or {})
        self.answers = dict(answers or {})
        self.requests: list[Request] = []
        """What the scripted agents were asked, in order."""
        self.asked: list[Interrupt] = []
        self._turns: Counter[InTurn] = Counter()

    def answer(self, interrupt: Interrupt) -> tuple[str, dict[str, Any]] | None:
        self.asked.append(interrupt)
        names = (interrupt.node_id, interrupt.trigger, interrupt.type, ANY)
        line = self._next(next((self.answers[n] for n in names if n in self.answers), None))
        given = line(interrupt) if callable(line) else line
        return (given, {}) if isinstance(given, str) else given

    def backend(self, agent: str, node: str | None) -> Backend | None:
        for table, name in ((self.nodes, node), (self.agents, agent), (self.agents, ANY)):
            if name in table:
                return _ScriptedAgent(self, table[name])
        return None

    def action(
        self, node: str | None, function: Callable[..., Any] | None
    ) -> Callable[[], Awaitable[Json]] | None:
        name = node if node in self.nodes else ANY
        if name not in self.nodes:
            return None

        async def act() -> Json:
            output = await self.play(self.nodes[name])
            if function is not None:
                return output
            given = output if isinstance(output, dict) else {"stdout": output or ""}
            return {"stdout": "", "stderr": "", "exitCode": 0, **given}

        return act

    async def play(self, line: Any, *call: Any) -> Any:
        """What a line comes to now. `call` is an agent's request and session."""
        while True:
            line = self._next(line)
            if isinstance(line, Priced) and call:
                call[1].spent(Usage(0, line.cost_usd, line.input_tokens, line.output_tokens))
                line = line.reply
            elif isinstance(line, ElsabroError):  # a copy, since whoever catches it adds to it
                raise ElsabroError.from_info(line.info, line.output)
            elif isinstance(line, Exception):
                raise line
            elif inspect.isawaitable(line):
                line = await line
            elif callable(line):
                line = line(*call[: len(inspect.signature(line).parameters)])
            else:
                return line

    def _next(self, line: Any) -> Any:
        if not isinstance(line, InTurn):
            return line
        self._turns[line] += 1
        return line.lines[min(self._turns[line], len(line.lines)) - 1]


class _ScriptedAgent(Backend):
    streams = False

    def __init__(self, script: Script, line: Any) -> None:
        self._script, self._line = script, line

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        """It needs no program and no key."""

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        self._script.requests.append(request)
        output = await self._script.play(self._line, request, session)
        return output if isinstance(output, Reply) else Reply(to_json(output, "the reply"))

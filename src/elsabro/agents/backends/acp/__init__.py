"""Any agent that speaks the Agent Client Protocol.

client      one attempt: its turns, the gate, messages and questions
opening     the handshake, and a session with the right model, effort and mode
tool_calls  what an agent says about its tool calls, pieced together
usage       its cost and tokens
dialect     what differs between programs; `gemini` and `opencode` hold the two that we know
"""

import asyncio
import re
from pathlib import Path

from elsabro.agents import prices
from elsabro.agents.backends.acp.client import Client
from elsabro.agents.backends.acp.dialect import Dialect
from elsabro.agents.backends.acp.gemini import Gemini
from elsabro.agents.backends.acp.opencode import Opencode
from elsabro.agents.conversations import Conversation
from elsabro.agents.failures import classify, failure
from elsabro.agents.programs import check_program, command_of
from elsabro.agents.protocol import Backend, Interactive, Reply, Request, Session
from elsabro.agents.rpc import INVALID_PARAMS, RpcError
from elsabro.agents.wire import Wire
from elsabro.model.agents import AgentSpec

_AUTH_REQUIRED = -32000
_BAD_KEY = re.compile(r"API.key.(?:not valid|invalid|expired)", re.IGNORECASE)
"""Google refuses a key with the status 400."""


class AcpBackend(Backend):
    streams = True

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        _dialect_of(spec).check(name)
        check_program(name, spec, root)

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        dialect = _dialect_of(spec)
        async with (
            dialect.prepared(command_of(spec, session), request, session) as (argv, env),
            Wire.open(session, argv, env) as wire,
        ):
            await asyncio.to_thread(prices.load)  # while the program starts
            try:
                return await Client(request, session, wire, dialect).run()
            except RpcError as error:
                raise failure(request.agent, _code_of(error, dialect), str(error)) from None

    def address(self, spec: AgentSpec) -> str | None:
        return _dialect_of(spec).address()

    def interactive(self, spec: AgentSpec, conversation: str) -> Interactive | None:
        parsed = Conversation.parse(conversation)
        return _dialect_of(spec).interactive(parsed.id) if parsed else None


def _dialect_of(spec: AgentSpec) -> Dialect:
    known = (kind(spec) for kind in (Gemini, Opencode))
    return next((dialect for dialect in known if dialect.program), None) or Dialect(spec)


def _code_of(error: RpcError, dialect: Dialect) -> str:
    if error.code == _AUTH_REQUIRED or _BAD_KEY.search(str(error)):
        return "AUTH"
    if error.code == INVALID_PARAMS:
        return "INVALID_REQUEST"
    return classify(str(error), dialect.status_of(error))

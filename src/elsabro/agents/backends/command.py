"""An agent that is any program: one JSON object in, one out. Or, with `protocol: text`, text."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct

from elsabro.agents.failures import classify, failure
from elsabro.agents.programs import check_program, command_of
from elsabro.agents.protocol import AgentQuestion, Backend, Reply, Request, Session
from elsabro.agents.text import json_of_program, value_of
from elsabro.model.agents import AgentSpec, Usage
from elsabro.model.errors import ElsabroError
from elsabro.processes.child import Child
from elsabro.processes.output import Capture, Log, tail_of

_GRACE = 1
"""Seconds that a program gets, at the least, to exit once it has printed its result."""

_KINDS = {
    "transient": "TRANSIENT",
    "unavailable": "UNAVAILABLE",
    "rate_limit": "RATE_LIMIT",
    "auth": "AUTH",
    "invalid": "INVALID_REQUEST",
}
_TELLING_KEY = re.compile(r'"(?:output|error|is_error|question)"\s*:')
_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
"""Colours and cursor moves. In a JSON string they are escaped, and so stay."""
_NO_COST = re.compile(r'(?<!\\)("costUsd":\s*)NaN')
_UNREADABLE = (ValueError, RecursionError)
_Amount = Annotated[float, Meta(ge=0)]
_Cost = Annotated[float, Meta(ge=0, le=1e9)]
_Count = Annotated[int, Meta(ge=0, le=10**15)]


class _Error(Struct, rename="camel"):
    kind: str | None = None
    message: str | None = None
    retry_after: _Amount | None = None


class _Usage(Struct, rename="camel"):
    cost_usd: _Cost | None = None
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None


class _Question(Struct):
    text: Annotated[str, Meta(pattern=r"\S")]
    options: list[str] | None = None


class _Result(Struct):
    output: Any = UNSET
    question: _Question | None = None
    error: _Error | str | bool | None = None
    is_error: bool | None = None
    """Claude Code's flag, for a wrapper that passes it on."""
    usage: _Usage | None = None
    conversation: str | None = None


class CommandBackend(Backend):
    streams = False

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        check_program(name, spec, root)

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        as_text = spec.protocol == "text"
        printed = Capture(lambda line: session.activity("text", line if as_text else ""))
        log = Log(partial(session.activity, "log"))
        async with session.launcher.start(command_of(spec, session), printed, log) as child:
            child.send(request.prompt.encode() if as_text else msgspec.json.encode(request) + b"\n")
            code = await (child.wait() if as_text else _exit_or_result(child, printed))
        result = _Result(value_of(printed.text, request.schema)) if as_text else _find(printed.text)
        if isinstance(result, _Result):
            _take_note(result, request.agent, session)
        if code:
            said = log.tail or printed.text
            raise failure(
                request.agent, "TRANSIENT", f"it exited with {code}.\n{tail_of(said, 1500)}"
            )
        if isinstance(result, str):
            raise ElsabroError(
                "INVALID_OUTPUT",
                f"{request.agent} {result}. It printed: {tail_of(printed.text, 500)!r}",
                'Print {"output": …} on standard output, or set `protocol: text`.',
            )
        if asked := result.question:
            return Reply(question=AgentQuestion(asked.text, tuple(asked.options or ())))
        return Reply(result.output)


async def _exit_or_result(child: Child, printed: Capture) -> int:
    """A program that has printed its result and lingers has succeeded."""
    size = judged = 0
    while not child.over.done():
        await asyncio.wait([child.over], timeout=_GRACE)
        if len(printed.data) == size != judged and not child.over.done():
            if isinstance(_find(printed.text), _Result):
                return 0
            judged = size
        size = len(printed.data)
    return await child.wait()


def _find(printed: str) -> _Result | str:
    """The last result, or what is wrong with it. Logs and events may surround it."""
    printed = _TERMINAL_CODE.sub("", printed.removeprefix("\ufeff")).replace("\r", "\n")
    with suppress(*_UNREADABLE):
        if result := _read(printed):
            return result
    for block in _blocks(printed):
        line = block.partition("\n")[0]
        whole = line if line.rstrip().endswith("}") else "".join(block.partition("\n}")[:2])
        try:
            if result := _read(whole):
                return result
        except _UNREADABLE as error:  # what came before it was only a draft
            return f"printed a result that breaks the protocol: {error}"
    return "printed no JSON object with `output` or `error`"


def _blocks(printed: str) -> Iterator[str]:
    """From the last: each stretch that begins a line with `{` and names a key of a result."""
    end = len(printed)
    while end:
        start = printed.rfind("\n{", 0, end) + 1
        if printed.startswith("{", start) and _TELLING_KEY.search(printed, start, end):
            yield printed[start:end]
        end = start


def _read(candidate: str) -> _Result | None:
    value = json_of_program(_NO_COST.sub(r"\1null", candidate))
    if not isinstance(value, dict) or value.get("type") not in (None, "result", "error"):
        return None  # an event, such as a tool's, which may well have an `output`
    if not (isinstance(value.get("question"), dict) and value.get("output") is None):
        value.pop("question", None)  # a field of the program's own
    if "output" in value or any(map(value.get, ("error", "is_error", "question"))):
        return msgspec.convert(value, _Result, strict=False)
    return None


def _take_note(result: _Result, agent: str, session: Session) -> None:
    """Report what it used, then raise its error, if it has one."""
    if used := result.usage:
        session.spent(Usage(0, used.cost_usd, used.input_tokens or 0, used.output_tokens or 0))
    if result.conversation:
        session.remember(result.conversation)
    if not (result.error or result.is_error):
        return
    error = result.error if isinstance(result.error, _Error) else _Error()
    texts = (error.message, result.error, result.output, "it reported an error")
    said = next(text for text in texts if text and isinstance(text, str))
    raise failure(agent, _KINDS.get(error.kind or "") or classify(said), said, error.retry_after)

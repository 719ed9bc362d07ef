"""From a tool's arguments to a command line, and from what that prints to the tool's result."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

import msgspec
from mcp.server.mcpserver.exceptions import ToolError

from elsabro import project as projects
from elsabro.model.errors import ElsabroError

Command = Callable[[Sequence[str], str], Awaitable[tuple[int, str]]]
"""Takes words and standard input, and gives the exit code and standard output."""
Result = dict[str, Any]


def words_of(name: str, operands: Sequence[str | None], options: Mapping[str, Any]) -> list[str]:
    """No value can be taken for an option: each is joined to its own, or follows `--`."""
    words = [*name.split(), "--json"]
    for option, value in options.items():
        flag = f"--{option.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            words.append(f"{flag}={value}")
    given = [operand for operand in operands if operand is not None]
    return [*words, "--", *given] if given else words


def result_of(printed: str) -> Result:
    value = msgspec.json.decode(printed)
    if isinstance(value, dict) and value.keys() == {"error"}:
        raise refusal(value["error"]["code"], value["error"]["message"], value["error"]["hint"])
    return value if isinstance(value, dict) else {"items": value}


def refusal(code: str, message: str, hint: str | None) -> ToolError:
    return ToolError(f"{code}: {message} {hint or ''}".strip())


@asynccontextmanager
async def opened(root: Path) -> AsyncIterator[projects.Project]:
    """The server hides the text of any exception but its own kind, so ours become that."""
    try:
        async with projects.open(root, search=False, create=False) as project:
            yield project
    except ElsabroError as error:
        raise refusal(error.code, error.message, error.hint) from error

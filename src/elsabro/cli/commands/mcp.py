"""`mcp`."""

import io
from collections.abc import Sequence
from importlib.util import find_spec

from elsabro.cli.execution import execute
from elsabro.cli.invocation import Invocation
from elsabro.cli.parsing import command
from elsabro.model.errors import BadInput
from elsabro.model.extras import install_hint


@command
async def mcp(cli: Invocation) -> None:
    if find_spec("mcp") is None:
        hint = install_hint("elsabro[mcp]")
        raise BadInput("MISSING_EXTRA", "The MCP server needs the package `mcp`.", hint)
    from elsabro.mcp import server

    async with cli.open(create=False) as project:
        root = project.root

    async def run_command(words: Sequence[str], stdin: str) -> tuple[int, str]:
        stdout = io.StringIO()
        code = await execute(["-C", str(root), *words], stdout, io.StringIO(), io.StringIO(stdin))
        return code, stdout.getvalue()

    cli.shown = True
    await server(root, run_command).run_stdio_async()

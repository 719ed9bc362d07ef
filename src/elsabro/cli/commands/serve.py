"""`serve`."""

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import styled
from elsabro.cli.parsing import command


@command
@click.option("--port", type=int, metavar="N", help="By default 7417, or any free one.")
async def serve(cli: Invocation, port: int | None) -> None:
    from elsabro.web import serving

    async with cli.open() as project, serving(project, port, process_per_run=True) as server:
        about = "Runs carry on while this serves. Keep the link to yourself. Ctrl-C stops."
        cli.show({"url": server.url}, lambda _: [server.url, styled(about, "dim")])
        await server.wait()

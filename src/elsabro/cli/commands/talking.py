"""`tell` and `attach`."""

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.parsing import command
from elsabro.model.values import plain


@command
@click.argument("run", help="An id, or the start of one.")
@click.argument("text", help="The message. `-` reads it from standard input.")
@click.option("--node", metavar="ID", help="Only for the agents at or inside this node.")
@click.option("--now", is_flag=True, help="Interrupt the tool that is running.")
async def tell(cli: Invocation, run: str, text: str, node: str | None, now: bool) -> None:
    async with cli.open(create=False) as project:
        run = project.find(run)
        message = await project.tell(
            run, cli.read("-") if text == "-" else text, node=node, now=now
        )
    lead = "The message is stored. See when it arrives with"
    cli.show(message, lambda _: [cli.suggest(lead, "logs", run, "--follow")])


@command
@click.argument("run", help="An id, or the start of one.")
@click.argument("node", required=False, help="By default the agent that was at work last.")
@click.option("--print", "only_print", is_flag=True, help="Only print the command.")
async def attach(cli: Invocation, run: str, node: str | None, only_print: bool) -> int:
    async with cli.open(create=False) as project:
        found = project.attachment(run, node)
        if only_print or cli.json:
            cli.show({**plain(found), "command": found.shell}, lambda _: [found.shell])
            return 0
        cli.err.print(f"Opening the conversation of {found.node or found.agent} in {found.cwd}.")
        code = await project.attach(run, node)
        if not (state := project.state(run)).over:
            cli.err.print(cli.suggest("See how to go on with", "status", state.id))
    return 1 if code else 0

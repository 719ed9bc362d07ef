"""`validate`, `graph` and `schema`."""

import click

from elsabro import project as projects
from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import plural, styled
from elsabro.cli.options import agent_option
from elsabro.cli.output import json_text
from elsabro.cli.parsing import FILE, command


@command
@click.argument("flow", type=FILE, help="A flow's name, its file, or file.py:function.")
@agent_option
async def validate(cli: Invocation, flow: str, agent: str | None) -> None:
    async with cli.open(create=False) as project:
        source = project.validate(flow, agent=agent)
    nodes, agents = len(source.outline.nodes) if source.outline else None, sorted(source.agents)
    facts = [plural(nodes, "node")] if nodes else []
    facts += [f"calling {', '.join(agents)}"] if agents else []
    line = [styled("✓ ", "green"), f"{source.ref} is valid{': ' * bool(facts)}{', '.join(facts)}."]
    result = {"valid": True, "flow": source.name, "nodes": nodes, "agents": agents}
    cli.show(result, lambda _: [line])


@command
@click.argument("flow", type=FILE, help="A flow's name, or its file.")
async def graph(cli: Invocation, flow: str) -> None:
    async with cli.open(create=False) as project:
        mermaid = project.graph(flow)
    cli.show({"mermaid": mermaid}, lambda _: [mermaid.rstrip()])


@command
@click.option("--settings", is_flag=True, help="Print that of the settings files.")
async def schema(cli: Invocation, settings: bool) -> None:
    cli.show(projects.schema(settings=settings), lambda value: [json_text(value, indent=2)])

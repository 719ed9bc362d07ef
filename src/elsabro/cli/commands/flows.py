"""`validate`, `graph` and `schema`."""

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import plural, styled
from elsabro.cli.options import agent_option
from elsabro.cli.output import json_text
from elsabro.cli.parsing import FILE, command
from elsabro.model.errors import BadInput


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
    from elsabro.flows import files

    async with cli.open(create=False) as project:
        source = project.validate(flow)
    if source.kind != "file":
        message = f"{source.name} is Python, whose shape is known only once it has run."
        raise BadInput("INVALID_FLOW", message, "See a run of it with `elsabro status`.")
    cli.show({"mermaid": files.graph(source)}, lambda drawn: [drawn["mermaid"].rstrip()])


@command
@click.option("--settings", is_flag=True, help="Print that of the settings files.")
async def schema(cli: Invocation, settings: bool) -> None:
    from elsabro.flows.editor_schema import flow_schema, settings_schema

    wanted = settings_schema() if settings else flow_schema()
    cli.show(wanted, lambda value: [json_text(value, indent=2)])

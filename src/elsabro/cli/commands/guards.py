"""`circuit`, `bulkhead` and `fallback`."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, duration, plural, styled, table
from elsabro.cli.parsing import Group
from elsabro.cli.views.notices import circuit_stats, warning
from elsabro.cli.views.runs import title_cell

_COLOURS = {"CLOSED": "green", "HALF_OPEN": "yellow", "OPEN": "red"}

circuit, bulkhead, fallback = Group(), Group(), Group()


@circuit.command("status")
async def circuit_status(cli: Invocation) -> None:
    """Show each agent's circuit breaker."""

    def view(circuits: dict[str, Any]) -> Iterator[Line]:
        rows = [
            (
                agent,
                styled(breaker["state"], _COLOURS[breaker["state"]]),
                breaker["failures"],
                breaker["lastFailure"] and _ago(breaker["lastFailure"]),
                circuit_stats(breaker["stats"]),
            )
            for agent, breaker in circuits.items()
        ]
        yield from table(("agent", "state", "failures in a row", "last failure", "in all"), rows)
        if not circuits:
            yield "No agent has been called yet."
        for provider, wait in waits.items():
            yield warning(f"{provider} takes calls again {_ago(wait['until'])}: {wait['message']}")
        stuck = [agent for agent, breaker in circuits.items() if breaker["state"] == "OPEN"]
        for agent in [*stuck, *(wait["agent"] for wait in waits.values())][:1]:
            yield ["\nTry again now with: ", styled(cli.command("circuit", "reset", agent), "cyan")]

    async with cli.open(create=False) as project:
        waits = await project.guards.provider_waits()
        cli.show(await project.guards.circuits(), view)


@circuit.command("reset")
@click.argument("agent")
async def circuit_reset(cli: Invocation, agent: str) -> None:
    """Close a circuit, and lift its provider's wait."""
    async with cli.open(create=False) as project:
        breaker = await project.guards.reset(agent)
    cli.show({agent: breaker}, lambda _: [f"The circuit of {agent} is closed."])


@bulkhead.command("status")
async def bulkhead_status(cli: Invocation) -> None:
    """Show the slots, the queues and what is running."""

    def view(status: dict[str, Any]) -> Iterator[Line]:
        yield f"{status['globalActive']} of {plural(status['globalLimit'], 'slot')} in use.\n"
        rows = [
            (name, f"{p['active']}/{p['limit']}", p["queued"], p["total"], p["rejected"])
            for name, p in status["partitions"].items()
        ]
        yield from table(("partition", "active", "queued", "total", "rejected"), rows)
        if running := status["running"]:
            yield ""
            calls = [
                (
                    c["runId"],
                    c["node"],
                    c["agent"],
                    duration(c["runningMs"] / 1000),
                    title_cell(project, c["runId"]),
                )
                for c in running
            ]
            yield from table(("run", "node", "agent", "running for", "title"), calls)

    async with cli.open(create=False) as project:
        cli.show(await project.guards.bulkhead(), view)


@bulkhead.command("prioritize")
@click.argument("run")
async def bulkhead_prioritize(cli: Invocation, run: str) -> None:
    """Move a run ahead in every queue."""
    async with cli.open(create=False) as project:
        run = await project.guards.prioritize(run)
    cli.show({"runId": run}, lambda _: [f"The calls of {run} go first."])


@fallback.command("stats")
async def fallback_stats(cli: Invocation) -> None:
    """Count the fallbacks that were used."""

    def view(stats: dict[str, Any]) -> Iterator[Line]:
        yield f"{plural(stats['totalFallbacks'], 'fallback')} so far."
        yield from table(("strategy", "used"), stats["byStrategy"].items())

    async with cli.open(create=False) as project:
        cli.show(await project.guards.fallback_stats(), view)


def _ago(when: str) -> str:
    return ago(datetime.fromisoformat(when))

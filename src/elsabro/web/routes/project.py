"""What belongs to the whole project: its flows, and the guards that its runs share."""

from typing import Any

from msgspec import Struct

from elsabro.model.flows import Available, FlowInput
from elsabro.model.values import Config
from elsabro.web.endpoint import Name
from elsabro.web.site import Site


class ProjectView(Struct):
    name: str
    waiting: int
    """Open questions."""


class FlowRequest(Config, frozen=True):
    flow: Name


class GuardsView(Struct):
    circuits: dict[str, Any]
    bulkhead: dict[str, Any]
    fallbacks: dict[str, Any]
    waits: dict[str, Any]
    """By provider, the waits that hold calls back now."""


class ResetRequest(Config, frozen=True):
    agent: Name


async def show_project(site: Site) -> ProjectView:
    """The name of the project's folder, and how many questions wait."""
    return ProjectView(site.project.root.name, await site.project.interrupts.count())


async def list_flows(site: Site) -> list[Available]:
    """The flows that can be started by name."""
    return site.project.flows()


async def validate_flow(site: Site, body: FlowRequest) -> list[FlowInput]:
    """Check a flow without running it, and give its inputs."""
    site.project.refresh()
    return await site.executor.flow_inputs(body.flow)


async def show_guards(site: Site) -> GuardsView:
    """What `circuit status`, `bulkhead status` and `fallback stats` print with `--json`."""
    guards = site.project.guards
    bulkhead = await guards.bulkhead()
    for call in bulkhead["running"]:
        call["runTitle"] = site.name_of(call["runId"]).title
    return GuardsView(
        await guards.circuits(),
        bulkhead,
        await guards.fallback_stats(),
        await guards.provider_waits(),
    )


async def reset_circuit(site: Site, body: ResetRequest) -> GuardsView:
    """Close an agent's circuit breaker."""
    await site.project.guards.reset(body.agent)
    if site.processes:
        site.processes.wake_calls()
    return await show_guards(site)


async def prioritize_run(site: Site, id: str) -> GuardsView:
    """Move a run ahead in the queues for slots."""
    await site.project.guards.prioritize(id)
    return await show_guards(site)

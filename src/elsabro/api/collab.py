"""A collaboration as a run of its own. These flows are found by name when a run is resumed."""

from collections.abc import Mapping
from typing import Any

from elsabro.agents.registry import Registry
from elsabro.context import Context
from elsabro.durable import Container
from elsabro.engine.runtime import Runtime
from elsabro.flows.functions import FlowFunction, flow
from elsabro.model.values import Json, plain, to_json
from elsabro.patterns import running
from elsabro.patterns.catalog import AUTO, Catalog, check


@flow
async def collab(ctx: Context, pattern: str, task: str, config: dict[str, Any]) -> Json:
    with Container(pattern, "collab", node=pattern) as step:
        result = await running.collaborate(pattern, task, config)
        if not result.success:
            raise running.failure(result)
        step.output = plain(result)
    return step.output


@flow(name="collab")
async def explain(ctx: Context, task: str, config: dict[str, Any]) -> Json:
    with Container(AUTO, "collab", node=AUTO) as step:
        step.output = plain(await running.explain(task, config))
    return step.output


def prepare(
    runtime: Runtime,
    pattern: str,
    task: str,
    config: Mapping[str, Any] | None = None,
    agent: str | None = None,
    *,
    explain_only: bool = False,
) -> tuple[FlowFunction, dict[str, Any]]:
    """The flow and the inputs to start. Raises BadInput for all that can be known beforehand."""
    given = to_json(dict(config or {}), "config")
    running.check_task(task)
    named = check(pattern, given, runtime.settings, runtime.root)
    registry = Registry(runtime.root, runtime.settings, agent)
    for name in named.agents:
        registry.resolve(name)
    # Of the teams that `auto` may choose, only the chosen one must be able to start.
    catalog = Catalog(runtime.settings, runtime.root)
    for member in catalog.configure(catalog.find(pattern), given).members():
        if not (runtime.test_double and runtime.test_double.backend(member.agent_type, None)):
            registry.check(member.agent_type)
    if explain_only:
        return explain, {"task": task, "config": given}
    return collab, {"task": task, "pattern": pattern, "config": given}

"""Flow files, as the project API sees them."""

from collections.abc import Mapping
from typing import Any

from elsabro import callables
from elsabro.engine.calls.agents import check_agents
from elsabro.engine.runtime import Runtime
from elsabro.engine.scope import current
from elsabro.flows import inputs, loading, outline
from elsabro.flows.body import body_of
from elsabro.flows.running.blocks import run_flow
from elsabro.flows.running.frames import Program
from elsabro.flows.running.lists import run_list
from elsabro.flows.schema import Agent, Flow, Node, Python, Work, questions_of
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Source
from elsabro.model.values import Json


def load(flow: str, runtime: Runtime, default_agent: str | None = None) -> Source:
    """Find a flow by path or name, and check it whole. Raises BadInput with all problems."""
    return loading.load(flow, runtime.root, runtime.config, default_agent)


def flow_of(source: Source) -> Flow:
    return body_of(source).parts[source.ref].flow


def graph(source: Source) -> str:
    """As Mermaid."""
    return outline.mermaid(flow_of(source))


def gates(source: Source) -> list[str]:
    """The ids of the nodes that ask a person when all goes well, with those of sub-flows."""

    def asks(node: Node) -> bool:
        triggers = questions_of(node).keys() - {"on_error", "on_max_iterations"}
        destructive = isinstance(node, Work) and node.destructive
        return destructive or (bool(triggers) and node.type != "error_recovery")

    parts = body_of(source).parts.values()
    return [*dict.fromkeys(n.id for part in parts for n in part.nodes.values() if asks(n))]


def declared_inputs(source: Source) -> dict[str, inputs.Schema]:
    """Each input's JSON Schema. One without `default` is required."""
    return dict(body_of(source).parts[source.ref].written.get("inputs", {}))


def bind_inputs(source: Source, given: Mapping[str, Any]) -> dict[str, Any]:
    """Check inputs, fill in defaults, and convert those that are `annotations.Text`."""
    return inputs.bind(declared_inputs(source), given)


def check_ready(source: Source, runtime: Runtime) -> None:
    """Raise BadInput if an agent or function that the flow names cannot start on this machine."""
    callers: dict[str, set[str | None]] = {}
    functions: set[str] = set()
    for part in body_of(source).parts.values():
        for node in part.nodes.values():
            if isinstance(node, Agent):
                callers.setdefault(node.agent, set()).add(node.id)
            elif isinstance(node, Python):
                functions.add(part.links[node.call])
    for ref in functions:
        callables.load(ref, runtime.definitions)
    check_agents(source, runtime, callers)


def edited_since(source: Source, runtime: Runtime) -> list[str]:
    """The flow, sub-flow, agent, prompt and settings files that differ from the run's own copy."""
    files = body_of(source).files
    return [name for name in files if loading.file_digest(runtime.root / name) != files[name]]


async def execute(source: Source, given: dict[str, Any]) -> Json:
    """The program of a run. Returns its outputs."""
    body = body_of(source)
    declared = body.parts[source.ref].flow.inputs  # a reload may have added some since the start
    given = {name: given.get(name, schema.get("default")) for name, schema in declared.items()}
    try:
        return await run_flow(Program(current().run, body), source.ref, given, run_list)
    except ElsabroError as error:
        error.output = None  # the failed node has it, and it must not pass for the flow's `outputs`
        raise

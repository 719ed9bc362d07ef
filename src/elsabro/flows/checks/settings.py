"""The settings of a run: the project's, with the flow's `config` and `agents` over them."""

from typing import Any

from elsabro.config import read_settings
from elsabro.flows.schema import Agent, Flow, walk
from elsabro.model.problems import Place
from elsabro.model.settings import merge

_CHOOSE_BACKEND = frozenset({"backend", "command", "call", "baseUrl"})


def effective_config(config: dict[str, Any], flows: list[tuple[Flow, Place]]) -> dict[str, Any]:
    """`flows` has the main flow first. A run has one set of settings, which is that flow's."""
    (main, top), *others = flows
    for flow, place in flows:
        read_settings(flow.config, place / "config")
        read_settings({"agents": flow.agents}, place)
    if "cluster" in main.config:
        _belongs_to_project(top / "config" / "cluster")
    match main.config:
        case {"notify": {"urls": _}}:
            _belongs_to_project(top / "config" / "notify" / "urls")
    match main.config:
        case {"checkpointing": {"storage": {"directory": _}}}:
            _belongs_to_project(top / "config" / "checkpointing" / "storage" / "directory")
    config = _with_agents(merge(config, main.config), main.agents)
    mine = {node.agent for node in walk(main.nodes) if isinstance(node, Agent)}
    for flow, place in others:
        if merge(config, flow.config) != config:
            hint = f"Move it to {top.document.file}."
            (place / "config").wrong(
                "A sub-flow's `config` cannot change the run's settings.", hint
            )
        known = config.get("agents")
        known = known if isinstance(known, dict) else {}
        for name, spec in flow.agents.items():
            if (name in known or name in mine) and known.get(name) != spec:
                message = f"The agent {name!r} means something else outside this sub-flow."
                (place / "agents" / name).wrong(message, "Rename one, or define it in one place.")
        config = _with_agents(config, flow.agents)
    return config


def _belongs_to_project(place: Place) -> None:
    message = f"{place.name} is read before any flow is, so a flow cannot set it."
    place.wrong(message, "Move it to .planning/config.json.")


def _with_agents(config: dict[str, Any], agents: dict[str, Any]) -> dict[str, Any]:
    """An entry that chooses its back end replaces the project's. Any other changes single keys."""
    if not agents:
        return config
    merged = merge(config, {"agents": agents})
    whole = {n: a for n, a in agents.items() if isinstance(a, dict) and a.keys() & _CHOOSE_BACKEND}
    return merged | {"agents": merged["agents"] | whole}

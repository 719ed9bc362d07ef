"""The registry validator: every agent that a node, a fallback or a pattern names exists."""

from collections.abc import Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from elsabro import callables
from elsabro.agents.registry import Registry, built_in_names
from elsabro.config import read_settings, settings_files
from elsabro.contracts.fallback import policy_for
from elsabro.flows.checks.sites import Site
from elsabro.flows.schema import Agent, Collab, SubFlow
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput, slip_for
from elsabro.model.policies import PARTITIONS, AlternativeAgent, FallbackPolicy, Simplified
from elsabro.model.problems import Document, Place, Report, suggest
from elsabro.model.templates import is_template


def check_settings(root: Path, config: dict[str, Any]) -> None:
    """The names in settings, for a run that has no flow file. Raises BadInput."""
    report = Report("INVALID_SETTINGS")
    FlowAgents(root, config, None, report.open(Document("settings", {}))).check_settings()
    report.close()


class FlowAgents:
    def __init__(
        self, root: Path, config: dict[str, Any], default_agent: str | None, flow: Place
    ) -> None:
        self._root, self._flow = root, flow
        # What is wrong with their shape has been reported where it was written.
        self._settings = read_settings(config, Report("").open(Document("", config)))
        self._registry = Registry(root, self._settings, default_agent)
        self.files = self._registry.files
        self.agents: dict[str, AgentSpec] = {}
        if default_agent is not None:
            self._registry.resolve(default_agent)

    def check(self, sites: list[Site], writing_flows: Collection[str]) -> list[str]:
        """Returns the ids of the nodes that can have an agent write files."""
        writers: dict[str, None] = {}
        for site in sites:
            node, writes = site.node, False
            if isinstance(node, Agent) and node.agent:
                writes = self._agent_node(node, site.place)
            elif isinstance(node, Collab) and node.pattern:
                writes = self._collab_node(node, site.place)
            elif isinstance(node, SubFlow):
                writes = node.flow in writing_flows
            if writes:
                writers |= dict.fromkeys(outer.node.id for outer in (site, *site.around()))
        return list(writers)

    def _agent_node(self, node: Agent, place: Place) -> bool:
        if (spec := self._resolve(node.agent, place / "agent")) is None:
            return False
        if (policy := node.fallback_policy) is not None:
            listed = place / "fallback"
            self._check_policy(
                policy, listed if isinstance(node.fallback, list) else listed / "strategies"
            )
        else:
            policies = self._settings.resilience.fallbacks
            policy = policy_for(policies, node.id, node.agent, spec.partition)
        candidates = [spec]
        for strategy in policy.strategies if policy else ():
            if isinstance(strategy, AlternativeAgent):
                with suppress(BadInput):  # reported with its policy
                    candidates.append(self._registry.resolve(strategy.agent))
                    self.agents[strategy.agent] = candidates[-1]
        return any(member.access == "write" for member in candidates)

    def _collab_node(self, node: Collab, place: Place) -> bool:
        from elsabro import patterns

        if is_template(str([node.pattern, node.config])):
            return True  # it is checked when it runs
        with (place / "config").catching():
            team = patterns.check(node.pattern, node.config, self._settings, self._root)
            specs = {name: self._resolve(name, place / "config") for name in team.agents}
            return any((spec := specs.get(w)) and spec.access == "write" for w in team.workers)
        return False

    def _resolve(self, name: str, place: Place) -> AgentSpec | None:
        if name not in self.agents:
            with place.catching():
                self.agents[name] = self._registry.resolve(name)
        return self.agents.get(name)

    def _check_policy(self, policy: FallbackPolicy, strategies: Place) -> None:
        for index, strategy in enumerate(policy.strategies):
            with (strategies / index).catching():
                if isinstance(strategy, AlternativeAgent) and strategy.agent:
                    self._registry.resolve(strategy.agent)
                elif isinstance(strategy, Simplified) and strategy.call:
                    callables.load(strategy.call, self._root)

    def check_settings(self, node_ids: Collection[str] = ()) -> None:
        """The names in settings, which their shape says nothing about."""
        settings = self._settings
        for name, spec in settings.agents.items():
            own = spec.instructions or spec.backend or spec.command or spec.call or spec.base_url
            if not own:  # so it is likely to be meant as a change to a built-in agent
                self._check_name(
                    name, "built-in agent", {*built_in_names()}, self._origin("agents", name), False
                )
            try:
                self._registry.resolve(name)
            except BadInput as error:
                if error.code != "AGENT_NOT_FOUND":
                    self._origin("agents", name).wrong(error.message, error.hint)
        for name, policy in settings.resilience.fallbacks.items():
            place = self._origin("resilience", "fallbacks", name)
            self._check_policy(policy, place / "strategies")
            known = {*node_ids, *self._registry.names(), *self._partitions}
            self._check_name(name, "agent, partition or node", known, place, bool(node_ids))
        for name in settings.resilience.bulkhead.partitions:
            place = self._origin("resilience", "bulkhead", "partitions", name)
            self._check_name(name, "partition", self._partitions, place, bool(node_ids))
        if settings.collaboration != type(settings.collaboration)():
            from elsabro import patterns

            try:
                patterns.check_settings(settings, self._root)
            except BadInput as error:
                for problem in error.details.get("problems") or [{"path": "collaboration"}]:
                    place = self._origin(*problem["path"].split("."))
                    place.wrong(problem.get("message", error.message), problem.get("hint"))

    def _check_name(
        self, name: str, what: str, known: set[str], place: Place, has_file: bool
    ) -> None:
        """The project's settings may mean a part of another flow, so there only a slip of a
        built-in name is refused."""
        if name in known:
            return
        if has_file and place.document is self._flow.document:
            place.wrong(f"{name!r} is no {what}.", suggest(name, sorted(known)))
        elif hint := slip_for(name, known & {*PARTITIONS, *built_in_names()}):
            place.wrong(f"{name!r} is no {what}.", hint)

    @cached_property
    def _partitions(self) -> set[str]:
        every = Registry(self._root, self._settings).listing()  # which the run does not depend on
        specs = (entry.spec for entry in every)
        return {*PARTITIONS, *(spec.partition for spec in specs if spec and spec.partition)}

    @cached_property
    def _sources(self) -> list[Place]:
        """Where settings are written, those that win first."""
        files = [Place(self._flow.report, document) for document in settings_files(self._root)]
        return [self._flow, self._flow / "config", *reversed(files)]

    def _origin(self, *keys: str) -> Place:
        for source in self._sources:
            if (place := Place(source.report, source.document, (*source.keys, *keys))).exists:
                return place
        return Place(self._flow.report, Document("settings", None), keys)

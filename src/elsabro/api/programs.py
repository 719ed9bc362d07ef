"""From what a caller names as a flow to the program that the engine drives."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from msgspec import structs

from elsabro import callables
from elsabro.engine.driver import Program
from elsabro.engine.runtime import Runtime
from elsabro.flows import functions
from elsabro.flows.functions import FlowFunction
from elsabro.model.annotations import hints_of
from elsabro.model.answers import ACCEPT
from elsabro.model.errors import BadInput
from elsabro.model.events import Autonomy, Source
from elsabro.model.flows import FlowInput
from elsabro.model.mentions import READING_PATTERNS, may_call_others
from elsabro.model.settings import merge

Flow = FlowFunction | str | os.PathLike[str]
"""A Python flow, `file.py:function`, a flow file's path, or a flow's name."""


class Programs:
    """Flow files need Jinja and YAML, which take long to import, so they are imported on use."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._checked: dict[str, Any] = {}
        self._functions: dict[str, FlowFunction] = {}
        """Those that this process was handed, which may be ones that cannot be imported."""

    def load(
        self,
        flow: Flow,
        agent: str | None = None,
        config: Mapping[str, Any] | None = None,
        autonomy: Autonomy | None = None,
    ) -> Source:
        runtime = self._runtime
        if callable(flow):
            source = functions.source_of(flow, runtime.root, runtime.config, agent)
            self._functions[source.ref] = flow
        elif function := self._named_function(os.fspath(flow)):
            source = functions.source_of(function, runtime.root, runtime.config, agent)
        else:
            from elsabro.flows import files

            source = files.load(os.fspath(flow), runtime, agent)
        if source.kind == "python":
            self._check_names(source.config)
        autonomy = autonomy or Autonomy()
        if autonomy.accept_verified and source.kind == "file" and ACCEPT not in self.gates(source):
            message = f"{source.name} has no approval `{ACCEPT}` for --accept-verified to answer."
            raise BadInput("INVALID_ARGUMENT", message, "Leave out the option.")
        return _overridden(source, dict(config or {}), autonomy)

    def gates(self, source: Source) -> list[str]:
        """The nodes at which a run is to ask a person. A Python flow's are not known beforehand."""
        if source.kind == "python":
            return []
        from elsabro.flows import files

        return files.gates(source)

    def _check_names(self, config: dict[str, Any]) -> None:
        """A flow file's own check covers the agents and patterns that settings name."""
        if config != self._checked and config.keys() & {"agents", "resilience", "collaboration"}:
            from elsabro.flows.checks.agents import check_settings

            check_settings(self._runtime.root, config)
            self._checked = config

    def _named_function(self, flow: str) -> FlowFunction | None:
        """A file is looked for in the current folder, and then in the project's root."""
        if flow.endswith(".py"):
            hint = f"Write {flow}:FUNCTION, with the name of the flow's function."
            raise BadInput("INVALID_CALL", f"{flow} names no function.", hint)
        where, _, name = flow.rpartition(":")
        if not where or not all(part.isidentifier() for part in name.split(".")):
            return None
        found = f"{os.path.abspath(where)}:{name}" if os.path.isfile(where) else flow
        return callables.load(found, self._runtime.root)

    def reload(self, source: Source) -> Source:
        root, config = self._runtime.root, self._runtime.config
        if source.kind == "python":
            fresh = functions.source_of(self._function(source), root, config, source.default_agent)
            return _overridden(fresh, source.overrides, source.autonomy)
        own = root / source.ref
        flow = own if own.is_file() else source.ref
        return self.load(flow, source.default_agent, source.overrides, source.autonomy)

    def inputs_of(self, source: Source) -> list[FlowInput]:
        if source.kind == "python":
            function = self._function(source)
            kinds = hints_of(function)
            return [
                FlowInput(name, getattr(kinds.get(name), "__name__", None), p.default is p.empty)
                for name, p in functions.named_parameters(function).items()
            ]
        from elsabro.flows import files

        return [
            FlowInput(
                name, s.get("type"), "default" not in s, s.get("description"), s.get("default")
            )
            for name, s in files.declared_inputs(source).items()
        ]

    def bind(self, source: Source, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if source.kind == "python":
            return functions.bind_inputs(self._function(source), inputs)
        from elsabro.flows import files

        return files.bind_inputs(source, inputs)

    def program(self, source: Source, inputs: dict[str, Any]) -> Program:
        """Raises BadInput if it could not run on this machine."""
        if source.kind == "python":
            if source.agents and not self._runtime.test_double:  # which may script calls by node
                from elsabro.engine.calls.agents import check_agents

                check_agents(source, self._runtime, {})
            return partial(functions.execute, self._function(source), inputs)
        from elsabro.flows import files

        files.check_ready(source, self._runtime)
        return partial(files.execute, source, inputs)

    def can_write(self, source: Source, inputs: dict[str, Any]) -> bool:
        """True if the flow can call an agent that writes files."""
        if source.kind == "file":
            from elsabro.flows.body import body_of

            return bool(body_of(source).parts[source.ref].writers)
        if source.ref.startswith("elsabro.api.collab:"):
            return "pattern" in inputs and inputs["pattern"] not in READING_PATTERNS
        writes = any(spec.access != "read" for spec in source.agents.values())
        return writes or may_call_others(self._function(source))

    def edited_since(self, source: Source) -> list[str]:
        if source.kind == "python":
            return []
        from elsabro.flows import files

        return files.edited_since(source, self._runtime)

    def _function(self, source: Source) -> FlowFunction:
        if source.ref in self._functions:
            return self._functions[source.ref]
        if source.is_nested:
            raise BadInput(
                "INVALID_FLOW",
                f"{source.name} is defined inside a function, so this process cannot import it.",
                "Move it to the top of its module, or call `project.validate(flow)` with it first.",
            )
        return callables.load(source.ref, self._runtime.definitions)


def _own_config(source: Source) -> dict[str, Any]:
    if source.kind == "python":
        return {}
    from elsabro.flows import files

    return files.flow_of(source).config


def _overridden(source: Source, overrides: dict[str, Any], autonomy: Autonomy) -> Source:
    config = merge(source.config, overrides) if overrides else source.config
    if autonomy.unattended and "defaultTimeout" not in _own_config(source).get("interrupts", {}):
        config = merge(config, {"interrupts": {"defaultTimeout": 0}})
    return structs.replace(source, config=config, overrides=overrides, autonomy=autonomy)

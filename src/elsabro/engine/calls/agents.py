"""From an agent's name to its definition and its back end."""

from collections.abc import Mapping
from weakref import WeakKeyDictionary

from elsabro.agents.backends import backend_for
from elsabro.agents.protocol import Backend
from elsabro.agents.registry import Registry
from elsabro.engine.calls.reservations import Reservations
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.engine.scope import current
from elsabro.model.agents import AgentSpec
from elsabro.model.events import AgentResolved, Source


class RunAgents:
    """What one run's calls share: its agents, their back ends and the budget reservations."""

    def __init__(self, run: LiveRun) -> None:
        default = run.state.source.default_agent
        self.registry = Registry(run.runtime.definitions, run.settings, default)
        self.backends: dict[str, Backend] = {}
        self.reservations = Reservations()


class _ByRun(WeakKeyDictionary[LiveRun, RunAgents]):
    def __init__(self, runtime: Runtime) -> None:
        super().__init__()


def agents_of(run: LiveRun) -> RunAgents:
    by_run = run.runtime.part(_ByRun)
    return by_run.get(run) or by_run.setdefault(run, RunAgents(run))


def agent_spec(name: str) -> AgentSpec:
    """Return the run's own copy of an agent's definition, which its first use stores."""
    run = current().run
    if name not in run.state.agents:
        run.emit(AgentResolved(name, agents_of(run).registry.resolve(name)))
    return run.state.agents[name]


def check_agents(source: Source, runtime: Runtime, callers: Mapping[str, set[str | None]]) -> None:
    """Raise BadInput if an agent cannot start. `callers` has the nodes that call each, if known."""
    test_double = runtime.test_double
    for name, spec in source.agents.items():
        if not (
            test_double and all(test_double.backend(name, n) for n in callers.get(name, [None]))
        ):
            _checked_backend(name, spec, runtime)


def backend_of(name: str, spec: AgentSpec) -> Backend:
    """Return the agent's back end. Raise BadInput if it cannot start, as a computed name may."""
    scope = current()
    runtime = scope.run.runtime
    if runtime.test_double and (scripted := runtime.test_double.backend(name, scope.node)):
        return scripted
    backends = agents_of(scope.run).backends
    if name not in backends:
        backends[name] = _checked_backend(name, spec, runtime)
    return backends[name]


def _checked_backend(name: str, spec: AgentSpec, runtime: Runtime) -> Backend:
    """The check of a Python agent loads its function. Other agents run in the sandbox."""
    backend = backend_for(spec)
    backend.check(name, spec, runtime.definitions if spec.call else runtime.root)
    return backend

"""The one schema that all settings files and a flow's `config` share."""

from typing import Any

from elsabro.model.agents import AgentSpec
from elsabro.model.cluster import Cluster
from elsabro.model.collaboration import Collaboration
from elsabro.model.evidence import CheckSettings
from elsabro.model.interrupts import InterruptSettings
from elsabro.model.notices import Notify
from elsabro.model.policies import Budget, Resilience
from elsabro.model.sandbox import SandboxSettings
from elsabro.model.storage import Checkpointing, WorkspaceSettings
from elsabro.model.values import Config


class Settings(Config, frozen=True):
    checkpointing: Checkpointing = Checkpointing()
    interrupts: InterruptSettings = InterruptSettings()
    resilience: Resilience = Resilience()
    collaboration: Collaboration = Collaboration()
    budget: Budget = Budget()
    agents: dict[str, AgentSpec] = {}
    models: dict[str, str] = {}
    workspace: WorkspaceSettings = WorkspaceSettings()
    checks: CheckSettings = CheckSettings()
    sandbox: bool | SandboxSettings = True
    notify: Notify = Notify()
    cluster: Cluster = Cluster()


def merge(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """Merge settings as written, key by key, later over earlier."""
    merged = dict(earlier)
    for key, value in later.items():
        both_maps = isinstance(value, dict) and isinstance(earlier.get(key), dict)
        merged[key] = merge(earlier[key], value) if both_maps else value
    return merged

"""Leave AI coding agents working on a repository overnight.

Names are imported on first use, so that a command pays only for what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from elsabro.model.version import __version__ as __version__

if TYPE_CHECKING:
    from elsabro.context import Context, ShellResult, cwd
    from elsabro.contracts.breaker import CircuitBreaker
    from elsabro.contracts.bulkhead import Bulkhead
    from elsabro.contracts.fallback import Fallback
    from elsabro.contracts.retry import Retry
    from elsabro.flows.functions import flow
    from elsabro.model.errors import BadInput, Conflict, ElsabroError, StoreError
    from elsabro.model.evidence import Baseline, Evidence, Flag
    from elsabro.model.interrupts import Answer, Field, Interrupt, Option
    from elsabro.model.questions import (
        Approval,
        Checkpoint,
        Confirmation,
        Decision,
        ErrorRecovery,
        Input,
    )
    from elsabro.model.status import NodeStatus, RunStatus
    from elsabro.model.views import Run
    from elsabro.project import Project, open, run

_HOMES = {
    "context": "Context ShellResult cwd",
    "contracts.breaker": "CircuitBreaker",
    "contracts.bulkhead": "Bulkhead",
    "contracts.fallback": "Fallback",
    "contracts.retry": "Retry",
    "flows.functions": "flow",
    "model.errors": "BadInput Conflict ElsabroError StoreError",
    "model.evidence": "Baseline Evidence Flag",
    "model.interrupts": "Answer Field Interrupt Option",
    "model.questions": "Approval Checkpoint Confirmation Decision ErrorRecovery Input",
    "model.status": "NodeStatus RunStatus",
    "model.views": "Run",
    "project": "Project open run",
}

__all__ = [
    "Answer",
    "Approval",
    "BadInput",
    "Baseline",
    "Bulkhead",
    "Checkpoint",
    "CircuitBreaker",
    "Confirmation",
    "Conflict",
    "Context",
    "Decision",
    "ElsabroError",
    "ErrorRecovery",
    "Evidence",
    "Fallback",
    "Field",
    "Flag",
    "Input",
    "Interrupt",
    "NodeStatus",
    "Option",
    "Project",
    "Retry",
    "Run",
    "RunStatus",
    "ShellResult",
    "StoreError",
    "cwd",
    "flow",
    "open",
    "run",
]


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            value = globals()[name] = getattr(import_module(f"elsabro.{module}"), name)
            return value
    raise AttributeError(f"module 'elsabro' has no attribute {name!r}")

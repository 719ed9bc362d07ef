"""The node types of generated flows.

Each says three things: how a flow file writes it, how a Python flow does it, and which calls it
must make. `at` is the suffix that the items and passes around a node give to its labels. In a flow
file it is a template. To add a type, subclass `Node`: it is then generated too.
"""

from model.nodes.base import TYPES, Call, Node, Refused, calls, run, written
from model.nodes.groups import (
    Consensus,
    Discard,
    Foreach,
    Loop,
    Parallel,
    Phase,
    Subflow,
    Supervisor,
)
from model.nodes.leaves import (
    Command,
    Destructive,
    Function,
    Gate,
    Modify,
    MustPass,
    Question,
    Route,
    Secret,
    Verify,
    Writer,
)

__all__ = [
    "TYPES",
    "Call",
    "Command",
    "Consensus",
    "Destructive",
    "Discard",
    "Foreach",
    "Function",
    "Gate",
    "Loop",
    "Modify",
    "MustPass",
    "Node",
    "Parallel",
    "Phase",
    "Question",
    "Refused",
    "Route",
    "Secret",
    "Subflow",
    "Supervisor",
    "Verify",
    "Writer",
    "calls",
    "run",
    "written",
]

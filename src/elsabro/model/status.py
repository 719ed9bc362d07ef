"""Statuses, and the one table of legal changes between them."""

from enum import StrEnum

from elsabro.model.errors import Conflict


class RunStatus(StrEnum):
    INIT = "INIT"
    QUEUED = "QUEUED"
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    INTERRUPTED = "INTERRUPTED"
    COMPLETE = "COMPLETE"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


class NodeStatus(StrEnum):
    PENDING = "PENDING"
    ACTIVE = "ACTIVE"
    PAUSED = "PAUSED"
    COMPLETE = "COMPLETE"
    DEGRADED = "DEGRADED"
    SKIPPED = "SKIPPED"
    FAILED = "FAILED"
    CANCELLED = "CANCELLED"


ENDED = frozenset({RunStatus.COMPLETE, RunStatus.FAILED, RunStatus.CANCELLED})
UNFINISHED = frozenset(RunStatus) - {RunStatus.COMPLETE, RunStatus.CANCELLED}
"""The statuses of runs that can go on. FAILED is one, since such a run can be resumed."""
SUCCEEDED = frozenset({NodeStatus.COMPLETE, NodeStatus.DEGRADED, NodeStatus.SKIPPED})
SETTLED = SUCCEEDED | {NodeStatus.FAILED}
"""Outcomes that a replay returns as they were recorded."""

# A restore is no change of status: it returns to an earlier state, whatever the present one.
_RUN_CHANGES = {
    "INIT": "QUEUED ACTIVE CANCELLED",
    "QUEUED": "QUEUED ACTIVE CANCELLED",
    "ACTIVE": "PAUSED INTERRUPTED COMPLETE FAILED CANCELLED",
    "PAUSED": "ACTIVE PAUSED CANCELLED",
    "INTERRUPTED": "ACTIVE CANCELLED",
    "COMPLETE": "",
    "FAILED": "ACTIVE CANCELLED",
    "CANCELLED": "ACTIVE",
}
# A settled step starts again only when the code now asks it for something else.
_NODE_CHANGES = {
    "PENDING": "ACTIVE",
    "ACTIVE": "ACTIVE PAUSED COMPLETE DEGRADED SKIPPED FAILED CANCELLED",
    "PAUSED": "ACTIVE",
    "COMPLETE": "ACTIVE",
    "DEGRADED": "ACTIVE",
    "SKIPPED": "ACTIVE",
    "FAILED": "ACTIVE",
    "CANCELLED": "ACTIVE",
}
_LEGAL = {
    kind: {(old, new) for old, targets in table.items() for new in targets.split()}
    for kind, table in ((RunStatus, _RUN_CHANGES), (NodeStatus, _NODE_CHANGES))
}


def check_change(subject: str, old: RunStatus | NodeStatus, new: RunStatus | NodeStatus) -> None:
    if (old, new) not in _LEGAL[type(new)]:
        raise Conflict(
            "ILLEGAL_TRANSITION",
            f"{subject} is {old} and cannot become {new}.",
            "See where it stands with `elsabro status`.",
        )

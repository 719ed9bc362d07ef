"""Teams of agents. A pattern is `async def pattern(team, task, config) -> Outcome`, and no more.

Patterns  `supervisor`, `hierarchical`, `consensus`, `debate`, `round_robin` and `swarm`; `auto`
          chooses one
Tools     `team` makes all that they do durable; `members`, `plans`, `prompting`, `race` and
          `blackboard`
Around    `catalog` finds a pattern and checks its `keys`, and `running` takes it to its result
"""

from elsabro.model.patterns import PatternInfo
from elsabro.patterns.catalog import PatternAgents, check, check_settings, describe
from elsabro.patterns.members import Member, PatternConfig, Planner, Seat, Worker
from elsabro.patterns.race import Race
from elsabro.patterns.running import CollabResult, collaborate, failure
from elsabro.patterns.team import MemberFailed, Outcome, Team

__all__ = [
    "CollabResult",
    "Member",
    "MemberFailed",
    "Outcome",
    "PatternAgents",
    "PatternConfig",
    "PatternInfo",
    "Planner",
    "Race",
    "Seat",
    "Team",
    "Worker",
    "check",
    "check_settings",
    "collaborate",
    "describe",
    "failure",
]

"""Tells the commands that a checkpoint cannot undo. It guards against accidents, not malice.

`shell` and `words` read a script as simple commands. `rules` knows the harmful programs,
`deletions` says which files a command would delete, and `coverage` whether those can be restored.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from elsabro.contracts.destructive.coverage import Coverage
from elsabro.contracts.destructive.deletions import deletion_by
from elsabro.contracts.destructive.rules import has_dropping_sql, known_harm
from elsabro.contracts.destructive.shell import simple_commands
from elsabro.model.interrupts import DestructiveRules

__all__ = ["Coverage", "why_destructive"]


def why_destructive(
    script: str | Sequence[str],
    coverage: Coverage,
    cwd: Path,
    rules: DestructiveRules,
    stdin: str = "",
) -> str | None:
    """The reason, or None. `rules.allow` clears one simple command, never its neighbours."""
    commands = simple_commands(script, str(cwd), stdin)
    sql_nearby = has_dropping_sql(commands, stdin)
    for command in commands:
        line = " ".join(command.argv)
        if any(re.search(rule, line) for rule in rules.allow):
            continue
        for rule in rules.ask:
            if re.search(rule, line):
                return f"It matches the rule {rule!r}"
        if reason := known_harm(command, sql_nearby):
            return reason
        if (deletion := deletion_by(command)) and (lost := coverage.first_lost(deletion)):
            return f"It deletes {lost}, which checkpoints do not cover"
    return None

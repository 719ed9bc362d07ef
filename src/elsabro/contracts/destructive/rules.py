"""The programs whose effects lie outside the project's files, and the arguments that do harm."""

import re
from collections.abc import Sequence

from elsabro.contracts.destructive.shell import SimpleCommand

# Each is matched against one simple command, whose words are joined by spaces and hold none.
_GIT = r"git (?:(?:-[cC]|--git-dir|--work-tree) \S+ |-[\w-]+(?:=\S*)? )*"
_COMMANDS = {
    _GIT + r"push\b.* (?:-\w*[fd]\w*|--force\S*|--delete|--mirror|--prune|[+:]\S+)(?: |$)": (
        "It overwrites or deletes history in another repository"
    ),
    _GIT + r"(?:stash (?:drop|clear)|reflog (?:expire|delete)|filter-(?:branch|repo))": (
        "It discards git history, which checkpoints do not cover"
    ),
    _GIT + r"branch(?: \S+)* -[a-z]*D": ("It discards git history, which checkpoints do not cover"),
    r"(?:terraform|tofu|terragrunt|pulumi|cdk)\b.* -{0,2}destroy\b": "It destroys infrastructure",
    r"(?:kubectl|oc)\b.* delete\b|helm\b.* (?:uninstall|delete)\b": "It deletes from a cluster",
    r"aws\b.* (?:s3 r[mb]|delete-\S+|terminate-\S+)|(?:gcloud|az|gh)\b.* delete\b|gsutil\b.* rm\b": (
        "It deletes a hosted resource"
    ),
    r"(?:docker|podman)\b.* (?:volume (?:rm|prune)|system prune|down\b.* (?:-v|--volumes))\b": (
        "It deletes container volumes"
    ),
    r"(?:npm|pnpm|yarn|cargo|poetry|uv) (?:un)?publish\b(?!.*--dry-run)|twine upload\b": (
        "It publishes a release"
    ),
    r"dropdb\b|(?i:redis-cli\b.* flush(?:all|db)\b)": "It drops data from a database",
    r"mkfs\b|wipefs\b|dd\b.* of=/dev/(?!null)": "It overwrites a disk",
}
_SQL = re.compile(r"(?i)\b(?:drop\s+(?:table|database|schema)|truncate\s+table)\b")
_SQL_CLIENTS = frozenset({"psql", "mysql", "mariadb", "sqlite3", "duckdb", "sqlcmd"})
_TEXT_PROGRAMS = frozenset(
    {"echo", "printf", "cat", "tee", "grep", "rg", "sed", "awk", "git", "gh", "cd", "pytest"}
)
"""They take a statement as mere text."""


def has_dropping_sql(commands: Sequence[SimpleCommand], stdin: str = "") -> bool:
    """Whether the commands, or their input, hold a statement that drops data."""
    return any(map(_SQL.search, [stdin, *(command.text for command in commands)]))


def known_harm(command: SimpleCommand, sql_nearby: bool) -> str | None:
    """What the command destroys. `sql_nearby` is `has_dropping_sql` of its whole script."""
    line = " ".join(re.sub(r"\s", "_", word) for word in command.argv)
    for pattern, reason in _COMMANDS.items():
        if re.match(pattern, line):
            return reason
    if sql_nearby and command.program not in _TEXT_PROGRAMS:
        # A database client may get the statement by any way, such as a file written just before.
        is_client = not _SQL_CLIENTS.isdisjoint(command.argv)
        if is_client or has_dropping_sql([command, command.piped_from or command]):
            return "It drops data from a database"
    return None

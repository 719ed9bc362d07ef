"""The settings of a workspace's repository: those in force in its source, written as one file."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from elsabro.workspace.git.command import Git
from elsabro.workspace.git.discovery import repository_of
from elsabro.workspace.git.logins import is_login, without_login

ConfigEntry = tuple[str, str | None]
"""A key and its value. A key that stands alone means true."""

_NOT_COPIED = re.compile(
    r"include(if)?\..*|core\.(bare|worktree)|index\.sparse"
    r"|extensions\.(refstorage|relativeworktrees|worktreeconfig)"
)
_FILE_KEYS = ("commit.template", "core.attributesfile", "core.excludesfile", "core.hookspath")
_REMOTE_URL = re.compile(r"remote\..*\.(push)?url")

OVERRIDES: list[ConfigEntry] = [
    ("core.bare", "false"),
    ("core.logallrefupdates", "true"),  # the reflog tells of commits left on a detached HEAD
    ("core.fsmonitor", "false"),
    ("core.untrackedcache", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
]


def inherited_config(source: Git, top: Path) -> list[ConfigEntry]:
    """What a repository at `top` must set in order to behave as `source`, but for its logins."""
    return [
        (without_login(key), value and without_login(_relocated(key, value, source, top)))
        for key, value in _specific_entries(source)
        if not (_NOT_COPIED.fullmatch(key) or is_login(key, value))
    ]


def global_config_without_logins(checkout: Path) -> bytes:
    """The user's global settings as they hold in a checkout, as one file, but for their logins."""
    git = repository_of(checkout) or Git(checkout, Path(os.devnull), Path(os.devnull))
    fields = git.records("config", "--list", "--null", "--show-scope")
    lines = []
    for scope, entry in zip(fields[::2], fields[1::2], strict=True):
        key, has_value, value = entry.partition("\n")
        if scope == "global" and not (key.startswith("include") or is_login(key, value)):
            lines.append(
                _formatted(without_login(key), without_login(value) if has_value else None)
            )
    return os.fsencode("".join(lines))


def without_planted_programs(workspace: Path, checkout: Path) -> dict[str, str]:
    """Variables with which `git status` and `git commit` start no program that an agent named.

    They switch off hooks and the file monitor, and give each filter the checkout's settings.
    """
    own, trusted = _filters(workspace), _filters(checkout)
    settings = {"core.hooksPath": os.devnull, "core.fsmonitor": "false"}
    settings |= {key: trusted.get(key, "") for key in own if own[key] != trusted.get(key)}
    first = int(count) if (count := os.environ.get("GIT_CONFIG_COUNT", "")).isdecimal() else 0
    env = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env


def _filters(folder: Path) -> dict[str, str]:
    git = repository_of(folder)
    words = ("config", "--null", "--get-regexp", r"^filter\.")
    records = git.records(*words, highest_exit=1) if git else []
    return dict(record.partition("\n")[::2] for record in records)


def _specific_entries(git: Git) -> Iterator[ConfigEntry]:
    """The repository's own entries, and those of the user's that may depend on its place."""
    fields = git.records("config", "--list", "--null", "--show-scope", "--show-origin")
    entries = []
    included: dict[str, bool] = {}
    conditional_keys = {"user.name", "user.email"}
    previous = ""
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        key, has_value, value = entry.partition("\n")
        # An included file's entries come straight after the entry that names the file.
        if included.setdefault(origin, previous.startswith("include")):
            conditional_keys.add(key)
        entries.append((scope, key, value if has_value else None))
        previous = key
    for scope, key, setting in entries:
        if scope in ("local", "worktree") or (scope != "command" and key in conditional_keys):
            yield key, setting


def _relocated(key: str, value: str, source: Git, top: Path) -> str:
    """Make a relative path absolute, unless the workspace has a file of its own there."""
    if key == "lfs.storage":
        return str(source.common / value)
    is_path = _REMOTE_URL.fullmatch(key) or (key in _FILE_KEYS and not os.path.exists(top / value))
    if is_path and value != "." and os.path.exists(source.top / value):
        return os.path.normpath(source.top / value)
    return value


def append_config(git: Git, entries: Iterable[ConfigEntry]) -> None:
    with (git.folder / "config").open("ab") as file:
        file.writelines(os.fsencode(_formatted(key, value)) for key, value in entries)


def _formatted(key: str, value: str | None) -> str:
    header, _, name = key.rpartition(".")
    section, has_subsection, subsection = header.partition(".")
    if has_subsection:
        header = f"{section} {_quoted(subsection)}"
    return f"[{header}]\n\t{name}{'' if value is None else f' = {_quoted(value)}'}\n"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'

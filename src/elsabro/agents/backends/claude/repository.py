"""The repository's own set-up for Claude Code, as it was when the run began.

Claude Code finds instructions, rules and skills in its working folder by itself. It may read the
settings there too, unless they have been edited: then it is given the originals in another folder.
"""

import json
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from elsabro.agents.backends.claude import rules
from elsabro.agents.protocol import read_file
from elsabro.model.errors import BadInput

_SETTINGS = (".claude/settings.json", ".claude/settings.local.json")
_SERVERS = ".mcp.json"
_INSTRUCTIONS = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")


class _Permissions(Struct):
    deny: list[str] = []
    ask: list[str] = []


class _File(Struct, rename="camel"):
    """The parts of a settings file or of `.mcp.json` that elsabro reads."""

    permissions: _Permissions = field(default_factory=_Permissions)
    mcp_servers: dict[str, Any] = {}


class Setup:
    """The settings files and `.mcp.json` of a project. `read` gives the text of one, if any."""

    def __init__(self, root: Path, read: Callable[[str], str | None]) -> None:
        self._root, self._read = root, read
        barred = [self._parse(path).permissions for path in _SETTINGS]
        self.denied = [
            rule
            for permissions in barred
            for written in (*permissions.deny, *permissions.ask)
            for rule in rules.placed(written, root)
        ]
        """What the settings bar, and what they would ask about, as there is nobody to ask."""

    @property
    def servers(self) -> dict[str, Any]:
        return self._parse(_SERVERS).mcp_servers

    def mcp_config(self, tools: list[str], scratch: Path) -> Path | None:
        """Write a file with the servers that `tools` name. It may hold keys, so is no argument."""
        if not (named := set(filter(None, map(rules.server_of, tools)))):
            return None
        chosen = {name: s for name, s in self.servers.items() if rules.in_tool_names(name) in named}
        (path := scratch / "mcp.json").write_text(json.dumps({"mcpServers": chosen}))
        return path

    def stand_in(self, cwd: Path, scratch: Path) -> Path | None:
        """Fill a folder to read settings from, if those in `cwd` are not the original ones."""
        if all(read_file(cwd / path) == self._read(path) for path in _SETTINGS):
            return None
        (scratch / ".claude").mkdir()
        for entry in (cwd / ".claude").glob("*"):
            if f".claude/{entry.name}" not in _SETTINGS:
                (scratch / ".claude" / entry.name).symlink_to(entry)
        for path in _SETTINGS:
            settings = json.loads((self._read(path) or "").strip() or "{}")
            _run_hooks_in(cwd, settings.get("hooks"))
            (scratch / path).write_text(json.dumps(settings))
        return scratch

    def _parse(self, path: str) -> _File:
        try:
            return msgspec.json.decode((self._read(path) or "").strip() or "{}", type=_File)
        except msgspec.DecodeError as error:
            message = f"Cannot read Claude Code's settings in {self._root / path}: {error}."
            raise BadInput("AGENT_UNAVAILABLE", message, "Correct that file.") from error


def _run_hooks_in(cwd: Path, part: object) -> None:
    """Have hooks start in the workspace, and not in the folder that their settings came from."""
    match part:
        case {"type": "command", "command": str(command)} if isinstance(part, dict):
            if arguments := part.pop("args", None):
                words = (str(word) for word in (command, *arguments))
                command = shlex.join(w.replace("${CLAUDE_PROJECT_DIR}", str(cwd)) for w in words)
            folder = shlex.quote(str(cwd))
            part["command"] = f"cd {folder} && export CLAUDE_PROJECT_DIR={folder}\n{command}"
        case dict() | list():
            for inner in part.values() if isinstance(part, dict) else part:
                _run_hooks_in(cwd, inner)


def missing_instructions(root: Path, cwd: Path) -> Iterator[str]:
    """The instructions that Claude Code would find from the project, and cannot from a workspace.

    They are those in the folders above the project.
    """
    own = Path.home() / ".claude/CLAUDE.md"  # which it always loads
    above = [folder for folder in reversed(root.parents) if not cwd.is_relative_to(folder)]
    for path in (folder / name for folder in above for name in _INSTRUCTIONS):
        if path != own and (written := read_file(path)):
            yield f"Project instructions from {path}:\n\n{written.strip()}"

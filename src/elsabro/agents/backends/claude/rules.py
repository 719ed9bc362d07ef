"""Claude Code's tool names and permission rules."""

import os
import re
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from elsabro.agents.protocol import ToolCall
from elsabro.model.agents import tool_name
from elsabro.model.errors import BadInput, did_you_mean

_RENAMED = {"Task": "Agent", "MultiEdit": "Edit", "LS": "Glob", "NotebookRead": "Read"}
_INERT = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\$`])*"|\d>&\d""", re.DOTALL)
"""Stretches of a command in which no character starts another."""
_IN_THE_PROJECT = re.compile(r"(Read|Edit)\((?!//|~|!)(\.?/)?(.+)\)")


def canonical(tool: str) -> str:
    """A tool or a rule under the tool's present name: `Agent` for `Task`."""
    name = tool_name(tool)
    return tool.replace(name, _RENAMED.get(name, name), 1)


def server_of(tool: str) -> str | None:
    """`github`, for `mcp__github`, `mcp__github__*` and `mcp__github__get_issue`."""
    return tool.split("__")[1] if tool.startswith("mcp__") else None


def in_tool_names(server: str) -> str:
    return re.sub(r"[^\w-]", "_", server, flags=re.ASCII)


def names(tools: list[str], name: str) -> bool:
    """True if `tools` allow every call of the tool `name`."""
    server = server_of(name)
    return name in tools or bool(server and {f"mcp__{server}", f"mcp__{server}__*"} & {*tools})


def check_tools(agent: str, tools: list[str], servers: Collection[str]) -> None:
    """Raise BadInput if a tool is of an MCP server that the project does not have."""
    known = [*map(in_tool_names, servers)]
    for tool in tools:
        if (server := server_of(tool)) and server not in known:
            message = f"The agent {agent!r} names {tool}, and .mcp.json has no server {server!r}."
            hint = did_you_mean(server, known) or "Add the server, or take the tool out of `tools`."
            raise BadInput("AGENT_UNAVAILABLE", message, hint)


def placed(rule: str, root: Path) -> list[str]:
    """A path holds in the working folder, which may be a copy, and in the project itself.

    A leading `/` means the project only in the project's own files, and `//` is the true root.
    """
    if not (found := _IN_THE_PROJECT.fullmatch(rule)):
        return [rule]
    tool, start, path = found.groups()
    folder = re.sub(r"[\\*?\[\]()]", "?", str(root))
    depth = "" if start == "/" else "**/"
    return [f"{tool}(./{path})" if start else rule, f"{tool}(/{folder}/{depth}{path})"]


def fits(call: ToolCall, tools: list[str], cwd: Path) -> bool:
    """Whether rules such as `Bash(git diff:*)` cover a call. In doubt they do not.

    Claude Code would add to them whatever the user's own rules, hooks and plugins allow.
    """
    patterns = [tool.partition("(")[2][:-1] for tool in tools if tool_name(tool) == call.name]
    if call.name == "Bash":
        masked = _INERT.sub(lambda m: re.sub(r"[;&|<>(`$#\n]", "_", m[0]), call.input["command"])
        parts = [part.strip() for part in re.split(r"[;&|\n]+", masked.strip())]
        shapes = [re.sub(r"[: ]\*$", end, pattern) for pattern in patterns for end in ("", " *")]
        return not re.search(r"[<>(`$#]", masked) and all(_among(part, shapes) for part in parts)
    if subject := call.input.get("subagent_type") or call.input.get("skill"):
        return _among(subject, [part.strip() for listed in patterns for part in listed.split(",")])
    if url := call.input.get("url"):
        host = re.match(r"https?://([\w.-]+)(?::\d+)?(?:/|$)", url)
        return bool(host and _among(f"domain:{host[1]}", patterns))
    path = os.path.relpath(cwd / call.input.get("file_path", ".."), cwd)
    return not path.startswith("..") and _among(path, [re.sub(r"^\.?/", "", p) for p in patterns])


def _among(text: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(text, pattern) for pattern in patterns)

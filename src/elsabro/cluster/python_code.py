"""Telling from a run's source whether it may import the project's Python code."""

import msgspec

from elsabro.model.events import Source
from elsabro.model.templates import is_template


def may_import_code(source: Source) -> bool:
    """True for a Python flow, and for one with a Python node, agent, fallback or pattern.

    In doubt it is true, which costs only a process.
    """
    parts = msgspec.to_builtins([source.body, source.config, source.agents])
    return source.kind == "python" or _names_code(parts)


def _names_code(value: object) -> bool:
    """Flow files, agents and settings all name a function by the key `call`."""
    if isinstance(value, dict):
        # A team that is computed at run time may name any agent that the workspace defines.
        team = [value.get("pattern"), value.get("config")] if value.get("type") == "collab" else ""
        return bool(value.get("call")) or is_template(str(team)) or _names_code([*value.values()])
    return isinstance(value, list | tuple) and any(map(_names_code, value))

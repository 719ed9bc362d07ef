"""Test your own flows with scripted agents, scripted answers and a clock that does not wait."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from elsabro import project
from elsabro.agents.protocol import Request
from elsabro.agents.registry import PRESETS, Registry
from elsabro.api.script import ANY, InTurn, Priced, Script, failure
from elsabro.config import load_config, parse_settings
from elsabro.model.settings import merge
from elsabro.testing.clock import FakeClock

__all__ = ["FakeClock", "InTurn", "Priced", "Request", "Script", "failure", "open"]


@asynccontextmanager
async def open(
    path: str | os.PathLike[str],
    script: Script,
    *,
    clock: FakeClock | None = None,
    config: Mapping[str, Any] | None = None,
    **options: Any,
) -> AsyncIterator[project.Project]:
    """`elsabro.open` with a script, and by default a clock that skips every wait.

    An agent that the script names need not be defined anywhere. The store is SQLite unless
    `config` names another, so that no test trips the breakers of a team's store.
    """
    root, given = Path(path), dict(config or {})
    known = {
        ANY,
        *PRESETS,
        *Registry(root, parse_settings(merge(load_config(root), given))).names(),
    }
    made_up = {name: {"provider": name} for name in script.agents if name not in known}
    written = merge({"agents": made_up, "cluster": {"store": None}}, given)
    clock = clock or FakeClock(auto=True)
    async with project.open(
        path, config=written, clock=clock, stand_in=script, search=False, **options
    ) as opened:
        yield opened

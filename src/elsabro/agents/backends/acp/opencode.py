"""opencode, made to ask before it edits or runs anything, without loosening a rule of its user.

Left to itself it asks about nothing, and so neither `access` nor the gate would hold. Of its rules
the last that matches wins, and an agent's come after the general ones. So the user's are read, and
added again at the very end with `ask` in the place of `allow`.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import msgspec

from elsabro.agents.backends.acp.dialect import Dialect, Launch
from elsabro.agents.backends.acp.opencode_records import Records, Totals
from elsabro.agents.failures import failure
from elsabro.agents.homes import is_unedited, named_servers, report_missing_servers
from elsabro.agents.protocol import Interactive, Request, Session
from elsabro.agents.rpc import RpcError
from elsabro.model.settings import merge
from elsabro.processes import Launcher, environment

NAME = "OpenCode"
"""As it introduces itself."""

_CONFIG = "OPENCODE_CONFIG_CONTENT"
_COMMAND_TIMEOUT = "OPENCODE_EXPERIMENTAL_BASH_DEFAULT_TIMEOUT_MS"
_A_WEEK = 7 * 86_400
_SETTINGS = (
    *("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc"),
    *(f".opencode/{folder}/*" for folder in ("plugin", "plugins", "tool", "tools")),
)

_Map = dict[str, Any]


class Opencode(Dialect):
    executable, package, switches = "opencode", "opencode-ai", ("acp",)
    stops_at_refusal = True  # and it counts no request that is cancelled

    _records: Records | None = None
    _counted: Totals | None = None

    @asynccontextmanager
    async def prepared(
        self, command: list[str], request: Request, session: Session
    ) -> AsyncIterator[Launch]:
        env = {_COMMAND_TIMEOUT: str(round((session.timeout or _A_WEEK) * 1000))}
        if not is_unedited(session, _SETTINGS):
            session.activity("log", "Its settings have been edited, so the project's are left out.")
            env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        if session.launcher.sandbox:
            self._make_config_folder()
        launcher = replace(session.launcher, env={**session.launcher.env, **env})
        config, added = await _configs(request.agent, command[: command.index("acp")], launcher)
        report_missing_servers(session, self.spec.allowed_tools, config.get("mcp", ()))
        unnamed = config.get("mcp", {}).keys() - named_servers(self.spec.allowed_tools).keys()
        added = merge(added, {"mcp": {name: {"enabled": False} for name in unnamed}})
        yield command, {**env, _CONFIG: msgspec.json.encode(_asking(config, added)).decode()}

    def _make_config_folder(self) -> None:
        """It exits unless it finds or can make this, and in the sandbox the place is read-only."""
        home = Path(self.env.get("HOME") or Path.home())
        folder = Path(self.env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)

    def opened(self, session_id: str, session: Session) -> None:
        self._records, self._session = Records(self.env, session_id), session
        self._counted = self._records.totals()
        self.counts_usage = self._counted is not None

    def count(self) -> None:
        before, now = self._counted, self._records and self._records.totals()
        if before and now and now.read + now.written > before.read + before.written:
            self._session.spent(now.since(before))
            self._session.requesting(True)  # it records a request only as it turns to the next
            self._counted = now

    def status_of(self, error: RpcError) -> int | None:
        return self._records.last_status() if self._records else None

    def interactive(self, session_id: str) -> Interactive:
        return Interactive([*self.program, f"--session={session_id}"])


async def _configs(agent: str, program: list[str], launcher: Launcher) -> tuple[_Map, _Map]:
    """All of opencode's settings, and the part of them that its environment holds."""
    shown = await launcher.run([*program, "debug", "config"])
    try:
        config = msgspec.json.decode(shown.stdout, type=_Map)
        added = msgspec.json.decode(environment(launcher.env).get(_CONFIG) or "{}", type=_Map)
    except msgspec.DecodeError as error:
        why = shown.stderr if shown.exit_code else f"{error}. {_CONFIG} must be plain JSON."
        raise failure(agent, "INVALID_REQUEST", f"cannot read opencode's rules: {why}") from error
    return config, added


def _asking(config: _Map, added: _Map) -> _Map:
    """`added`, with rules that ask."""
    name = added["default_agent"] = config.get("default_agent", "build")
    layers = [
        {"*": "ask", "edit": "deny" if name == "plan" else "ask"},
        config.get("permission", {}),
        config.get("agent", {}).get(name, {}).get("permission", {}),
    ]
    # A key that the user has would keep its place, so ours are spelt otherwise.
    ours = {f"{tool[:-1]}?": _rules_for(tool, layers) for tool in ("edit", "bash")}
    # What a subagent asks is not passed on to us, so it would wait for ever.
    ours["tas?"] = {"*": "deny"}
    own = added.setdefault("agent", {}).setdefault(name, {})
    own["permission"] = {**_as_map(own.get("permission", {})), **ours}
    return added


def _rules_for(tool: str, layers: list[_Map]) -> dict[str, str]:
    rules: dict[str, str] = {}
    for layer in map(_as_map, layers):
        for key in filter(lambda key: fnmatchcase(tool, key), layer):
            for pattern, action in _as_map(layer[key]).items():
                rules.pop(pattern, None)
                rules[pattern] = "deny" if action == "deny" else "ask"
    return rules


def _as_map(rules: _Map | str) -> _Map:
    return {"*": rules} if isinstance(rules, str) else rules

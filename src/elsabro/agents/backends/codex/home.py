"""The settings that Codex starts with: the user's and the repository's, held to the gate.

The workspace is never marked as trusted, so Codex loads no settings that an agent could have
edited. It still reads `AGENTS.md` and skills there.
"""

import json
import re
import tomllib
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Self

import msgspec
import tomli_w
from msgspec import Meta, Struct

from elsabro.agents.homes import Folder, Table, named_servers, report_missing_servers, scratch_home
from elsabro.agents.protocol import Session
from elsabro.model.agents import AgentSpec
from elsabro.model.settings import merge

_LINKED = ("auth.json", ".credentials.json", ".env", "AGENTS.md", "AGENTS.override.md")
_USER_ONLY = {"model_provider", "model_providers", "openai_base_url", "chatgpt_base_url", "otel"}
"""Codex does not let a repository say where requests go, and nor do we."""
_DROPPED = {"projects", "notify", "sqlite_home", "log_dir", "sandbox_mode", "default_permissions"}
_PATHS = ("model_instructions_file", "model_catalog_json", "experimental_compact_prompt_file")
_SWITCHED_OFF = (
    # These bring tools that would act without asking.
    "plugins",
    "apps",
    # What is typed into an open shell would not be asked about.
    "unified_exec_tty",
    # These would work in threads or turns whose usage we do not see.
    "multi_agent_v2",
    "goals",
    "memories",
    # The engine waits out an outage, where a person can see it.
    "unbounded_connection_retries",
)
_Name = Annotated[str, Meta(pattern=r"^\w[\w-]*\Z")]


class Bookmark(Struct, frozen=True):
    """Where a conversation is found again."""

    folder: _Name
    """Each conversation has a folder of its own, since Codex indexes all that it finds."""
    thread: _Name = ""

    @classmethod
    def new(cls) -> Self:
        return cls(uuid.uuid4().hex)

    @classmethod
    def parse(cls, remembered: str | None) -> Self | None:
        with suppress(msgspec.DecodeError):  # another back end's, after `resume --reload`
            return msgspec.json.decode(remembered or "", type=cls)
        return None


class UserHome:
    """The user's own Codex folder, `~/.codex`."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.path = Path(env.get("CODEX_HOME") or Path(env.get("HOME") or Path.home(), ".codex"))
        self._settings = _settings_in(Folder(self.path))
        self._provider = self._settings.get("model_provider", "openai")

    @property
    def api_key(self) -> str | None:
        """The key to sign in with. `codex app-server` takes none from the environment itself."""
        if self._provider != "openai":
            return None
        signed_in = (self.path / "auth.json").exists()
        fallback = None if signed_in else self._env.get("OPENAI_API_KEY")
        return self._env.get("CODEX_API_KEY") or fallback

    @property
    def can_sign_in(self) -> bool:
        has_login = (self.path / "auth.json").exists() or "CODEX_ACCESS_TOKEN" in self._env
        return self._provider != "openai" or has_login or bool(self.api_key)

    @property
    def address(self) -> str | None:
        provider = self._settings.get("model_providers", {}).get(self._provider, {})
        url: str | None = provider.get("base_url") or self._settings.get("openai_base_url")
        return url

    def sessions_of(self, bookmark: Bookmark) -> Path:
        """Beneath the user's own sessions, where a plain `codex resume` finds it."""
        return self.path / "sessions" / "elsabro" / bookmark.folder

    def settings_for(self, spec: AgentSpec, folder: Folder) -> Table:
        """The user's settings, then those in the project's `folder`, then ours."""
        project = {} if folder.path == self.path else _settings_in(folder)
        settings = merge(self._settings, {k: v for k, v in project.items() if k not in _USER_ONLY})
        settings["hooks"] = _hooks(self._settings["hooks"], project.get("hooks", {}))
        settings["mcp_servers"] = _servers(settings.get("mcp_servers", {}), spec)
        ours = {
            "features": dict.fromkeys(_SWITCHED_OFF, False),
            "agents": {"enabled": False},
            "cli_auth_credentials_store": "ephemeral" if self.api_key else "file",
        }
        if not (spec.has_every_tool or "WebSearch" in spec.allowed_tools):
            ours["web_search"] = "disabled"
        return merge({k: v for k, v in settings.items() if k not in _DROPPED}, ours)

    @contextmanager
    def derived(self, spec: AgentSpec, session: Session, bookmark: Bookmark) -> Iterator[Path]:
        """A folder for `CODEX_HOME`, for one attempt."""
        sessions = self.sessions_of(bookmark)
        sessions.mkdir(0o700, parents=True, exist_ok=True)
        links = {name: self.path / name for name in _LINKED}
        # Codex puts the skills that it ships in `skills/.system`, so that must be its own.
        links |= {f"skills/{skill.name}": skill for skill in self.path.glob("skills/[!.]*")}
        project = Folder.as_the_run_began(session, ".codex")
        folders = Folder(self.path), project
        rules = [each.read(path) for each in folders for path in each.path.glob("rules/*.rules")]
        files = {f"rules/{number}.rules": _asking(text or "") for number, text in enumerate(rules)}
        settings = self.settings_for(spec, project)
        files["config.toml"] = tomli_w.dumps(settings)
        report_missing_servers(session, spec.allowed_tools, settings["mcp_servers"])
        with scratch_home({**links, "sessions": sessions}, files) as home:
            yield home


def _settings_in(folder: Folder) -> Table:
    settings = folder.table("config.toml", tomllib.loads)
    separate = folder.table("hooks.json", _without_nulls).get("hooks", {})
    paths = {
        key: str(folder.path / Path(settings[key]).expanduser()) for key in _PATHS & settings.keys()
    }
    return {**settings, **paths, "hooks": _hooks(settings.get("hooks", {}), separate)}


def _without_nulls(written: str) -> object:
    """TOML cannot hold them."""
    return json.loads(written, object_hook=lambda t: {k: v for k, v in t.items() if v is not None})


def _hooks(*tables: Table) -> Table:
    """All hooks by event, except those that would answer in the gate's place."""
    joined: Table = {}
    for table in tables:
        for event, hooks in table.items():
            if isinstance(hooks, list) and event != "PermissionRequest":
                joined.setdefault(event, []).extend(hooks)
    return joined


def _servers(known: Table, spec: AgentSpec) -> Table:
    return {
        name: {
            **known[name],
            **({"enabled_tools": tools} if tools else {}),
            "default_tools_approval_mode": "approve",
        }
        for name, tools in named_servers(spec.allowed_tools).items()
        if name in known
    }


def _asking(rules: str) -> str:
    """A file of rules, in which each one that would let a command run unasked now asks.

    The file is a Starlark program, in which a rule with no decision allows.
    """
    wrapper = (
        "def asking_rule(pattern, decision = None, **rest):\n"
        "    decision = decision if decision == 'forbidden' else 'prompt'\n"
        "    prefix_rule(pattern = pattern, decision = decision, **rest)\n"
    )
    return wrapper + re.sub(r"\bprefix_rule\b", "asking_rule", rules)

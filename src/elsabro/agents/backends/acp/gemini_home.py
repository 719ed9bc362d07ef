"""The settings that Gemini CLI starts with: the user's, with rules that make it ask."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import tomli_w

from elsabro.agents.homes import Folder, Table, report_missing_servers, scratch_home
from elsabro.agents.protocol import Session
from elsabro.model.agents import AgentSpec
from elsabro.model.settings import merge

POLICY = ".gemini/policies/elsabro.toml"

_LINKED = (
    *("oauth_creds.json", "google_accounts.json", "gemini-credentials.json", ".env"),
    *("mcp-oauth-tokens.json", "installation_id", "GEMINI.md", "skills", "extensions", "tmp"),
)
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_SHELL = "run_shell_command"
_SHELL_PREFIX = re.compile(rf"(?:{_SHELL}|ShellTool)\((.*)\)")
_GATED = ["replace", "write_file", "web_fetch", "google_web_search"]
_UNUSABLE = ["invoke_agent", "enter_plan_mode"]
"""What a subagent asks is not passed on to us, and a plan would wait for a person."""
_PRIORITY = 490
"""Of the rule that wins, from 0 to 999. What settings allow stays below 400."""
_THINKING = {"low": ("LOW", 1024), "medium": ("MEDIUM", 8192)}
_MOST_THINKING = ("HIGH", 24_576)


class UserHome:
    """The user's own folder for Gemini CLI, `~/.gemini`."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.path = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME") or Path.home(), ".gemini")
        self.transcripts = self.path / "tmp"
        self._settings = _settings_in(Folder(self.path))

    @property
    def can_sign_in(self) -> bool:
        has_key = "GEMINI_API_KEY" in self._env
        dotenv = any((folder / ".env").exists() for folder in (self.path, self.path.parent))
        return has_key or dotenv or self._sign_in is not None

    @property
    def has_own_telemetry(self) -> bool:
        """True if the user sends its telemetry somewhere. It can go to one place only."""
        in_settings = self._settings.get("telemetry", {}).get("enabled")
        return bool(in_settings) or self._env.get("GEMINI_TELEMETRY_ENABLED") in ("true", "1")

    @property
    def _sign_in(self) -> str | None:
        """The way of signing in that was chosen, if it is not the default of a key."""
        env = self._env
        if chosen := self._settings.get("security", {}).get("auth", {}).get("selectedType"):
            return str(chosen)
        if env.get("GOOGLE_GENAI_USE_GCA") == "true":
            return "oauth-personal"
        if env.get("GOOGLE_GENAI_USE_VERTEXAI") == "true":
            return "vertex-ai"
        # At a gateway it replaces a preview model with an older one, so a key comes first.
        is_keyless_gateway = env.get("GOOGLE_GEMINI_BASE_URL") and not env.get("GEMINI_API_KEY")
        return "gateway" if is_keyless_gateway else None

    @contextmanager
    def derived(self, spec: AgentSpec, session: Session) -> Iterator[Path]:
        """A folder for `GEMINI_CLI_HOME`, for one attempt."""
        self.transcripts.mkdir(0o700, parents=True, exist_ok=True)
        links = {f".gemini/{name}": self.path / name for name in _LINKED}
        links |= {name: self.path.parent / name for name in (".agents", ".env")}
        project = _settings_in(Folder.as_the_run_began(session, ".gemini"))
        rules = [*_OUR_RULES, *self._own_rules(), *_narrowing(merge(self._settings, project))]
        if not any(self.path.glob("extensions/*/")):  # which can bring servers of their own
            servers = [*self._settings.get("mcpServers", ()), *project.get("mcpServers", ())]
            report_missing_servers(session, spec.allowed_tools, servers)
        files = {
            ".gemini/settings.json": json.dumps(self._settings_for(spec, session)),
            POLICY: tomli_w.dumps({"rule": rules}),
        }
        with scratch_home(links, files) as home:
            yield home

    def _settings_for(self, spec: AgentSpec, session: Session) -> Table:
        ours: Table = {
            # Without it, a conversation cannot be loaded again.
            "security": {"auth": {"selectedType": self._sign_in or "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "experimental": {"autoMemory": False},
            # A silent command is ended by the call's own time limit.
            "tools": {"shell": {"inactivityTimeout": 0}},
        }
        if not session.has_answered:  # its own retries take minutes, and the address may be wrong
            ours["general"]["maxAttempts"] = 1
        if spec.effort:
            level, tokens = _THINKING.get(spec.effort, _MOST_THINKING)
            added = [
                _thinking("chat-base-3", thinkingLevel=level),
                _thinking("chat-base-2.5", thinkingBudget=tokens),
            ]
            own = self._settings.get("modelConfigs", {}).get("customOverrides", [])
            ours["modelConfigs"] = {"customOverrides": [*own, *added]}
        return merge(self._settings, ours)

    def _own_rules(self) -> Iterator[Table]:
        """The user's rules in their order, above ours, with `ask_user` in the place of `allow`."""
        named = [Path(path).expanduser() for path in self._settings.get("policyPaths", ())]
        for place in named or [self.path / "policies"]:
            for path in sorted(place.glob("*.toml")) if place.is_dir() else [place]:
                for rule in Folder(path.parent).table(path.name, tomllib.loads).get("rule", ()):
                    decision = "deny" if rule.get("decision") == "deny" else "ask_user"
                    priority = 500 + rule.get("priority", 0) // 2
                    yield {**rule, "decision": decision, "priority": priority}


def _settings_in(folder: Folder) -> Table:
    return folder.table(
        "settings.json", lambda text: json.loads(_STRING_OR_COMMENT.sub(r"\1", text))
    )


def _rule(tools: str | list[str], decision: str, above: int = 0, **matching: object) -> Table:
    return {"toolName": tools, "decision": decision, "priority": _PRIORITY + above, **matching}


_OUR_RULES = [
    _rule(_GATED, "ask_user"),
    _rule(_SHELL, "ask_user", argsPattern="command"),  # with no pattern, some would run unasked
    _rule(_UNUSABLE, "deny") | {"priority": 999},
]


def _narrowing(settings: Table) -> Iterator[Table]:
    """A setting such as `run_shell_command(git)` bars other commands, which our rules would undo."""
    tools = settings.get("tools", {})
    entries = [*tools.get("core", ()), *tools.get("allowed", ())]
    prefixes = [found[1] for found in map(_SHELL_PREFIX.fullmatch, entries) if found]
    if prefixes and _SHELL not in entries:
        yield _rule(_SHELL, "deny", 1)
        yield _rule(_SHELL, "ask_user", 2, commandPrefix=prefixes)


def _thinking(family: str, **thinking: object) -> Table:
    config = {"generateContentConfig": {"thinkingConfig": thinking}}
    return {"match": {"model": family}, "modelConfig": config}

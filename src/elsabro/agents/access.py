"""What each known agent program needs beyond the default sandbox: its keys, login and state."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from elsabro.agents.claude_folders import claude_folder, claude_transcripts
from elsabro.model.agents import AgentSpec
from elsabro.processes import environment
from elsabro.processes.sandbox import StateFolder

Environment = Mapping[str, str]

_GOOGLE_CLOUD = "GOOGLE_APPLICATION_CREDENTIALS"


@dataclass(frozen=True, slots=True)
class Access:
    env: tuple[str, ...] = ()
    """Patterns for the names of variables."""
    read: tuple[Path, ...] = ()
    folders: tuple[Path, ...] = ()
    """Writable folders, which are made if need be."""
    state: StateFolder | None = None


def access_of(spec: AgentSpec, cwd: Path) -> Access:
    """Go by the back end, or else by the program that `command` names, perhaps behind `npx`."""
    words = [spec.backend or "", *(Path(word).name for word in (spec.command or [])[:3])]
    for word in words:
        if known := _PROGRAMS.get(word.partition("@")[0].partition("-")[0]):
            return known(environment(spec.env), cwd)
    return Access()


def _home(env: Environment) -> Path:
    return Path(env.get("HOME") or Path.home())


def _google_cloud(env: Environment) -> list[Path]:
    folder = Path(env.get("CLOUDSDK_CONFIG") or _home(env) / ".config/gcloud")
    return [folder, Path(env[_GOOGLE_CLOUD])] if env.get(_GOOGLE_CLOUD) else [folder]


def _claude(env: Environment, cwd: Path) -> Access:
    folder = claude_folder(env)
    account = Path(env.get("CLAUDE_CONFIG_DIR") or _home(env)) / ".claude.json"
    names, read = ["ANTHROPIC_*", "CLAUDE_CODE_*"], [account]
    settings = folder / "settings.json"
    chosen = settings.read_text(errors="replace") if os.access(settings, os.R_OK) else ""

    def uses(cloud: str) -> bool:
        return f"CLAUDE_CODE_USE_{cloud}" in env or f"CLAUDE_CODE_USE_{cloud}" in chosen

    if uses("BEDROCK"):
        names.append("AWS_*")
        read += [_home(env) / ".aws", *_named(env, "AWS_SHARED_CREDENTIALS_FILE")]
    if uses("VERTEX"):
        names.append(_GOOGLE_CLOUD)
        read += _google_cloud(env)
    if uses("FOUNDRY"):
        names.append("AZURE_*")
        read.append(_home(env) / ".azure")
    # Only a login that is kept in a file has to be renewed in the folder.
    state = None
    if (folder / ".credentials.json").exists():
        own = ("settings.json", "CLAUDE.md", "rules", "agents", "commands", "skills", "plugins")
        entries = (*own, "hooks", "output-styles", "projects", str(account))
        state = StateFolder("CLAUDE_CONFIG_DIR", folder, entries, (), ".credentials.json")
    # The rest of `projects` holds other projects' memory, which the user's own sessions load.
    return Access(tuple(names), tuple(read), (claude_transcripts(env, cwd),), state)


def _named(env: Environment, variable: str) -> list[Path]:
    return [Path(env[variable])] if env.get(variable) else []


def _codex(env: Environment, cwd: Path) -> Access:
    folder = Path(env.get("CODEX_HOME") or _home(env) / ".codex")
    settings = ("config.toml", "AGENTS.md", "AGENTS.override.md", "hooks.json", "rules", "skills")
    state = StateFolder("CODEX_HOME", folder, settings, ("sessions",), "auth.json")
    return Access(("OPENAI_*", "CODEX_*", "AZURE_OPENAI_*"), (), (folder / "sessions",), state)


def _gemini(env: Environment, cwd: Path) -> Access:
    folder = Path(env.get("GEMINI_CLI_HOME") or _home(env)) / ".gemini"
    settings = (
        *("settings.json", "GEMINI.md", ".env", "google_accounts.json", "trustedFolders.json"),
        *("commands", "extensions", "policies", "skills"),
    )
    state = StateFolder(
        "GEMINI_CLI_HOME", folder, settings, ("tmp",), "oauth_creds.json", ".gemini"
    )
    cloud = _google_cloud(env) if env.get("GOOGLE_GENAI_USE_VERTEXAI") else []
    names = ("GEMINI_*", "GOOGLE_API_KEY", *([_GOOGLE_CLOUD] if cloud else []))
    return Access(names, (folder / ".env", *cloud), (folder / "tmp",), state)


def _opencode(env: Environment, cwd: Path) -> Access:
    data = Path(env.get("XDG_DATA_HOME") or _home(env) / ".local/share") / "opencode"
    providers = ("OPENCODE", "ANTHROPIC", "OPENAI", "OPENROUTER", "GEMINI", "GOOGLE_GENERATIVE_AI")
    return Access(tuple(f"{name}_API_KEY" for name in providers), (data / "auth.json",), (data,))


_PROGRAMS: dict[str, Callable[[Environment, Path], Access]] = {
    "claude": _claude,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
}

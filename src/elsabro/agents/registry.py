"""Finding an agent by its name, and filling in the keys that it leaves out."""

from functools import cached_property
from pathlib import Path
from typing import Literal
from urllib.parse import urlsplit

from msgspec.structs import asdict, fields, replace

from elsabro.agents.backends import backend_for
from elsabro.agents.files import Entry, read_file, read_folder
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput, did_you_mean
from elsabro.model.settings import Settings

FOLDERS = (".planning/agents", ".claude/agents")
_BUILT_IN = Path(__file__).with_name("builtin")

PRESETS = ("codex", "gemini", "opencode")
"""Back ends that are also agents, so that `--agent codex` needs no settings."""
_ACP_COMMANDS = {"gemini": ["gemini", "--acp"], "opencode": ["opencode", "acp"]}
_OTHER_VENDORS = ("codex", "acp")
"""Back ends that have never heard of Claude's model aliases."""

_OWN_KEYS = {
    "claude": {"sandbox", "tools"},
    "codex": {"sandbox", "tools"},
    "model": {"base_url", "max_tokens"},
    "acp": {"sandbox", "command", "tools"},
    "command": {"sandbox", "command", "protocol", "max_usd"},
    "python": {"call"},
}
_NEEDED_KEY = {"model": "model", "acp": "command", "command": "command", "python": "call"}
_CONNECTION = ("backend", "command", "protocol", "call", "base_url", "max_tokens", "max_usd")


class Registry:
    """Reads each file once, and only when settings do not have the answer."""

    def __init__(self, root: Path, settings: Settings, default_agent: str | None = None) -> None:
        self._root, self._settings, self._default_agent = root, settings, default_agent
        self._resolved: dict[str, AgentSpec] = {}
        self.files: set[Path] = set()
        """The project's files that the agents resolved so far came from."""

    def resolve(self, name: str) -> AgentSpec:
        """Raises AGENT_NOT_FOUND or INVALID_AGENT."""
        if name not in self._resolved:
            spec = self._defined(name)
            if spec.backend is None and self._default_agent:
                spec = _on_backend_of(self._defined(self._default_agent), spec)
            self._resolved[name] = self._filled(name, spec)
        return self._resolved[name]

    def check(self, name: str) -> AgentSpec:
        """Resolve, and raise AGENT_UNAVAILABLE if an extra, a program or a key is missing."""
        spec = self.resolve(name)
        backend_for(spec).check(name, spec, self._root)
        return spec

    def model(self, name: str | None) -> str | None:
        """What an alias stands for, according to `models`."""
        return self._settings.models.get(name, name) if name and name != "inherit" else None

    def names(self) -> list[str]:
        return [*dict.fromkeys([*self._settings.agents, *self._found, *built_in_names()])]

    def listing(self) -> list[Entry]:
        entries = []
        for name in self.names():
            try:
                entries.append(Entry(name, self._origin(name), self.resolve(name)))
            except BadInput as error:
                entries.append(Entry(name, self._origin(name), problem=error.message))
        return entries

    @cached_property
    def _found(self) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for folder in FOLDERS:
            for file in read_folder(self._root, folder):
                found.setdefault(file.name, file)
        return found

    def _origin(self, name: str) -> str:
        if name in self._settings.agents:
            return "settings"
        file = self._found.get(name)
        return file.origin if file else "built-in"

    def _defined(self, name: str) -> AgentSpec:
        if (spec := self._settings.agents.get(name)) is not None:
            # `elsabro-planner: {model: sonnet}` must not cost the planner its prompt.
            built_in, spec = _built_in(name), _with_backend(spec, name)
            return _checked(name, _over(built_in, spec) if built_in else spec)
        if file := self._found.get(name):
            self.files.add(self._root / file.origin)
            if file.spec is None:
                message = f"Cannot use the agent {name!r} in {file.origin}: {file.problem}."
                raise BadInput("INVALID_AGENT", message, "Correct that file.")
            return _checked(name, _fitted(_with_backend(file.spec)))
        if spec := _built_in(name):
            return spec
        if name in PRESETS:
            return _with_backend(AgentSpec(), name)
        hint = did_you_mean(name, [*self.names(), *PRESETS])
        hint = hint or "Add it to `agents`, or see `elsabro agents`."
        raise BadInput("AGENT_NOT_FOUND", f"There is no agent {name!r}.", hint)

    def _filled(self, name: str, spec: AgentSpec) -> AgentSpec:
        spec = _fitted(
            replace(spec, backend=spec.backend or "claude", model=self.model(spec.model))
        )
        implied: Literal["read", "write"] = "read" if spec.has_only_reading_tools else "write"
        return replace(
            spec,
            access="read" if spec.backend == "model" else spec.access or implied,
            partition=spec.partition or name,
            provider=spec.provider or _provider(name, spec),
        )


def built_in_names() -> list[str]:
    return sorted(path.stem for path in _BUILT_IN.glob("*.md"))


def _built_in(name: str) -> AgentSpec | None:
    if name.startswith("elsabro-") and name in built_in_names():
        return read_file(_BUILT_IN / f"{name}.md", "built-in").spec
    return None


def _with_backend(spec: AgentSpec, name: str | None = None) -> AgentSpec:
    """A key that only one back end has says which is meant, and else the name of a preset does."""
    if spec.backend is None and spec.command is not None:
        return replace(spec, backend="command")
    if spec.backend is None and spec.call is not None:
        return replace(spec, backend="python")
    if spec.backend is None and spec.base_url is not None:
        return replace(spec, backend="model")
    if spec.backend is None and name in PRESETS:
        spec = replace(spec, backend=name)
    if command := _ACP_COMMANDS.get(spec.backend or ""):
        return replace(spec, backend="acp", command=spec.command or command)
    return spec


def _fitted(spec: AgentSpec) -> AgentSpec:
    """Without the `tools` that were written for Claude Code, where they have no meaning."""
    return spec if _has_tools(spec) else replace(spec, tools=None)


def _has_tools(spec: AgentSpec) -> bool:
    return "tools" in _OWN_KEYS[spec.backend or "claude"]


def _checked(name: str, spec: AgentSpec) -> AgentSpec:
    backend = spec.backend or "claude"

    def refuse(problem: str, hint: str) -> BadInput:
        return BadInput("INVALID_AGENT", f"The `{backend}` agent {name!r} {problem}.", hint)

    for field in fields(spec):
        owners = [f"`{owner}`" for owner, keys in _OWN_KEYS.items() if field.name in keys]
        if (
            owners
            and field.name not in _OWN_KEYS[backend]
            and getattr(spec, field.name) is not None
        ):
            hint = f"Remove it, or set `backend` to {' or '.join(owners)}."
            raise refuse(f"cannot have `{field.encode_name}`", hint)
    if (needed := _NEEDED_KEY.get(backend)) and not getattr(spec, needed):
        raise refuse(f"has no `{needed}`", f"Add `{needed}` to it.")
    if backend == "model" and spec.access == "write":
        raise refuse(
            "has no tools to write with", "Remove `access`, or use `claude`, `codex` or `acp`."
        )
    return spec


def _over(base: AgentSpec, spec: AgentSpec) -> AgentSpec:
    given = {key: value for key, value in asdict(spec).items() if value is not None}
    given["capabilities"] = spec.capabilities or base.capabilities
    if spec.backend in _OTHER_VENDORS:
        given["model"] = spec.model
    if spec.backend == "model":
        given["access"] = spec.access
    if spec.access == "write" or not _has_tools(spec):
        given["tools"] = spec.tools
    return replace(base, **given)


def _on_backend_of(lender: AgentSpec, spec: AgentSpec) -> AgentSpec:
    return replace(
        spec,
        **{key: getattr(lender, key) for key in _CONNECTION},
        model=lender.model or (None if lender.backend in _OTHER_VENDORS else spec.model),
        provider=spec.provider or lender.provider,
        env={**lender.env, **spec.env},
        sandbox=lender.sandbox if spec.sandbox is None else spec.sandbox,
    )


def _provider(name: str, spec: AgentSpec) -> str:
    if spec.backend in ("claude", "codex"):
        return spec.backend
    if spec.backend == "model" and spec.base_url:
        return urlsplit(spec.base_url).netloc.rpartition("@")[2]
    if spec.backend == "model":
        vendor, colon, _ = (spec.model or "").partition(":")
        return vendor if colon else "anthropic"
    if spec.backend == "acp":
        return " ".join(spec.command or ())
    return name

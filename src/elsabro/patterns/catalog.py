"""Finding a pattern by its name, and checking what it is given. Nothing here needs a run."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from elsabro import callables
from elsabro.model.annotations import hints_of
from elsabro.model.errors import BadInput
from elsabro.model.patterns import PatternInfo
from elsabro.model.problems import suggest
from elsabro.model.settings import Settings, merge
from elsabro.model.values import convert
from elsabro.patterns import auto, keys, prompting
from elsabro.patterns.consensus import consensus
from elsabro.patterns.debate import debate
from elsabro.patterns.hierarchical import hierarchical
from elsabro.patterns.keys import Problem
from elsabro.patterns.members import PatternConfig, Worker
from elsabro.patterns.round_robin import round_robin
from elsabro.patterns.supervisor import supervisor
from elsabro.patterns.swarm import swarm
from elsabro.patterns.team import Outcome, Team

PatternFunction = Callable[[Team, str, Any], Awaitable[Outcome]]

AUTO = "auto"
_BUILT_IN: Mapping[str, PatternFunction] = {
    "supervisor": supervisor,
    "hierarchical": hierarchical,
    "consensus": consensus,
    "debate": debate,
    "round-robin": round_robin,
    "swarm": swarm,
}


@dataclass(frozen=True, slots=True)
class Pattern:
    name: str
    function: Callable[..., Any]
    config: type[PatternConfig]


@dataclass(frozen=True, slots=True)
class PatternAgents:
    agents: list[str]
    """All that may be called."""
    workers: list[str]
    """Those that may be asked to change files."""


class Catalog:
    """The patterns that one project's settings know."""

    def __init__(self, settings: Settings, root: Path) -> None:
        self._settings, self._root = settings.collaboration, root

    def names(self) -> list[str]:
        own = [name for name, given in self._settings.patterns.items() if "call" in given]
        return [*dict.fromkeys([*_BUILT_IN, *own, AUTO])]

    def find(self, pattern: str | PatternFunction) -> Pattern:
        if not isinstance(pattern, str):
            return _as_pattern(getattr(pattern, "__name__", "pattern"), pattern)
        if pattern == AUTO:
            return Pattern(AUTO, auto.choose, auto.AutoConfig)
        if (call := self._settings.patterns.get(pattern, {}).get("call")) is not None:
            return _as_pattern(pattern, callables.load(str(call), self._root))
        if pattern in _BUILT_IN:
            return _as_pattern(pattern, _BUILT_IN[pattern])
        raise BadInput(
            "PATTERN_NOT_FOUND", f"There is no pattern {pattern!r}.", self._near(pattern)
        )

    def configure(self, pattern: Pattern, given: Mapping[str, Any]) -> Any:
        """The defaults in settings, and over them what is `given`."""
        if problems := list(self._problems(pattern, given, "")):
            raise _refusal("INVALID_CONFIG", f"configuration of {pattern.name}", problems)
        return convert(self._written(pattern, given), pattern.config)

    def check_settings(self) -> None:
        if problems := [*self._settings_problems(), *self._prompt_problems()]:
            raise _refusal("INVALID_SETTINGS", "settings", problems)

    def candidates(self) -> list[str]:
        """What `auto` may choose."""
        return [*dict.fromkeys([*_BUILT_IN, self._settings.default_pattern])]

    def describe(self, pattern: Pattern) -> PatternInfo:
        kind, prompts = pattern.config, {*prompting.built_in(), *self._settings.prompts}
        return PatternInfo(
            pattern.name,
            (inspect.getdoc(pattern.function) or "").partition("\n")[0],
            kind.cost,
            keys.listing(kind, self._written(pattern, {})),
            dict(kind.short_keys),
            sorted(name for name in prompts if name.rpartition(".")[0] == pattern.name),
        )

    def prompt(self, pattern: Pattern, role: str) -> str:
        """The template that a new run would use."""
        prompts = prompting.built_in() | self._settings.prompts
        name = f"{pattern.name}.{role.removeprefix(f'{pattern.name}.')}"
        if name not in prompts:
            hint = suggest(name, self.describe(pattern).prompts)
            raise BadInput("NOT_FOUND", f"There is no prompt {name}.", hint)
        return prompts[name]

    def _written(self, pattern: Pattern, given: Mapping[str, Any]) -> dict[str, Any]:
        defaults = dict(self._settings.patterns.get(pattern.name, {}))
        defaults.pop("call", None)
        return merge(keys.in_full(pattern.config, defaults), keys.in_full(pattern.config, given))

    def _problems(self, pattern: Pattern, given: Mapping[str, Any], at: str) -> Iterator[Problem]:
        written = self._written(pattern, given)
        problems = keys.problems(pattern.config, written, at)
        yield from problems
        if pattern.name == AUTO and not problems:
            for name, config in written.get("patterns", {}).items():
                place = f"{at}.patterns.{name}".lstrip(".")
                if name in self.candidates():
                    yield from self._problems(self.find(name), config, place)
                else:
                    yield Problem(place, "`auto` never chooses this.", self._near(name))

    def _settings_problems(self) -> Iterator[Problem]:
        default = self._settings.default_pattern
        if default == AUTO or default not in self.names():
            message = f"{default!r} is no pattern that `auto` could fall back on."
            yield Problem("collaboration.defaultPattern", message, self._near(default, AUTO))
            return
        for name in self._settings.patterns:
            at = f"collaboration.patterns.{name}"
            try:
                yield from self._problems(self.find(name), {}, at)
            except BadInput as error:
                yield Problem(at, error.message, error.hint)

    def _prompt_problems(self) -> Iterator[Problem]:
        """Other files may share the folder, so only names that begin with a pattern's count."""
        own = {n: t for n, t in self._settings.prompts.items() if n.split(".")[0] in self.names()}
        built_in = prompting.built_in() if own else {}
        for name, template in own.items():
            at, pattern = f".planning/prompts/{name}.md", name.split(".")[0]
            try:
                used = prompting.names_in(name, template)
            except BadInput as error:
                yield Problem(at, error.message, None)
                continue
            if "call" in self._settings.patterns.get(pattern, {}):
                continue
            if name not in built_in:
                yield Problem(at, f"{pattern} has no such prompt.", suggest(name, built_in))
                continue
            given = {"task", "member", *prompting.names_in(name, built_in[name])}
            for unknown in sorted(used - given):
                hint = f"It is given: {', '.join(sorted(given))}."
                yield Problem(at, f"{unknown!r} is unknown.", hint)

    def _near(self, name: str, *unfit: str) -> str:
        return suggest(name, (known for known in self.names() if known not in unfit))


def _as_pattern(name: str, function: Callable[..., Any]) -> Pattern:
    parameters = list(inspect.signature(function).parameters)
    if inspect.iscoroutinefunction(function) and len(parameters) == 3:
        kind = hints_of(function).get(parameters[2], PatternConfig)
        if isinstance(kind, type) and issubclass(kind, PatternConfig):
            return Pattern(name, function, kind)
    hint = "Write `async def f(team, task, config: C)`, where C is a subclass of `PatternConfig`."
    raise BadInput("INVALID_PATTERN", f"{name} is not a pattern.", hint)


def _refusal(code: str, subject: str, problems: list[Problem]) -> BadInput:
    lines = [f"{p.path or 'config'}: {p.message} {p.hint or ''}".strip() for p in problems]
    return BadInput(
        code,
        "\n  ".join([f"Bad {subject}:", *lines]),
        "`elsabro collab info PATTERN` lists a pattern's keys and prompts.",
        details={"problems": [problem._asdict() for problem in problems]},
    )


def check(
    pattern: str | PatternFunction, config: Mapping[str, Any], settings: Settings, root: Path
) -> PatternAgents:
    """Raises BadInput with all that is wrong. Whether the agents exist is for the caller to see."""
    if not settings.collaboration.enabled:
        hint = "Set `collaboration.enabled` to true."
        raise BadInput("COLLABORATION_DISABLED", "Settings have turned patterns off.", hint)
    catalog = Catalog(settings, root)
    catalog.check_settings()
    configured = catalog.configure(catalog.find(pattern), config)
    members = configured.members()
    if pattern == AUTO:
        for name in catalog.candidates():
            own = configured.patterns.get(name, {})
            members += catalog.configure(catalog.find(name), own).members()
    workers = [member for member in members if isinstance(member, Worker)]
    return PatternAgents(
        *([*dict.fromkeys(m.agent_type for m in group)] for group in (members, workers))
    )


def check_settings(settings: Settings, root: Path) -> None:
    Catalog(settings, root).check_settings()


def describe(settings: Settings, root: Path) -> list[PatternInfo]:
    catalog = Catalog(settings, root)
    catalog.check_settings()
    return [catalog.describe(catalog.find(name)) for name in catalog.names()]

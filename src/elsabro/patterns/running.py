"""One collaboration, from its checks to its result."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from elsabro import durable
from elsabro.durable import as_error, first_time, note, note_once
from elsabro.engine.calls.agents import agent_spec, backend_of
from elsabro.engine.scope import current
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.keys import StepKey, is_inside, lineage, parent_of
from elsabro.model.status import SUCCEEDED, NodeStatus
from elsabro.model.values import Json, plain, to_json
from elsabro.patterns import auto
from elsabro.patterns.catalog import AUTO, Catalog, Pattern, PatternFunction, check
from elsabro.patterns.members import PatternConfig
from elsabro.patterns.team import MemberFailed, Outcome, Team

_END = "end-"
"""Marks that an end was logged. A `resume` that retries forgets it, and so logs the new end."""


class CollabResult(Struct, frozen=True, rename="camel"):
    pattern: str
    success: bool
    """True only when the pattern reached its goal."""
    result: Json
    stop_reason: str
    metrics: dict[str, Any]


async def collaborate(
    pattern: str | PatternFunction, task: str, config: Mapping[str, Any]
) -> CollabResult:
    """Call it inside a container of its own. What members do wrong is in the result."""
    catalog = _open(pattern, task, config)
    if pattern == AUTO:
        team, asked = Team(AUTO, task), _configure(catalog, catalog.find(AUTO), config)
        try:
            choice = await _choose(team, asked)
        except MemberFailed as error:
            note_once("collaboration.started", pattern=AUTO, task=task)
            return _cut_short(team, error)
        pattern, config = choice.pattern, asked.patterns.get(choice.pattern, {})
        note_once("collaboration.chosen", pattern=pattern, task=task, reason=choice.reason)
    found = catalog.find(pattern)
    configured = _configure(catalog, found, config)
    team = Team(found.name, task)
    return await _play(team, lambda: found.function(team, task, configured))


async def explain(task: str, config: Mapping[str, Any]) -> auto.Choice:
    """What `auto` would choose, and why."""
    catalog = _open(AUTO, task, config)
    return await _choose(Team(AUTO, task), _configure(catalog, catalog.find(AUTO), config))


def check_task(task: object) -> None:
    if not isinstance(task, str) or not task.strip():
        raise BadInput("INVALID_INPUT", "The team has no task.", "Say in words what it is to do.")


def failure(result: CollabResult) -> ElsabroError:
    """For a result with no success, inside the container that it came from.

    `resume` then retries the calls that failed for good. Where none did, it begins afresh.
    """
    scope = current()
    steps = scope.run.state.steps

    def made_good(key: str) -> bool:
        around = (steps.get(outer) for outer in lineage(key))
        return any(s and s.kind == "part" and s.status in SUCCEEDED for s in around)

    failed = [
        step
        for key, step in steps.items()
        if is_inside(key, scope.key) and step.node and step.kind in ("agent", "shell")
        if step.status is NodeStatus.FAILED and not made_good(key)
    ]
    causes = [f" {step.node} failed: {step.error.message}" for step in failed if step.error]
    cause = causes[-1] if causes else f" {result.metrics.get('error', '')}"
    again = "tries what failed again" if failed else "lets the team begin afresh"
    error = ElsabroError(
        "COLLAB_FAILED",
        f"{result.pattern} ended without success ({result.stop_reason}).{cause[:500]}".strip(),
        f"`elsabro logs {scope.run.id}` has the transcript. `elsabro resume` {again}.",
        output=plain(result),
    )
    own = (key for key in scope.run.state.memo_keys(scope.key) if parent_of(key) == scope.key)
    ends = [key for key in own if StepKey(key).last.name.startswith(_END)]
    error.origins = (*(step.key for step in failed), *ends) if failed else (scope.key,)
    return error


def _open(pattern: str | PatternFunction, task: str, config: Mapping[str, Any]) -> Catalog:
    scope = current()
    settings, root = scope.run.settings, scope.run.runtime.definitions
    check_task(task)
    check(pattern, config, settings, root)
    scope.options = replace(scope.options, listed=False)  # a seat's name is no node's id
    return Catalog(settings, root)


def _configure(catalog: Catalog, pattern: Pattern, given: Mapping[str, Any]) -> Any:
    config: PatternConfig = catalog.configure(pattern, given)
    for member in config.members():
        backend_of(member.agent_type, agent_spec(member.agent_type))
    return config


async def _choose(team: Team, config: auto.AutoConfig) -> auto.Choice:
    return await auto.choose(team, config, current().run.settings.collaboration.default_pattern)


async def _play(team: Team, pattern: Callable[[], Awaitable[Outcome]]) -> CollabResult:
    about = {"pattern": team.pattern, "task": team.task}
    note_once("collaboration.started", **about)
    try:
        outcome = await durable.run_flow_code(pattern)
        if not isinstance(outcome, Outcome):
            message = f"{team.pattern} returned a {type(outcome).__name__}."
            raise BadInput("INVALID_PATTERN", message, "Return `Outcome(success, result)`.")
        result = _result(team, outcome)
    except MemberFailed as error:
        return _cut_short(team, error)
    except Exception as error:
        _tell_end("failed", team, error=plain(as_error(error, "FLOW_FAILED", team.pattern).info))
        raise
    _tell_end("completed", team, success=result.success, stopReason=result.stop_reason)
    return result


def _cut_short(team: Team, error: MemberFailed) -> CollabResult:
    _tell_end("failed", team, error=plain(error.info))
    team.metrics["error"] = error.message
    return _result(team, Outcome(False, None, f"{error.role}_failed"))


def _result(team: Team, outcome: Outcome) -> CollabResult:
    result, metrics = to_json(outcome.result), to_json(team.metrics, "the metrics")
    return CollabResult(team.pattern, bool(outcome.success), result, outcome.stop_reason, metrics)


def _tell_end(how: str, team: Team, **data: Any) -> None:
    if not current().run.stopping and first_time(f"{_END}{how}"):
        note(f"collaboration.{how}", pattern=team.pattern, task=team.task, **data)

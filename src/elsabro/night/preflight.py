"""The checks that are made while the person is still there. Each refuses what would waste a night."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from elsabro.api.driving import Driving
from elsabro.api.dry_run import rehearse
from elsabro.api.programs import Programs
from elsabro.context import Context
from elsabro.durable import Container
from elsabro.engine import notices
from elsabro.engine.runtime import Runtime
from elsabro.engine.sandboxing import require_if_unattended
from elsabro.evidence import gathering
from elsabro.flows.body import body_of
from elsabro.flows.schema import Verify
from elsabro.model.answers import ACCEPT_VERIFIED, UNATTENDED
from elsabro.model.errors import BadInput
from elsabro.model.events import Source
from elsabro.model.evidence import Baseline, CheckSettings
from elsabro.model.night import Plan
from elsabro.model.state import RunState
from elsabro.model.text import question_title
from elsabro.model.values import convert
from elsabro.night.scratch import run_once

_LEAST_FREE_BYTES = 256 * 2**20
_MAX_NAMED = 5
_MAX_QUOTED = 1500


async def check(
    runtime: Runtime, programs: Programs, driving: Driving, plan: Plan
) -> list[Baseline]:
    """Raise BadInput unless the plan's queued tasks can run. Returns the baselines that were run."""
    _check_space(runtime)
    notices.check(runtime.notify_urls)
    queued = [one for one in plan.tasks if one.source]
    if not all(one.task.commit or one.task.after for one in queued):
        message = f"Each task gets a git branch, and {runtime.root} has no commit to begin from."
        raise BadInput("NOT_A_REPOSITORY", message, "Run `git init`, and make a commit.")
    if any(one.task.remote for one in queued):
        await driving.dispatch.connect()
    for one in {(id(one.source), one.task.remote): one for one in queued}.values():
        assert one.source
        inputs = _inputs(programs, one.source, one.text or one.task.title)
        if not one.task.remote:  # workers have keys, programs and a sandbox of their own
            require_if_unattended(one.source, runtime.settings_of(one.source))
            programs.program(one.source, inputs)
        _check_gates(await rehearse(runtime, one.source, inputs))
    baselines = []
    for one in {(id(one.source), one.task.commit): one for one in queued}.values():
        assert one.source
        if one.task.commit and (keys := check_keys(runtime, one.source)) is not None:
            found = await _run_baseline(
                runtime, programs, driving, one.source, one.task.commit, keys
            )
            if not (found.passed or plan.night.allow_red):
                raise _red(found, one.task.base or one.task.commit[:12])
            baselines.append(found)
    return baselines


def _check_space(runtime: Runtime) -> None:
    for folder in (runtime.store.folder or runtime.root, runtime.sites.folder):
        existing = next(filter(Path.exists, (folder, *folder.parents)))
        if (free := shutil.disk_usage(existing).free) < _LEAST_FREE_BYTES:
            message = f"The disk that holds {folder} has only {free / 2**20:,.0f} MB free."
            raise BadInput("DISK_FULL", message, "Make room, as with `elsabro checkpoint prune`.")


def _inputs(programs: Programs, source: Source, text: str) -> dict[str, Any]:
    try:
        return programs.bind(source, {"task": text})
    except BadInput as error:
        hint = "A night's flow takes the input `task`, and needs no other."
        raise BadInput(error.code, error.message, hint, details=error.details) from None


def _check_gates(rehearsed: RunState) -> None:
    """Refuse a flow that, in a dry run, waits for a person before its first writing agent."""
    names = {name for name, spec in rehearsed.agents.items() if spec.access != "read"}
    first = min((step.seq for step in rehearsed.steps.values() if step.agent in names), default=0)
    for asking in rehearsed.questions.values():
        question = asking.interrupt
        needs_nobody = question.answered_by in (UNATTENDED, ACCEPT_VERIFIED) or (
            question.expires_at and question.default
        )
        if not needs_nobody and (asking.closed_seq or first) < first:
            where = f" at `{question.node_id}`" if question.node_id else ""
            raise BadInput(
                "GATE_AHEAD",
                f"{rehearsed.source.name} would wait all night{where} before any work is done:"
                f" {question_title(question)}",
                f"Give that question `unattended: {question.options[0].id}`, or another option."
                " If the flow is an old copy of develop, run `elsabro init`.",
            )


def check_keys(runtime: Runtime, source: Source) -> dict[str, Any] | None:
    """The keys of `checks` that the flow's first `verify` sets. None if there is nothing to run."""
    if (node := next(_verify_nodes(source), None)) is None:
        return {} if runtime.settings_of(source).checks.commands else None
    given = {key: getattr(node, key) for key in CheckSettings.__struct_fields__}
    return {key: value for key, value in given.items() if value and "{{" not in str(value)}


def _verify_nodes(source: Source) -> Iterator[Verify]:
    for part in body_of(source).parts.values() if source.kind == "file" else ():
        yield from (node for node in part.nodes.values() if isinstance(node, Verify))


async def baseline(ctx: Context, keys: dict[str, Any]) -> Baseline:
    """The flow that runs the checks on the starting files. The tasks then share its result.

    It takes no earlier result, since the person may have mended something outside the files.
    """
    with Container("baseline", "verify", node="baseline"):
        return await gathering.baseline(keys, reuse=False)


async def _run_baseline(
    runtime: Runtime,
    programs: Programs,
    driving: Driving,
    like: Source,
    commit: str,
    keys: dict[str, Any],
) -> Baseline:
    """Run the checks as a task would, in a run that is deleted afterwards."""
    source = structs.replace(programs.load(baseline), config=like.config)
    if "timeout" in keys:
        keys = keys | {"timeout": keys["timeout"] * 1000}
    output = await run_once(runtime, driving, source, {"keys": keys}, commit, command="night")
    found: Baseline = convert(output, Baseline)
    return found


def _red(found: Baseline, base: str) -> BadInput:
    failed = [check for check in found.checks if check.status not in ("passed", "flaky")]
    commands = ", ".join(f"`{check.command}`" for check in failed)
    more = len(found.failing) - _MAX_NAMED
    named = [*found.failing[:_MAX_NAMED], *[f"and {more:,} more"] * (more > 0)]
    shown = named or failed[0].output.strip()[-_MAX_QUOTED:].splitlines()
    return BadInput(
        "BASELINE_RED",
        "\n  ".join([f"The checks fail on {base} before any work is done: {commands}", *shown]),
        "Fix that and commit it, or add --allow-red to let what fails go on failing.",
    )

"""What `night` says before it starts, when it detaches, and when it has stopped."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, brief, plural, styled, table
from elsabro.cli.views.notices import warning
from elsabro.model.evidence import Baseline
from elsabro.model.night import NightReport, Plan


def as_json(plan: Plan) -> dict[str, Any]:
    tasks = [
        {"title": one.task.title, "text": one.text, "number": one.task.number}
        | {"after": one.after, "status": one.status}
        for one in plan.tasks
    ]
    return {"tasks": tasks, "known": plan.known}


def draw(cli: Invocation, plan: Plan) -> Iterator[Line]:
    known = f"{plural(plan.known, 'task')} of the list {'was' if plan.known == 1 else 'were'} done before"
    if not plan.tasks:
        yield f"Nothing is new: {known}." if plan.known else "No task is queued or interrupted."
        return
    yield [
        styled(plural(len(plan.tasks), "task"), "bold"),
        styled(f" · {known}" * bool(plan.known), "dim"),
    ]
    rows = [
        [
            styled(f"{number:>4}", "dim"),
            styled(f"#{one.task.number}" if one.task.number is not None else "", "dim"),
            brief(one.task.title, 72),
            styled("" if one.status == "new" else one.status, "yellow"),
            styled(f"after {brief(one.after, 40)}" if one.after else "", "dim"),
        ]
        for number, one in enumerate(plan.tasks, 1)
    ]
    yield from map(cli.err.fit, table([], rows))
    yield ""
    yield from table([], ([styled(name, "dim"), value] for name, value in _limits(plan)))


def _limits(plan: Plan) -> Iterator[tuple[str, str]]:
    night = plan.night
    fresh = [one for one in plan.tasks if one.source]
    each = "" if plan.max_usd_each is None else f", ${plan.max_usd_each:,.2f} for one task"
    spent = f" (${plan.spent:,.2f} is spent)" if plan.spent else ""
    yield "Budget", f"${night.max_usd:,.2f} for the night{spent}{each}"
    where = " on the workers" * any(one.task.remote for one in fresh)
    until = ""
    if night.until:
        until = (
            f", none started after {datetime.fromtimestamp(night.until):%H:%M} ({ago(night.until)})"
        )
    yield "Pace", f"{night.parallel} at once{where}{until}"
    starts = {(one.task.base, one.task.commit): None for one in fresh if one.task.commit}
    if starts:
        names = (f"{base or 'a commit'} at {commit and commit[:7]}" for base, commit in starts)
        yield "From", f"{', '.join(names)}. Uncommitted edits stay out"


def ready(baselines: Sequence[Baseline]) -> Iterator[Line]:
    for found in baselines:
        tests = f" ({plural(found.tests, 'test')})" if found.tests is not None else ""
        if found.passed:
            yield [styled("✓ ", "green"), f"The checks pass on the starting files{tests}."]
        else:
            yield warning(
                f"The checks fail already{tests}, so no task will be `verified` unless it mends them."
            )
    if not baselines:
        yield [styled("✓ ", "green"), "The tasks can start."]


def good_night(cli: Invocation) -> Iterator[Line]:
    yield "The night goes on in the background. You can close this terminal."
    rows = [
        ("See how it went", ["report"]),
        ("Watch it", ["night"]),
        ("Halt it", ["night", "--stop"]),
    ]
    yield from table(
        [], ([f"  {lead}", styled(cli.command(*words), "cyan")] for lead, words in rows)
    )


def stopped(cli: Invocation, found: NightReport) -> Iterator[Line]:
    stages = [standing.stage for standing in found.tasks]
    left = f"{stages.count('interrupted')} interrupted, {stages.count('queued')} queued"
    yield f"The night has stopped, with {left}."
    if elsewhere := stages.count("working"):
        yield f"It leaves {plural(elsewhere, 'task')} at work in other processes, or on the workers."
    yield cli.suggest("\nGo on with", "night")

"""The report on a run: its status, its steps, its result, and what to type next."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, brief, colour_of, cost, duration, plural, styled
from elsabro.cli.views.delivery import delivery_lines
from elsabro.cli.views.evidence import evidence_lines
from elsabro.cli.views.questions import how_to_see_changes, question_lines
from elsabro.cli.views.step_tree import StepTree
from elsabro.cli.views.steps import draw
from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Interrupt
from elsabro.model.state import RunState
from elsabro.model.status import NodeStatus, RunStatus
from elsabro.model.text import outline_text
from elsabro.model.views import Run, describe
from elsabro.project import Project

Outputs = Callable[[Any], Iterable[Line]]
"""A function that renders a run's outputs."""

_HEIGHT = 60
_QUESTIONS = 3
_PARTS = 20
_COLLAB_KEYS = {"pattern", "success", "result", "stopReason", "metrics"}


async def report(
    cli: Invocation,
    project: Project,
    run: Run | str | None,
    *,
    at: int | None = None,
    outputs: Outputs | None = None,
) -> None:
    """Print a run as the command's result. None is the newest, and `at` an event's number."""
    run_id = run.id if isinstance(run, Run) else run
    if cli.json:
        shown = run if isinstance(run, Run) else await project.status(run_id, at=at)
        cli.show(shown, lambda _: ())
        return
    state, history = project.recount(run_id, at=at)
    if at is None:
        await project.notice_edits(state)
    run = describe(state)
    lines = [*overview(cli, StepTree(state, history), run, outputs, at=at)]
    if at is None:
        first = [await project.interrupts.show(q.id) for q in run.interrupts[:_QUESTIONS]]
        lines += _waiting_for(cli, run, first)
        if delivery := await delivery_lines(cli, project, state, run, history):
            lines += ["", *delivery]
        lines += _next_steps(cli, state)
    cli.show(run, lambda _: lines)


def title_cell(project: Project, run_id: str | None) -> str:
    """Return a run's title for a table. It is empty if the store no longer has the run."""
    try:
        return brief(project.summary(run_id).title, 40) if run_id else ""
    except BadInput:
        return ""


def overview(
    cli: Invocation,
    tree: StepTree,
    run: Run,
    outputs: Outputs | None = None,
    *,
    at: int | None = None,
) -> Iterator[Line]:
    state = tree.state
    now = time.time() if state.status is RunStatus.ACTIVE and at is None else state.updated_at
    idle = time.time() - state.updated_at > 60
    when = f"after event {at}" if at else f"last active {ago(state.updated_at)}" if idle else ""
    yield headline(state, now, when)
    if run.title != run.flow:
        yield f"  {run.title}"
    yield from (cli.out.fit(["  ", *line]) for line in draw(tree, _HEIGHT, now))
    if state.gathered and not state.evidence and state.status is not RunStatus.ACTIVE:
        yield styled("\nNo verdict: the files have changed since they were checked.", "yellow")
    yield from ending(cli, run, outputs)


def ending(cli: Invocation, run: Run, outputs: Outputs | None = None) -> Iterator[Line]:
    """Render a run's outputs, and its error or the reason why it stopped."""
    if run.outputs is not None and (drawn := [*_outputs(run, outputs)]):
        yield from ("", *drawn)
    if run.evidence:
        yield from ("", *evidence_lines(run.evidence))
    if run.degraded:
        yield styled(f"\nFinished by a fallback: {', '.join(run.degraded)}", "yellow")
    if run.remarks:
        yield ""
        yield from (styled(str(remark), "yellow") for remark in run.remarks[:_PARTS])
        if len(run.remarks) > _PARTS:
            yield cli.suggest(f"And {len(run.remarks) - _PARTS:,} more", "status", run.id, "--json")
    if parts := [part for part in run.incomplete if part.status is not NodeStatus.DEGRADED]:
        yield styled("\nNot done", "bold yellow")
        for part in parts[:_PARTS]:
            yield ["  ", styled(f"{part.name} {part.status}", "yellow"), f"  {part.reason}"]
        if len(parts) > _PARTS:
            yield cli.suggest(f"  And {len(parts) - _PARTS:,} more", "status", run.id, "--json")
    if run.error:
        yield [styled(f"\n{run.error.code}: ", "bold red"), run.error.message]
        yield from [cli.pasteable(run.error.hint)] if run.error.hint else []
    elif run.reason:
        yield f"\n{cli.pasteable(run.reason)}"


def headline(state: RunState, now: float, *more: str) -> Line:
    calls = plural(state.usage.calls, "call") if state.usage.calls else ""
    spent = cost(state.usage, so_far=state.status is RunStatus.ACTIVE)
    facts = filter(None, [duration(now - state.created_at - state.idle), calls, spent, *more])
    status = styled(state.status, f"bold {colour_of(state.status)}")
    about = styled("".join(f" · {fact}" for fact in facts), "dim")
    return [status, " ", styled(state.source.name, "bold"), f" {state.id}", about]


def _outputs(run: Run, drawer: Outputs | None) -> Iterable[Line]:
    outputs = run.outputs
    if drawer and not run.error:
        return drawer(outputs)
    if isinstance(outputs, dict) and outputs.keys() == _COLLAB_KEYS:
        from elsabro.cli.views import collab as collab_views

        return collab_views.draw(outputs)
    if run.error or outputs == {}:  # the error quotes what its step printed
        return []
    return [styled("Outputs", "bold"), outline_text(outputs, "  ")]


def _waiting_for(cli: Invocation, run: Run, first: list[Interrupt]) -> Iterator[Line]:
    for question in first:
        yield ""
        yield from question_lines(cli, question)
        if question.workspace:
            yield how_to_see_changes(cli, question)
    if more := len(run.interrupts) - len(first):
        yield cli.suggest(f"\nAnd {more:,} more", "interrupt", "list", "--run", run.id)


def _next_steps(cli: Invocation, state: RunState) -> Iterator[Line]:
    status, resume = state.status, ("resume", state.id)
    if status is RunStatus.ACTIVE:
        yield cli.suggest("\nFollow it with", "logs", state.id, "--follow")
    elif status is RunStatus.QUEUED:
        yield cli.suggest("\nSee the night that it belongs to with", "report")
    elif status is RunStatus.FAILED:
        yield cli.suggest("\nTry again what failed with", *resume)
    elif status is RunStatus.CANCELLED:
        if state.stop and state.stop.retry:
            yield cli.suggest("\nBe asked again with", *resume)
    elif status is RunStatus.INTERRUPTED or not (
        status is RunStatus.COMPLETE or state.open_questions()
    ):
        yield cli.suggest("\nGo on with", *resume)

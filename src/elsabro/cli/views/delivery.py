"""The part of a run's report that says where its work is, and how to get at it."""

from collections.abc import Iterator, Sequence

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line
from elsabro.cli.views.changes import how_to_merge, kept_lines
from elsabro.cli.views.notices import delivery_warning, warning
from elsabro.model.errors import StoreError
from elsabro.model.events import Event, Note
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.views import Run
from elsabro.project import Project

_STOPPED_SHORT = (RunStatus.FAILED, RunStatus.CANCELLED)


async def delivery_lines(
    cli: Invocation, project: Project, state: RunState, run: Run, history: Sequence[Event]
) -> list[Line]:
    """Say where a run's work is, what was kept beside it, and which commands come next."""
    try:
        status = await project.delivery_status(state)
    except StoreError as error:  # a damaged file must not hide the rest of the report
        return [warning(error.message)]
    changed = status != "unchanged"
    if not state.isolated:
        lines = [*_in_place(cli, project, run)] if changed else []
    elif state.workspace.branch or state.branch:
        lines = [*_for_branch(cli, state, run, history, changed)]
    elif not changed:
        lines = [*_workspace(run)]
    elif status == "delivered":
        lines = ["Its work is merged into your checkout.", *_workspace(run), _see(cli, run)]
    else:
        lines = ["Its work is not merged into your checkout.", *_workspace(run), _see(cli, run)]
        if run.status in _STOPPED_SHORT or run.status is RunStatus.COMPLETE or state.remote:
            lines.append(cli.suggest("Merge it into your checkout with", "pull", run.id))
    return lines + [line for kept in run.kept for line in kept_lines(kept)]


def _in_place(cli: Invocation, project: Project, run: Run) -> Iterator[Line]:
    yield "Its edits are in your checkout, where it works."
    yield _see(cli, run)
    if run.status in _STOPPED_SHORT and (start := project.checkpoints.undo_point(run.id)):
        # Only a preview: what a person edits while a step runs in place counts as the step's.
        words = "checkpoint", "restore", start, "--files-only", "--dry-run"
        yield cli.suggest("List what an undo would take back with", *words)


def _for_branch(
    cli: Invocation, state: RunState, run: Run, history: Sequence[Event], changed: bool
) -> Iterator[Line]:
    if state.branch:
        yield f"Its work is on the branch {state.branch}."
    elif state.over and not changed:
        yield "It changed nothing, so it made no branch."
    else:
        yield f"Its work will go to the branch {state.workspace.branch}."
    latest = {event.name: event for event in history if type(event) is Note}
    committed, behind = latest.get("branch.committed"), latest.get("branch.not_moved")
    if behind and committed and behind.at <= committed.at:
        del latest["branch.not_moved"]
    yield from map(warning, filter(None, map(delivery_warning, latest.values())))
    yield from _workspace(run)
    if changed:
        yield _see(cli, run)
    if run.status in _STOPPED_SHORT or run.status is RunStatus.COMPLETE:
        if changed and (state.remote or not state.branch or "branch.not_moved" in latest):
            yield cli.suggest("Bring the branch up to date with", "pull", run.id, "--branch")
        if state.branch and run.status is RunStatus.COMPLETE:
            yield how_to_merge(cli, state.branch)


def _workspace(run: Run) -> Iterator[Line]:
    if run.workspace.path:
        yield f"Its workspace is {run.workspace.path}"


def _see(cli: Invocation, run: Run) -> Line:
    return cli.suggest("See its changes with", "diff", run.id)

"""Choosing between resuming an earlier run and starting its flow again."""

from elsabro.model.run_requests import Resume, Start
from elsabro.model.settings import merge
from elsabro.model.status import RunStatus
from elsabro.model.workspaces import Placement
from elsabro.project import Project, budget_config


async def interrupted_run(project: Project, request: Start) -> str | None:
    """Return the newest INTERRUPTED run of the flow, if its settings want that offered."""
    if not (runs := await project.runs(status=[RunStatus.INTERRUPTED], limit=100)):
        return None
    source = project.source_of(request)
    if not project.settings_of(source).checkpointing.recovery.auto_prompt_on_start:
        return None
    named = (r.id for r in runs if r.flow == source.name and project.is_here(r.id))
    return next((run for run in named if project.state(run).source.ref == source.ref), None)


def restart_request(project: Project, request: Resume) -> Start:
    """Return a request for a new run with the same flow, inputs, placement and, by default, limits."""
    state = project.state(request.run)
    source, file = state.source, project.root / state.source.ref.partition(":")[0]
    budget = merge(source.overrides, budget_config(request.max_usd, request.max_calls)).get(
        "budget", {}
    )
    plan = state.workspace
    return Start(
        flow=str(project.root / source.ref) if file.is_file() else source.ref,
        inputs=project.original_inputs(state),
        agent=source.default_agent,
        placement=Placement(
            mode=plan.mode,
            branch=plan.branch is not None,  # the earlier run still has its own name
            base=plan.git.head if plan.branch and plan.git else None,
            title=state.title,
            remote=state.remote,
        ),
        autonomy=source.autonomy,
        wait=request.wait,
        max_usd=budget.get("maxUsd"),
        max_calls=budget.get("maxCalls"),
    )

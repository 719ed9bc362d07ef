"""`run` and `resume`."""

from collections.abc import Sequence
from typing import Any

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.options import (
    agent_option,
    assignment,
    at_most_one,
    driving_options,
    placement_options,
    sandbox_option,
)
from elsabro.cli.parsing import FILE, command
from elsabro.cli.run_requests import interrupted_run, restart_request
from elsabro.cli.terminal.progress import snapshot_progress
from elsabro.cli.terminal.watching import drive
from elsabro.cli.views.notices import warning
from elsabro.cli.views.runs import report
from elsabro.model.errors import BadInput
from elsabro.model.events import Autonomy
from elsabro.model.run_requests import Resume, RunRequest, Start
from elsabro.model.status import RunStatus
from elsabro.model.workspaces import Placement
from elsabro.project import Project

_detach_option = click.option("--detach", is_flag=True, help="Go on in the background.")


@command
@click.argument("flow", type=FILE, help="A flow's name, its file, or file.py:function.")
@click.option(
    "-i",
    "--input",
    "texts",
    type=assignment,
    multiple=True,
    metavar="NAME=VALUE",
    help="An input, converted to its declared type.",
)
@click.option("--inputs", type=FILE, metavar="FILE", help="As JSON or YAML; - is standard input.")
@agent_option
@driving_options
@placement_options
@click.option("--unattended", is_flag=True, help="Nobody is watching: decide what the flow allows.")
@click.option("--accept-verified", is_flag=True, help="Approve work whose verdict is verified.")
@sandbox_option
@_detach_option
@click.option("--dry-run", is_flag=True, help="Print the path taken; start and change nothing.")
@click.option("--stubs", type=FILE, metavar="FILE", help="A dry run's replies, by node id.")
async def run(
    cli: Invocation,
    flow: str,
    texts: Sequence[tuple[str, str]],
    inputs: str | None,
    agent: str | None,
    placement: Placement,
    unattended: bool,
    accept_verified: bool,
    no_sandbox: bool,
    detach: bool,
    dry_run: bool,
    stubs: str | None,
    **limits: Any,
) -> int:
    at_most_one(detach=detach, dry_run=dry_run)
    if stubs is not None and not dry_run:
        raise BadInput("USAGE", "--stubs is for a dry run.", "Add --dry-run.")
    if limits["wait"] and dry_run:
        raise BadInput("USAGE", "A dry run answers its own questions.", "Leave out --wait.")
    if placement != Placement() and dry_run:
        hint = "Leave out --isolated, --in-place, --branch, --base, --title and --remote."
        raise BadInput("USAGE", "A dry run has no workspace, and leaves no run behind.", hint)
    request: RunRequest
    request = start = Start(
        flow=flow,
        inputs=_inputs(cli, inputs),
        texts=dict(texts),
        agent=agent,
        placement=placement,
        autonomy=Autonomy(unattended, accept_verified, no_sandbox),
        **limits,
    )
    if dry_run:
        from elsabro.cli.commands.dry_run import show_dry_run

        return await show_dry_run(cli, start, stubs)
    async with cli.open() as project:
        if flow == "develop" and (outdated := project.outdated_flow()):
            cli.err.print(warning(cli.pasteable(f"{outdated.message} {outdated.hint}")))
        if (
            cli.can_ask
            and not placement.remote
            and (earlier := await interrupted_run(project, start))
        ):
            from elsabro.cli.terminal.resume_prompt import wants_resume

            if await wants_resume(cli, project, earlier):
                request = Resume(run=earlier, **limits)
        return await _launch(cli, project, request, detach)


@command
@click.argument("run", required=False, help="By default the newest unfinished run.")
@click.option("--reload", is_flag=True, help="Take the flow as it is now; keep finished nodes.")
@click.option("--from", "from_node", metavar="NODE", help="First go back to just before this node.")
@driving_options
@_detach_option
async def resume(
    cli: Invocation,
    run: str | None,
    reload: bool,
    from_node: str | None,
    detach: bool,
    **limits: Any,
) -> int:
    async with cli.open(create=False) as project:
        run_id = project.newest(unfinished=True) if run is None else project.find(run)
        request: RunRequest
        request = Resume(run=run_id, reload=reload, from_node=from_node, **limits)
        if run is None and cli.can_ask and project.state(run_id).status is not RunStatus.ACTIVE:
            from elsabro.cli.terminal.resume_prompt import wants_resume

            if not await wants_resume(cli, project, run_id):
                request = restart_request(project, request)
        return await _launch(cli, project, request, detach)


async def _launch(cli: Invocation, project: Project, request: RunRequest, detach: bool) -> int:
    """Carry out a request, in this process or in a detached one."""
    if detach:
        run = await project.run_processes(attached=False).submit(request)
        await report(cli, project, run)
        if gates := project.gates_ahead(run):
            advice = " For a run that nobody watches, add --unattended." * isinstance(
                request, Start
            )
            cli.err.print(warning(f"It stops for your answer at: {', '.join(gates)}.{advice}"))
        return 0
    with snapshot_progress(cli, project):
        started = await project.begin(request)
    return await drive(cli, project, started, wait=request.wait)


def _inputs(cli: Invocation, path: str | None) -> dict[str, Any]:
    if path is None:
        return {}
    from elsabro.model import documents

    name, code = "standard input" if path == "-" else path, "INVALID_INPUT"
    document = documents.parse(cli.read(path).encode(errors="surrogateescape"), name, code)
    hint = "Write a map from each input's name to its value."
    return documents.map_in(document, code, f"{name} holds no map of inputs.", hint)

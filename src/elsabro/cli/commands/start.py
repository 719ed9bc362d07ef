"""`run` and `resume`."""

import math
from argparse import ArgumentTypeError
from typing import Any

from elsabro.api.detach import detach
from elsabro.cli.invocation import Invocation
from elsabro.cli.parsing import Parser, assignment, completes, count
from elsabro.cli.report import report
from elsabro.cli.run_requests import anew, interrupted_run
from elsabro.cli.snapshot_bar import snapshot_progress
from elsabro.cli.watching import drive
from elsabro.model.errors import BadInput
from elsabro.model.run_requests import Resume, RunRequest, Start
from elsabro.model.status import RunStatus
from elsabro.project import Project


def add_driving_options(parser: Parser) -> None:
    add = parser.add_argument
    add("--wait", action="store_true", help="stay until questions are answered from elsewhere")
    add("--max-usd", type=_dollars, metavar="X", help="the most that the run may spend in all")
    add("--max-calls", type=count, metavar="N", help="the most agent calls in all")


def _dollars(text: str) -> float:
    try:
        if 0 <= (amount := float(text)) < math.inf:
            return amount
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is no amount of dollars, such as 2.50")


def _add_places(parser: Parser) -> Any:
    """The options that say where a run is carried out, of which one may be given."""
    places = parser.add_mutually_exclusive_group()
    places.add_argument("--detach", action="store_true", help="go on in the background")
    return places


def define_run(parser: Parser) -> None:
    parser.runs(run)
    add = parser.add_argument
    completes(add("flow", metavar="FLOW", help="a flow's name, its file, or file.py:function"))
    add(
        *("-i", "--input"),
        type=assignment,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="an input, converted to its declared type",
    )
    completes(add("--inputs", metavar="FILE", help="inputs as JSON or YAML; - is standard input"))
    add("--agent", metavar="NAME", help="lend this agent's back end to all that have none")
    add_driving_options(parser)
    add("--remote", action="store_true", help="hand it to a cluster's workers, and follow it")
    _add_places(parser).add_argument(
        "--dry-run", action="store_true", help="print the path taken; start and change nothing"
    )
    completes(add("--stubs", metavar="FILE", help="a dry run's replies and answers, by node id"))


def define_resume(parser: Parser) -> None:
    parser.runs(resume)
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="by default the newest unfinished run")
    add("--reload", action="store_true", help="take the flow as it is now; keep finished nodes")
    add("--from", dest="from_node", metavar="NODE", help="first go back to just before this node")
    add_driving_options(parser)
    _add_places(parser)


define_resume_work = define_resume


async def run(cli: Invocation) -> int:
    args = cli.args
    if args.stubs is not None and not args.dry_run:
        raise BadInput("USAGE", "--stubs is for a dry run.", "Add --dry-run.")
    if args.wait and args.dry_run:
        raise BadInput("USAGE", "A dry run answers its own questions.", "Leave out --wait.")
    if args.remote and args.dry_run:
        raise BadInput("USAGE", "A dry run is always made here.", "Leave out --remote.")
    request: RunRequest
    request = start = Start(
        flow=args.flow,
        inputs=_inputs(cli),
        texts=dict(args.input),
        agent=args.agent,
        remote=args.remote,
        **_limits(cli),
    )
    if args.dry_run:
        from elsabro.cli.dry_run import rehearse

        return await rehearse(cli, start)
    async with cli.open() as project:
        if cli.can_ask and not args.remote and (earlier := await interrupted_run(project, start)):
            from elsabro.cli.recovery import wants_resume

            if await wants_resume(cli, project, earlier):
                request = Resume(run=earlier, **_limits(cli))
        return await _launch(cli, project, request)


async def resume(cli: Invocation) -> int:
    args = cli.args
    async with cli.open(create=False) as project:
        run_id = project.newest(unfinished=True) if args.run is None else project.find(args.run)
        request: RunRequest
        request = Resume(run=run_id, reload=args.reload, from_node=args.from_node, **_limits(cli))
        if (
            args.run is None
            and cli.can_ask
            and project.state(run_id).status is not RunStatus.ACTIVE
        ):
            from elsabro.cli.recovery import wants_resume

            if not await wants_resume(cli, project, run_id):
                request = anew(project, request)
        return await _launch(cli, project, request)


async def _launch(cli: Invocation, project: Project, request: RunRequest) -> int:
    """The one place that decides where a run is carried out."""
    if cli.args.detach:
        await report(cli, project, await detach(project.root, request))
        return 0
    with snapshot_progress(cli, project):
        started = await project.begin(request)
    return await drive(cli, project, started, wait=request.wait)


def _limits(cli: Invocation) -> dict[str, Any]:
    return {"wait": cli.args.wait, "max_usd": cli.args.max_usd, "max_calls": cli.args.max_calls}


def _inputs(cli: Invocation) -> dict[str, Any]:
    if (path := cli.args.inputs) is None:
        return {}
    from elsabro.model import documents

    name, code = "standard input" if path == "-" else path, "INVALID_INPUT"
    document = documents.parse(cli.read(path).encode(errors="surrogateescape"), name, code)
    hint = "Write a map from each input's name to its value."
    return documents.map_in(document, code, f"{name} holds no map of inputs.", hint)

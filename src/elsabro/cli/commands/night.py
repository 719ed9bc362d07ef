"""`night` and `report`."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line
from elsabro.cli.options import agent_option, at_most_one, count, dollars, sandbox_option
from elsabro.cli.parsing import FILE, command
from elsabro.cli.terminal.progress import progress
from elsabro.cli.views import night as views
from elsabro.cli.views import night_plan
from elsabro.cli.views.notices import warning
from elsabro.model.documents import MAX_BYTES
from elsabro.model.errors import BadInput
from elsabro.model.night import DEFAULT_MAX_USD, DEFAULT_PARALLEL, NightOptions, NightReport, Plan
from elsabro.project import Project


@command
@click.argument(
    "file", type=FILE, required=False, help="Tasks in Markdown, JSON or YAML; - is standard input."
)
@click.option("--task", "texts", multiple=True, metavar="TEXT", help="A task. It may be repeated.")
@click.option(
    "--max-usd",
    type=dollars,
    metavar="X",
    help=f"The most for the whole night (default: {DEFAULT_MAX_USD:g}).",
)
@click.option("--max-usd-each", type=dollars, metavar="X", help="The most for one task.")
@click.option("--until", metavar="TIME", help="Start no task after this time, such as 07:00.")
@click.option(
    "--parallel", type=count, metavar="N", help=f"Tasks at once (default: {DEFAULT_PARALLEL})."
)
@click.option("--detach", is_flag=True, help="Go on in the background, once the checks are made.")
@click.option("--dry-run", is_flag=True, help="Only list the tasks.")
@click.option("--retry", is_flag=True, help="Queue anew the tasks that came to nothing.")
@click.option("--stop", is_flag=True, help="Halt the night, and leave it ready to go on.")
@click.option("--allow-red", is_flag=True, help="Start although the checks fail already.")
@click.option("--accept-verified", is_flag=True, help="Keep work whose verdict is verified.")
@click.option("--base", metavar="REF", help="Where the tasks' branches begin (default: HEAD).")
@click.option("--flow", type=FILE, metavar="FLOW", help="A flow with the input `task`.")
@agent_option
@sandbox_option
@click.option("--remote", is_flag=True, help="Hand the tasks to a cluster's workers.")
async def night(
    cli: Invocation,
    file: str | None,
    texts: Sequence[str],
    detach: bool,
    dry_run: bool,
    stop: bool,
    no_sandbox: bool,
    **given: Any,
) -> int:
    at_most_one(detach=detach, dry_run=dry_run, stop=stop)
    options = NightOptions(sandbox=not no_sandbox, **given)
    if options.parallel == 0:
        raise BadInput("USAGE", "With --parallel 0 no task would start.", "Give 1 or more.")
    if stop:
        if file or texts or options != NightOptions():
            raise BadInput("USAGE", "--stop takes no tasks and no other option.", "Give it alone.")
        return await _stop(cli)
    source = _piped(cli) if file == "-" else file
    async with cli.open(create=not dry_run and bool(source is not None or texts)) as project:
        nights = project.nights
        entries = nights.read(source, texts)
        plan = nights.plan(entries, options)
        if dry_run:
            cli.show(night_plan.as_json(plan), lambda _: night_plan.draw(cli, plan))
            return 0
        cli.err.print(*night_plan.draw(cli, plan), "")
        if plan.tasks:
            await _check(cli, project, plan)
            await nights.queue(entries, options)
            await (nights.detach() if detach else _watch(cli, project))
        else:
            await nights.fetch_branches()
        found = await project.report()
    if detach and plan.tasks:
        _show(cli, found, night_plan.good_night(cli))
        return 0
    _show(cli, found, views.draw(cli, found))
    return int(bool(plan.tasks and found.night and found.night.gave_up))


@command
@click.option("--since", metavar="TIME", help="All that was active since, such as 18:00 or 3d.")
@click.option("--markdown", is_flag=True, help="With summaries, for a chat or a CI summary.")
async def report(cli: Invocation, since: str | None, markdown: bool) -> None:
    at_most_one(json=cli.json, markdown=markdown)
    async with cli.open(create=False) as project:
        found = await project.report(since=since)
        if markdown:
            from elsabro.cli.views.night_markdown import draw

            _show(cli, found, draw(found, project.account))
        else:
            _show(cli, found, views.draw(cli, found))


def _show(cli: Invocation, found: NightReport, lines: Iterable[Line]) -> None:
    cli.show({"runs": found.runs, "usage": found.usage}, lambda _: lines)


def _piped(cli: Invocation) -> bytes:
    """Read standard input as bytes, so that a mistake in its encoding is found with its line."""
    if binary := getattr(cli.stdin, "buffer", None):
        return bytes(binary.read(MAX_BYTES + 1))
    return cli.stdin.read(MAX_BYTES + 1).encode(errors="surrogateescape")


async def _check(cli: Invocation, project: Project, plan: Plan) -> None:
    if not (sources := [one.source for one in plan.tasks if one.source]):
        return
    if sources[0].name == "develop" and (outdated := project.outdated_flow()):
        cli.err.print(warning(cli.pasteable(f"{outdated.message} {outdated.hint}")))
    with progress(cli) as say:
        say("Checking the agents, and running the checks on the starting files")
        baselines = await project.nights.check(plan)
    cli.err.print(*night_plan.ready(baselines), "")


async def _watch(cli: Invocation, project: Project) -> None:
    from elsabro.cli.terminal.night_watch import NightWatch

    with NightWatch(cli) as watch:
        try:
            await project.nights.carry_out(watch.update)
        except asyncio.CancelledError:
            watch.interrupted()
            raise


async def _stop(cli: Invocation) -> int:
    async with cli.open(create=False) as project:
        was_running = await project.nights.stop()
        found = await project.report()
    _show(cli, found, night_plan.stopped(cli, found) if was_running else ["No night is running."])
    return 0

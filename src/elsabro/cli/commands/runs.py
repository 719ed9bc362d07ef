"""`runs`, `status`, `logs` and `cancel`."""

from collections.abc import Iterable, Sequence
from itertools import starmap

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, brief, cost, status_word, table
from elsabro.cli.options import count, newest_run_argument, offset_option
from elsabro.cli.output import json_text
from elsabro.cli.parsing import command
from elsabro.cli.views.paging import fetch_limit, limit_option, show_page
from elsabro.cli.views.runs import report
from elsabro.model.incomplete import in_brief
from elsabro.model.status import RunStatus
from elsabro.model.text import question_title
from elsabro.model.views import RunSummary, log_entry


@command
@click.option(
    "--status",
    type=click.Choice(RunStatus, case_sensitive=False),
    multiple=True,
    metavar="STATUS",
    help="Only runs with this status.",
)
@limit_option
@offset_option
async def runs(
    cli: Invocation, status: Sequence[RunStatus], limit: int | None, offset: int
) -> None:
    async with cli.open(create=False) as project:
        found = await project.runs(limit=fetch_limit(cli, limit), offset=offset, status=status)
    none = "No run fits." if status or offset else "No runs yet."
    show_page(cli, found, lambda page: map(cli.out.fit, _run_table(page)), limit=limit, empty=none)


def _run_table(runs: Sequence[RunSummary]) -> Iterable[Line]:
    def row(run: RunSummary) -> Sequence[object]:
        asks = question_title(run.interrupts[0]) if run.interrupts else None
        why = asks or (run.error and run.error.message) or run.reason or in_brief(run.incomplete)
        when, spent = ago(run.updated_at), cost(run.usage, so_far=run.status is RunStatus.ACTIVE)
        title = "" if run.title == run.flow else brief(run.title, 50)
        return run.id, run.flow, title, status_word(run.status), when, spent, brief(why)

    return table(("run", "flow", "title", "status", "updated", "cost", "note"), map(row, runs))


@command
@newest_run_argument
@click.option("--at", type=count, metavar="N", help="As it was after event N of its log.")
async def status(cli: Invocation, run: str | None, at: int | None) -> None:
    async with cli.open(create=False) as project:
        await report(cli, project, run, at=at)


@command
@click.argument("run", help="An id, or the start of one.")
@click.option("--reason", help="Kept with the run.")
async def cancel(cli: Invocation, run: str, reason: str | None) -> None:
    async with cli.open(create=False) as project:
        await report(cli, project, await project.cancel(run, reason))


@command
@newest_run_argument
@click.option("-f", "--follow", is_flag=True, help="Go on for as long as a process has the run.")
@click.option(
    "--all", "everything", is_flag=True, help="Also the engine's own events, as JSON has."
)
async def logs(cli: Invocation, run: str | None, follow: bool, everything: bool) -> None:
    from elsabro.cli.views.logs import LogSummary, journal_line

    line_of = journal_line if everything else LogSummary().line
    async with cli.open(create=False) as project:
        follower = project.follower(project.newest() if run is None else run)
        async for page in follower.pages(follow=follow):
            cli.shown = True
            if cli.json:
                cli.out.write("".join([f"{json_text(log_entry(*one))}\n" for one in page]))
            else:
                cli.out.print(*filter(None, starmap(line_of, page)))
            if cli.out.gone:
                break

"""`review`, `revise` and `land`."""

from collections.abc import Sequence

import click
from msgspec import structs

from elsabro.cli.invocation import Invocation
from elsabro.cli.parsing import command
from elsabro.cli.terminal.progress import progress
from elsabro.cli.views import morning as views
from elsabro.model.views import RunSummary
from elsabro.project import Project

_SOME_LEFT = 5


@command
async def review(cli: Invocation) -> None:
    async with cli.open(create=False) as project:
        waiting = [one for one in (await project.report()).tasks if one.stage == "review"]
        if waiting and cli.can_ask:
            from elsabro.cli.terminal.review import Review

            await Review(cli, project).go_through(waiting)
        elif waiting:
            runs = [await _without_stale_verdict(project, one.run) for one in waiting]
            cli.show({"runs": runs}, lambda _: views.listing(cli, project, runs))
            return
        found = await project.report()
        cli.show({"runs": []}, lambda _: views.after_review(cli, found, reviewed=bool(waiting)))


async def _without_stale_verdict(project: Project, run: RunSummary) -> RunSummary:
    now = await project.status(run.id)
    return structs.replace(run, verdict=now.verdict, evidence=now.evidence)


@command
@click.argument("run", help="An id, or the start of one.")
@click.argument("text", required=False, help="What is to change (default: why it did not land).")
@click.option("--wait", is_flag=True, help="Stay until it waits for a review again.")
async def revise(cli: Invocation, run: str, text: str | None, wait: bool) -> None:
    async with cli.open(create=False) as project:
        with progress(cli) as say:
            say("Sending it back")
            revised = await project.revise(run, text, detach=not wait)
        if wait:
            cli.show(revised, lambda _: views.card(cli, project, revised))
        else:
            cli.show(revised, lambda _: views.sent_back(cli, revised))


@command
@click.argument("runs", nargs=-1, metavar="[RUN]...", help="Only these (default: all kept tasks).")
@click.option("--pr", is_flag=True, help="Push each branch and open a pull request; do not merge.")
async def land(cli: Invocation, runs: Sequence[str], pr: bool) -> int:
    async with cli.open(create=False) as project:
        with progress(cli) as say:
            done = await project.land(runs, pr=pr, on_progress=say)
        found = await project.report()
    cli.show(done.as_json(), lambda _: views.landing(cli, done, found))
    return _SOME_LEFT if done.left else 0

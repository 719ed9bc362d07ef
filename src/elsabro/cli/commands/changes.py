"""`diff` and `pull`."""

from typing import Literal

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.options import at_most_one, branch_option, newest_run_argument
from elsabro.cli.parsing import command
from elsabro.cli.views import changes as views
from elsabro.model.errors import BadInput


@command
@newest_run_argument
@click.option("--stat", is_flag=True, help="Only count each file's added and removed lines.")
@click.option("--question", metavar="ID", help="Those of the parallel branch that asks this.")
async def diff(cli: Invocation, run: str | None, stat: bool, question: str | None) -> None:
    async with cli.open(create=False) as project:
        if run is not None and question is not None:
            asked = await project.interrupts.show(question)
            if asked.run_id != project.find(run):
                message = f"{asked.id} is a question of {asked.run_id}, and not of {run}."
                raise BadInput("USAGE", message, "Leave out RUN.")
        found = await project.diff(run, question=question)
    if cli.json or stat:
        cli.show({"files": found.files}, lambda _: views.stat_lines(found.files))
    elif not cli.out.stream.isatty():
        cli.out.write(found.patch)
    elif found.files:
        cli.out.print(*views.patch_lines(found.patch.decode(errors="backslashreplace")))
    else:
        cli.out.print("No changes.")


@command
@click.argument("run", help="An id, or the start of one.")
@branch_option("Put the work on a git branch, and leave your checkout alone.")
@click.option("--ours", is_flag=True, help="In a merge conflict, keep your lines.")
@click.option("--theirs", is_flag=True, help="In a merge conflict, take the run's lines.")
@click.option("--both", is_flag=True, help="In a merge conflict, keep the lines of both.")
@click.option("--again", is_flag=True, help="Also merge what an earlier pull brought.")
async def pull(
    cli: Invocation, run: str, branch: str | bool, ours: bool, theirs: bool, both: bool, again: bool
) -> None:
    at_most_one(ours=ours, theirs=theirs, both=both)
    favour: Literal["ours", "theirs", "both"] | None
    favour = "ours" if ours else "theirs" if theirs else "both" if both else None
    async with cli.open() as project:
        pulled = await project.pull(run, favour=favour, again=again, branch=branch)
    cli.show(pulled, lambda _: views.pulled(cli, pulled))

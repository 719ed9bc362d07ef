"""`interrupt list|show|respond|cancel|history`."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, get_args

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, brief, table
from elsabro.cli.options import assignment, at_most_one, run_filter_option
from elsabro.cli.parsing import Group
from elsabro.cli.views.paging import fetch_limit, limit_option, show_page
from elsabro.cli.views.questions import outcome, question_lines
from elsabro.cli.views.runs import report, title_cell
from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Interrupt, QuestionType
from elsabro.model.text import question_title
from elsabro.model.views import Run
from elsabro.project import Project

Assignments = Sequence[tuple[str, str]]

interrupt = Group()

_id_argument = click.argument("id", help="A question's id, or the start of one.")


@interrupt.command("list")
@run_filter_option
@limit_option
async def list_open(cli: Invocation, run: str | None, limit: int | None) -> None:
    """List the open questions, oldest first."""

    def view(page: Sequence[Interrupt]) -> Iterator[Line]:
        rows = [
            (
                q.id,
                q.run_id,
                title_cell(project, q.run_id),
                q.type,
                q.expires_at and ago(q.expires_at),
                _title(q),
            )
            for q in page
        ]
        yield from map(
            cli.out.fit, table(("id", "run", "title", "type", "expires", "question"), rows)
        )
        yield cli.suggest("\nRead one with", "interrupt", "show", page[0].id)

    async with cli.open(create=False) as project:
        found = await project.interrupts.list(run, limit=fetch_limit(cli, limit))
        show_page(cli, found, view, limit=limit, empty="No question is open.")


@interrupt.command
@_id_argument
async def show(cli: Invocation, id: str) -> None:
    """Show a question in full."""
    async with cli.open(create=False) as project:
        cli.show(await project.interrupts.show(id), partial(question_lines, cli))


@interrupt.command
@_id_argument
@click.argument("option", required=False, help="On a terminal, leave it out to be asked.")
@click.option(
    "--field",
    type=assignment,
    multiple=True,
    metavar="NAME=VALUE",
    help="A field's value; never a secret.",
)
@click.option(
    "--field-file",
    type=assignment,
    multiple=True,
    metavar="NAME=PATH",
    help="A field's value from a file; - is standard input.",
)
@click.option("--no-resume", is_flag=True, help="Only record the answer.")
@click.option("--wait", is_flag=True, help="Stay until later questions are answered too.")
async def respond(
    cli: Invocation,
    id: str,
    option: str | None,
    field: Assignments,
    field_file: Assignments,
    no_resume: bool,
    wait: bool,
) -> int:
    """Answer a question and carry its run on."""
    from elsabro.cli.terminal.watching import conclude, watch

    at_most_one(no_resume=no_resume, wait=wait)
    async with cli.open(create=False) as project:
        question = await project.interrupts.show(id)
        project.interrupts.check_answerable(question)
        fields: dict[str, Any] = _fields(cli, question, field, field_file)
        answer, fields = (
            (option, fields) if option is not None else await _ask(cli, project, question, fields)
        )
        if no_resume:
            await project.interrupts.answer(question.id, answer, fields)
            await report(cli, project, question.run_id)
            return 0

        async def work(stay: bool) -> Run:
            return await project.respond(question.id, answer, fields, wait=stay)

        run = await watch(cli, project, question.run_id, work, wait=wait, answering=question.id)
        return await conclude(cli, project, run)


@interrupt.command
@_id_argument
@click.option("--reason", help="Kept with the question.")
async def cancel(cli: Invocation, id: str, reason: str | None) -> None:
    """Close a question and end its run."""
    async with cli.open(create=False) as project:
        await report(cli, project, await project.interrupts.cancel(id, reason))


@interrupt.command
@run_filter_option
@click.option("--type", type=click.Choice(get_args(QuestionType)), help="Only those of this type.")
@limit_option
async def history(
    cli: Invocation, run: str | None, type: QuestionType | None, limit: int | None
) -> None:
    """List the latest questions, oldest first."""

    def view(page: Sequence[Interrupt]) -> Iterable[Line]:
        rows = [
            (q.id, title_cell(project, q.run_id), q.type, ago(q.created_at), outcome(q), _title(q))
            for q in page
        ]
        return map(
            cli.out.fit, table(("id", "title", "type", "asked", "outcome", "question"), rows)
        )

    async with cli.open(create=False) as project:
        found = await project.interrupts.history(run, type=type, limit=fetch_limit(cli, limit))
        show_page(cli, found, view, limit=limit, empty="No such question was asked.", last=True)


def _title(question: Interrupt) -> str:
    return brief(question_title(question))


async def _ask(
    cli: Invocation, project: Project, question: Interrupt, given: dict[str, str]
) -> tuple[str, dict[str, Any]]:
    """Get the option, and the fields that are not given, from the person at the terminal."""
    if not cli.can_ask:
        hint = f"Choose one of: {', '.join(option.id for option in question.options)}."
        raise BadInput("INVALID_OPTION", "No option is given, and no terminal to ask on.", hint)
    from elsabro.cli.terminal.question_prompt import Declined, ask

    try:
        while not (reply := await ask(cli, project, question, given)):
            project.interrupts.check_open(await project.interrupts.show(question.id))
    except Declined:
        raise asyncio.CancelledError from None
    return reply


def _fields(
    cli: Invocation, question: Interrupt, given: Assignments, files: Assignments
) -> dict[str, str]:
    fields = dict(given)
    for field in question.display.fields:
        if field.type == "secret" and field.id in fields:
            raise BadInput(
                "SECRET_IN_ARGUMENT",
                f"{field.id!r} is a secret, and arguments show in process lists and shell history.",
                f"Give it with --field-file {field.id}=PATH, or - for standard input.",
            )
    if [path for _, path in files].count("-") > 1:
        hint = "Put the others in files."
        raise BadInput("USAGE", "Only one field can come from standard input.", hint)
    # The line end that `echo` and editors add is no part of the value.
    read = {name: cli.read(path) for name, path in files}
    return fields | {
        name: text.removesuffix("\n").removesuffix("\r") for name, text in read.items()
    }

"""Rendering a question. Nothing in it is ever truncated."""

from collections.abc import Iterator

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, styled, table
from elsabro.model.interrupts import Interrupt
from elsabro.model.text import (
    answer_command,
    at_deadline,
    field_traits,
    label_of,
    outline_text,
    question_sections,
    question_title,
)

_TONES = {"Warning": "yellow", "Errors": "red", "Changed since this was asked": "yellow"}


def question_lines(cli: Invocation, question: Interrupt) -> Iterator[Line]:
    """Render a question, with the command that answers it or with its outcome."""
    about = f"  {question.type} {question.id} of {question.run_id}"
    yield [
        styled("? ", "bold yellow"),
        styled(question_title(question), "bold"),
        styled(about, "dim"),
    ]
    for line in (*body(question), *_field_lines(question), *option_lines(question)):
        yield ["  ", *line]
    if question.status != "pending":
        yield [styled("Outcome: ", "bold"), outcome(question)]
        yield from [outline_text(question.data, "  ")] if question.data else []
        return
    if when := deadline(question):
        yield styled(f"  {when}", "dim")
    command = cli.command() + answer_command(question).removeprefix("elsabro")
    yield ["Answer with:\n  ", styled(command, "cyan")]


def how_to_see_changes(cli: Invocation, question: Interrupt) -> Line:
    """Suggest the diff of the run, or of the parallel branch, that asks a question."""
    return cli.suggest("See the changes so far with", "diff", "--question", question.id)


def body(question: Interrupt) -> Iterator[list[str]]:
    """Render the sections between the title and the fields, line by line for indenting."""
    for heading, value in question_sections(question).items():
        tone = _TONES.get(heading, "")
        if heading:
            yield [styled(heading, f"bold {tone}")]
        for text in outline_text(value, "  " if heading else "").split("\n"):
            yield [styled(text, tone)]


def _field_lines(question: Interrupt) -> Iterator[list[str]]:
    rows = []
    for field in question.display.fields:
        label = f"{field.label} " if field.label else ""
        rows.append((f"  {field.id}", [label, styled(f"({field_traits(field)})", "dim")]))
    if rows:
        yield [styled("Fields", "bold")]
        yield from map(list, table((), rows))


def option_lines(question: Interrupt) -> Iterator[list[str]]:
    yield [styled("Options", "bold")]
    rows = [
        (
            styled(f"  {option.id}", "red" if option.style == "danger" else "cyan"),
            [
                label_of(option),
                styled(f"  {option.description}" if option.description else "", "dim"),
            ],
        )
        for option in question.options
    ]
    yield from map(list, table((), rows))


def deadline(question: Interrupt) -> str | None:
    if question.expires_at is None:
        return None
    at = f"{question.expires_at.astimezone():%Y-%m-%d %H:%M %Z}"
    return f"With no answer {ago(question.expires_at)} ({at}), {at_deadline(question)}."


def outcome(question: Interrupt) -> str:
    """Say in a few words how a question was closed."""
    if question.timed_out:
        return f"expired: {question.response or 'cancelled'}"
    if question.response:
        return f"{question.response}, by {question.answered_by}"
    reason = question.cancel_reason
    return (
        f"{question.status}: {reason}" if reason and reason != question.status else question.status
    )

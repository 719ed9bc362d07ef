"""The prompt for a question: a panel, a menu of its options, and then its fields."""

import asyncio
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import questionary
from msgspec import structs
from prompt_toolkit.application import create_app_session
from prompt_toolkit.input import create_input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.table import Column, Table

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, styled, width_of
from elsabro.cli.terminal.keyboard import Keyboard
from elsabro.cli.terminal.screen import rich_text
from elsabro.cli.views.questions import body, deadline, how_to_see_changes, option_lines
from elsabro.model.answers import HIDDEN, STOPS, read_answer
from elsabro.model.errors import BadInput
from elsabro.model.interrupts import Display, Field, Interrupt
from elsabro.model.text import label_of, outline_text, printable, question_title
from elsabro.project import Project

Reply = tuple[str, dict[str, Any]]
"""An option and its fields."""

_POLL_SECONDS = 0.2
_STYLE = questionary.Style(
    [
        ("qmark", "fg:ansiyellow bold"),
        ("pointer", "fg:ansicyan bold"),
        ("highlighted", "fg:ansicyan bold noreverse"),
        ("selected", "noreverse"),
        ("answer", "fg:ansicyan nobold"),
        ("instruction", "fg:ansibrightblack"),
    ]
)


class Declined(Exception):
    """The person pressed Ctrl-C at the question."""


async def ask(
    cli: Invocation,
    project: Project,
    question: Interrupt,
    given: Mapping[str, str] | None = None,
    footer: Callable[[], str] = str,
) -> Reply | None:
    """Prompt for an answer. Return None if another answer or the deadline comes first.

    Fields that are `given` are not asked for. `footer` is a line beneath the menu, kept fresh.
    """
    with _prompting(cli):
        cli.err.console.print(_panel(question, cli.err.console.width))
        if question.display.files or question.workspace:
            cli.err.print(how_to_see_changes(cli, question))
        with patch_stdout():  # for what the steps of other branches print
            form = asyncio.create_task(_Form(cli, question, footer).fill(dict(given or {})))
            try:
                while not (await asyncio.wait([form], timeout=_POLL_SECONDS))[0]:
                    still_open = await project.interrupts.list(question.run_id)
                    if all(other.id != question.id for other in still_open):
                        return None
                return form.result()
            finally:
                form.cancel()
                await asyncio.wait([form])


async def ask_for_message(cli: Invocation) -> str:
    """Prompt for a line to tell the agents. It is empty if the person thinks better of it."""
    with _prompting(cli), patch_stdout():
        prompt = questionary.text("Tell the agents", instruction="(Enter sends)", style=_STYLE)
        try:
            typed: str = await prompt.application.run_async(handle_sigint=False)
        except (KeyboardInterrupt, EOFError):
            return ""
        return typed.strip()


@contextmanager
def _prompting(cli: Invocation) -> Iterator[None]:
    keyboard, keys = Keyboard(cli.stdin), create_input(cli.stdin)
    depth = ColorDepth.DEPTH_4_BIT if cli.err.colour else ColorDepth.DEPTH_1_BIT
    screen = Vt100_Output.from_pty(cli.err.stream, default_color_depth=depth)
    screen.enable_cpr = False  # it would wait for the terminal to say where its cursor is
    with keyboard.cbreak(), create_app_session(keys, screen):
        keyboard.discard_input()
        clear_typeahead(keys)
        yield


def _panel(question: Interrupt, width: int) -> Panel:
    blocks: list[list[Line]] = [[styled(question_title(question), "bold")], [*body(question)]]
    # The menu has one line for each option, which is not always room enough.
    if any(o.description or width_of(label_of(o)) > width - 6 for o in question.options):
        blocks.append([*option_lines(question)])
    if when := deadline(question):
        blocks.append([styled(when, "dim")])
    lines = [line for block in blocks if block for line in ("", *block)][1:]
    risky = question.display.warning or question.type == "error_recovery"
    return Panel(
        Group(*map(_hanging, lines)),
        title=f"{question.type.replace('_', ' ')} · {question.id}",
        title_align="left",
        border_style="red" if risky else "yellow",
        width=min(width, 100),
    )


def _hanging(line: Line) -> RenderableType:
    """Give a line a hanging indent, so that it wraps under its own start."""
    text = rich_text(line)
    lead = re.match(r" {0,12}(- )?", text.plain)
    if not (indent := lead and lead.end()):
        return text
    grid = Table.grid(Column(width=indent, no_wrap=True), Column(overflow="fold"))
    grid.add_row(text[:indent], text[indent:])
    return grid


class _Form:
    def __init__(self, cli: Invocation, question: Interrupt, footer: Callable[[], str]) -> None:
        self._cli, self._question, self._footer = cli, question, footer

    async def fill(self, values: dict[str, Any]) -> Reply:
        option = await self._option()
        for field in self._question.display.fields:
            if field.id not in values and self._wants(field, option):
                value = values[field.id] = await self._field(field, option)
                shown = HIDDEN if field.type == "secret" and value else outline_text(value)
                self._cli.err.print([f"  {field.label or field.id}  ", styled(shown, "cyan")])
        return option, values

    def _wants(self, field: Field, option: str) -> bool:
        if option in STOPS:
            return False
        can_modify = any(other.id == "modify" for other in self._question.options)
        return option == "modify" or field.required or not (can_modify and field.id == "feedback")

    async def _option(self) -> str:
        options = self._question.options
        # Enter alone never does what is marked as dangerous.
        first = min(options, key=lambda option: (option.style == "danger", not option.recommended))
        labels = {option.id: label_of(option) for option in options}
        return await self._menu("Your answer", labels, first.id)

    async def _field(self, field: Field, option: str) -> str:
        label = field.label or field.id
        default = "" if field.default is None else outline_text(field.default)
        if field.type in ("select", "boolean"):
            labels = {o: o for o in field.options} or {"yes": "yes", "no": "no"}
            labels |= {} if field.required or default else {"": "(leave it out)"}
            start = {"true": "yes", "false": "no"}.get(default) if field.type == "boolean" else None
            return await self._menu(label, labels, start or default or next(iter(labels)))
        needed = field.required or (option, field.id) == ("modify", "feedback")
        note = f"(default: {default})" if default else "" if needed else "(optional)"
        prompt = questionary.password if field.type == "secret" else questionary.text
        check = partial(self._check, field, option)
        typed = await self._run(
            prompt(printable(label), instruction=note or None, validate=check, style=_STYLE)
        )
        return typed or ("" if field.default is None else str(field.default))

    def _check(self, field: Field, option: str, typed: str) -> bool | str:
        alone = structs.replace(self._question, display=Display(fields=[field]))
        try:
            read_answer(alone, option, {field.id: typed})
        except BadInput as error:
            return "This is required." if error.code == "MISSING_FIELD" else error.hint or False
        return True

    async def _menu(self, title: str, labels: dict[str, str], start: str) -> str:
        choices = [questionary.Choice(printable(brief(v, 200)), k) for k, v in labels.items()]
        return await self._run(
            questionary.select(
                printable(title),
                choices,
                default=next((choice for choice in choices if choice.value == start), None),
                pointer="❯",
                instruction="(↑↓ Enter; Ctrl-C: later)",
                style=_STYLE,
            )
        )

    async def _run(self, prompt: questionary.Question) -> str:
        app = prompt.application
        foot = FormattedTextControl(lambda: [("class:instruction", printable(self._footer()))])
        app.layout = Layout(
            HSplit([app.layout.container, Window(foot, height=1)]), app.layout.current_window
        )
        app.erase_when_done, app.refresh_interval = True, 0.5
        try:
            return str(await app.run_async(handle_sigint=False, set_exception_handler=False))
        except (KeyboardInterrupt, EOFError):
            raise Declined from None

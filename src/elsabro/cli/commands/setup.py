"""`init`, `agents`, `doctor` and `completion`."""

from collections.abc import Iterator
from typing import Any

import click

from elsabro import project as projects
from elsabro.cli.completion import SHELLS, completer
from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, styled, table
from elsabro.cli.parsing import command
from elsabro.cli.views.notices import warning
from elsabro.model.setup import Initialized

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@command
@click.option("--test", metavar="COMMAND", help="Runs the tests; by default it is found.")
@click.option("--flow", is_flag=True, help="Also write a copy of the develop flow, to edit.")
async def init(cli: Invocation, test: str | None, flow: bool) -> None:
    def view(done: Initialized) -> Iterator[Line]:
        inputs = ["-i", "task=what to change"]
        yield f"Wrote {done.config}." if done.created else f"{done.config} is left as it is."
        if done.test_command:
            yield f"The tests run with: {done.test_command}"
        else:
            yield "No test command was found: set `checks.test` there, or give one with each run."
            inputs += ["-i", "test=your test command"]
        if done.removed:
            yield f"Removed {done.removed}, an unedited copy of an older `develop`."
        if outdated := project.outdated_flow():
            yield warning(f"{outdated.message} {outdated.hint}")
        elif done.flow:
            yield f"`develop` is this project's own copy, {done.flow}."
        yield cli.suggest("\nCheck this machine with", "doctor")
        yield cli.suggest("Then start a run with", "run", "develop", *inputs)

    async with cli.open(create=False) as project:
        cli.show(project.init(test, flow=flow), view)


@command
async def agents(cli: Invocation) -> None:
    def view(listed: list[dict[str, Any]]) -> Iterator[Line]:
        rows = [
            (
                styled(agent["name"], "bold"),
                *(agent.get(key) for key in ("backend", "model", "access", "origin")),
                styled(agent["problem"], "red")
                if agent["problem"]
                else brief(agent.get("description", "")),
            )
            for agent in listed
        ]
        headings = ("agent", "back end", "model", "access", "from", "about")
        yield from map(cli.out.fit, table(headings, rows))

    async with cli.open(create=False) as project:
        cli.show(project.definitions.agents(), view)


@command
@click.option("--notify", is_flag=True, help="Also send a test notice.")
async def doctor(cli: Invocation, notify: bool) -> None:
    def view(_: object) -> Iterator[Line]:
        width = max(len(check.name) for check in checks)
        for check in checks:
            text = "\n".join(filter(None, [check.message, cli.pasteable(check.hint or "")]))
            indented = text.replace("\n", "\n" + " " * (width + 4))
            yield [
                styled(*_MARKS[check.status]),
                " ",
                styled(check.name.ljust(width + 2), "bold"),
                indented,
            ]

    checks = await projects.doctor(cli.root or ".", search=cli.root is None, notify=notify)
    cli.show({"ok": all(check.status != "problem" for check in checks), "checks": checks}, view)


@command
@click.argument("shell", type=click.Choice(SHELLS))
async def completion(cli: Invocation, shell: str) -> None:
    cli.show(completer(shell).source(), lambda script: [script])

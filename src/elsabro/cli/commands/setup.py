"""`init`, `agents`, `doctor` and `completion`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from elsabro.cli.completion import SHELLS, completer
from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, styled, table
from elsabro.cli.parsing import command
from elsabro.model.errors import ElsabroError
from elsabro.model.values import plain

if TYPE_CHECKING:
    from elsabro.api.init import Initialized

_MARKS = {"ok": ("✓", "green"), "warning": ("!", "yellow"), "problem": ("✗", "red")}


@command
@click.option("--test", metavar="COMMAND", help="Runs the tests; by default it is found.")
async def init(cli: Invocation, test: str | None) -> None:
    from elsabro.api.init import init as initialize

    def view(done: "Initialized") -> Iterator[Line]:
        inputs = ["-i", "task=what to change"]
        if not done.created:
            yield f"{done.flow} is there already, and is left as it is."
        elif done.test_command:
            yield f"Wrote {done.flow}. It runs the tests with: {done.test_command}"
        else:
            yield f"Wrote {done.flow}. No test command was found: give one there, or with each run."
            inputs += ["-i", "test=your test command"]
        yield cli.suggest("\nCheck this machine with", "doctor")
        yield cli.suggest("Then start a run with", "run", "develop", *inputs)

    async with cli.open(create=False) as project:
        cli.show(initialize(project.root, test), view)


@command
async def agents(cli: Invocation) -> None:
    from elsabro.agents.registry import Registry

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
        entries = Registry(project.root, project.settings).listing()
    listed = [
        {"name": entry.name, "origin": entry.origin, "problem": entry.problem}
        # `env` may hold keys.
        | {key: value for key, value in (plain(entry.spec) or {}).items() if key != "env"}
        for entry in entries
    ]
    cli.show(listed, view)


@command
async def doctor(cli: Invocation) -> None:
    from elsabro.api.doctor import check_machine, check_project, check_store, problem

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

    checks = [*check_machine()]
    try:
        async with cli.open(create=False) as project:
            checks += check_project(project.runtime)
            checks.append(check_store(await project.checkpoints.verify()))
    except ElsabroError as error:
        checks.append(problem("project", error))
    cli.show({"ok": all(check.status != "problem" for check in checks), "checks": checks}, view)


@command
@click.argument("shell", type=click.Choice(SHELLS))
async def completion(cli: Invocation, shell: str) -> None:
    cli.show(completer(shell).source(), lambda script: [script])

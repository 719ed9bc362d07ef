"""`run --dry-run`: the path that a flow takes."""

from collections.abc import Iterator

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, status_word, styled, table
from elsabro.cli.terminal.watching import exit_code
from elsabro.cli.views.runs import ending
from elsabro.cli.views.steps import mark_of
from elsabro.model.run_requests import Start
from elsabro.model.status import NodeStatus
from elsabro.model.values import plain


async def show_dry_run(cli: Invocation, request: Start, stubs: str | None) -> int:
    def view(_: object) -> Iterator[Line]:
        yield [status_word(run.status), " ", styled(run.flow, "bold"), " (dry run)"]
        rows = [
            (
                ["  " * (step.depth + 1), mark_of(step.status), " ", step.node],
                styled(step.type, "dim"),
                styled("" if step.status is NodeStatus.COMPLETE else step.status.lower(), "dim"),
                styled(", ".join(step.answers), "cyan"),
            )
            for step in result.path
        ]
        yield from table((), rows)
        yield from ending(cli, run)
        yield styled("\nNo agent or command was started, and nothing was changed.", "dim")

    async with cli.open(create=False) as project:
        result = await project.dry_run(request, stubs)
    run = result.run
    cli.show({**plain(run), "path": result.path}, view)
    return exit_code(run)

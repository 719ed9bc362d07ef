"""`demo`: a small night and its morning, with no key and no set-up."""

import os
from collections.abc import Callable, Iterator, Sequence

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, styled, table
from elsabro.cli.parsing import command
from elsabro.cli.terminal.night_watch import NightWatch
from elsabro.cli.terminal.progress import progress
from elsabro.cli.terminal.review import Review
from elsabro.cli.views import morning, night
from elsabro.model.night import NightOptions, Standing
from elsabro.project import Project

_ACTS = 5


@command
async def demo(cli: Invocation) -> None:
    from elsabro.demo import FLOW, MODULES, TASKS, make_project

    say = (cli.err if cli.json else cli.out).print
    os.environ.pop("ELSABRO_STORE", None)  # a team's store is no place for it
    root = make_project()
    cli.root = str(root)
    say(
        _act(1, "A scratch repository, and a list of tasks"),
        styled(root, "dim"),
        f"The code is {len(MODULES)} modules of Python's standard library. There is no model:",
        "ruff does three of the tasks, and two agents are scripted to misbehave.",
        "  The agent of “Speed up difflib” does nothing, and says that it is done.",
        "  The agent of “Stop median from raising” deletes the test that would fail.",
        _act(2, f"elsabro night {TASKS}"),
    )
    async with cli.open(config={"notify": {"urls": []}}) as project:
        # Its agents are its own scripts, and it must also run where there is no sandbox.
        options = NightOptions(flow=FLOW, sandbox=False)
        await project.nights.queue(project.nights.read(root / TASKS), options)
        with NightWatch(cli) as watch:
            await project.nights.carry_out(watch.update)

        report = await project.report()
        say(_act(3, "elsabro report"), *night.draw(cli, report), _act(4, "elsabro review"))
        waiting = [one for one in report.tasks if one.stage == "review"]
        if cli.can_ask:
            await Review(cli, project).go_through(waiting)
        else:
            await _keep_the_verified(project, waiting, say)

        say(_act(5, "elsabro land"))
        with progress(cli) as on_progress:
            done = await project.land(on_progress=on_progress)
        report = await project.report()
        say(*morning.landing(cli, done, report), *_next_steps(cli))
    cli.show({"runs": report.runs, "usage": report.usage, **done.as_json()}, lambda _: ())


async def _keep_the_verified(
    project: Project, waiting: Sequence[Standing], say: Callable[[Line], None]
) -> None:
    say(styled("No terminal to ask on, so the demo keeps what is verified.", "yellow"))
    for run in (standing.run for standing in waiting):
        keep = run.verdict == "verified"
        await project.respond(run.interrupts[0].id, "approve" if keep else "reject", by="the demo")
        say([styled("✓ kept     ", "green") if keep else styled("✗ dropped  ", "red"), run.title])


def _act(number: int, title: str) -> Line:
    return ["\n" * (number > 1), styled(f"{number}/{_ACTS} ", "cyan"), styled(title, "bold")]


def _next_steps(cli: Invocation) -> Iterator[Line]:
    yield styled(
        "\nNo key was needed, and no model was used. For real work, with Claude Code:", "bold"
    )
    steps = [
        ("cd YOUR-REPOSITORY", ""),
        (f"{cli.program} doctor", "says what is missing, and how to get it"),
        (f"{cli.program} night TODO.md --detach", "works through a list while you sleep"),
        (f'{cli.program} run develop -i task="…"', "does one task while you watch"),
    ]
    yield from table((), [(styled(f"  {line}", "cyan"), styled(why, "dim")) for line, why in steps])

"""`demo`: the main job from start to finish, with no key and no set-up."""

import os
import sys
from collections.abc import Iterator

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, plural, styled, table
from elsabro.cli.parsing import command
from elsabro.cli.terminal.watching import conclude, watch
from elsabro.cli.views.changes import patch_lines, stat_lines
from elsabro.cli.views.runs import overview
from elsabro.cli.views.step_tree import StepTree
from elsabro.model.run_requests import Start
from elsabro.model.status import RunStatus
from elsabro.model.views import Run
from elsabro.model.workspaces import Diff
from elsabro.project import Project

_ACTS = 4


@command
async def demo(cli: Invocation) -> int | None:
    from elsabro.demo import FLOW, MODULES, check_clean, make_project

    def say(*lines: Line) -> None:
        (cli.err if cli.json else cli.out).print(*lines)

    os.environ.pop("ELSABRO_STORE", None)  # a team's store is no place for it
    root = make_project()
    cli.root = str(root)
    say(
        _act(1, "A scratch repository"),
        styled(root, "dim"),
        f"The code is {len(MODULES)} modules of Python's standard library.",
        f"The flow is .planning/flows/{FLOW}.yaml. Its agents are ruff, run as a command.",
        _act(2, "Analyse, ask you, fix in three workspaces, merge, verify"),
    )
    async with cli.open() as project:
        run = await _run(cli, project, FLOW)
        if run.status is not RunStatus.COMPLETE:
            return await conclude(cli, project, run)
        say("", *overview(cli, StepTree(*project.recount(run.id)), run))

        start = project.checkpoints.undo_point(run.id)
        assert start, "every run begins with a checkpoint"
        say(_act(3, "What the run has merged into the checkout"))
        say(*_changes(await project.diff(run.id)))

        say(_act(4, "Roll it all back"))
        restored = await project.checkpoints.restore(start, files_only=True)
        check_clean(root)
        files = plural(len(restored.checkout.changed), "file")
        say(
            f"Restored {start}: {files} changed back, and `git status` is clean.",
            cli.suggest("Undo that with", "checkpoint", "restore", restored.undo_checkpoint_id),
            *_next_steps(cli),
        )
    cli.show(run, lambda _: ())
    return None


async def _run(cli: Invocation, project: Project, flow: str) -> Run:
    started = await project.begin(Start(flow=flow, inputs={"python": sys.executable}))

    async def work(stay: bool) -> Run:
        run = await project.drive(started, wait=stay)
        while run.interrupts and not stay:
            question = run.interrupts[0]
            answer = question.options[0].id
            said = f"No terminal to ask on, so the demo answers its own gate: {answer}."
            cli.err.print(styled(said, "yellow"))
            run = await project.respond(question.id, answer, by="the demo")
        return run

    return await watch(cli, project, started.id, work)


def _act(number: int, title: str) -> Line:
    return ["\n" * (number > 1), styled(f"{number}/{_ACTS} ", "cyan"), styled(title, "bold")]


def _changes(diff: Diff) -> Iterator[Line]:
    """Render the counts of changed lines, and the first hunk as a sample."""
    yield from (*stat_lines(diff.files), "")
    yield from patch_lines(
        "\n@@".join(diff.patch.decode().split("\n@@")[:2]).split("\ndiff --git")[0]
    )
    yield styled("…", "dim")


def _next_steps(cli: Invocation) -> Iterator[Line]:
    yield styled(
        "\nNo key was needed, and no model was used. For real work, with Claude Code:", "bold"
    )
    steps = [
        ("cd YOUR-REPOSITORY", ""),
        (f"{cli.program} doctor", "says what is missing, and how to get it"),
        (f'{cli.program} run develop -i task="…"', "plans, asks you, builds, tests, reviews"),
    ]
    yield from table((), [(styled(f"  {line}", "cyan"), styled(why, "dim")) for line, why in steps])

"""`demo`: the main job from start to finish, with no key and no set-up."""

import os
import sys
from collections.abc import Iterator, Sequence

from msgspec import structs

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, plural, styled, table
from elsabro.cli.parsing import command
from elsabro.cli.terminal.watching import conclude, watch
from elsabro.cli.views import checkpoints as checkpoint_views
from elsabro.cli.views.runs import overview, tree_of
from elsabro.model.checkpoints import Delta, Difference, Patch
from elsabro.model.run_requests import Start
from elsabro.model.status import RunStatus
from elsabro.model.views import Run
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
        _act(2, "Analyse, ask you, fix in three isolated copies, merge, verify"),
    )
    async with cli.open() as project:
        run = await _run(cli, project, FLOW)
        if run.status is not RunStatus.COMPLETE:
            return await conclude(cli, project, run)
        say("", *overview(cli, tree_of(project, run.id), run))

        start = project.checkpoints.undo_point(run.id)
        assert start, "every run begins with a checkpoint"
        say(_act(3, "What changed since the run's first checkpoint"))
        difference = await project.checkpoints.diff(start)
        say(*_changes(difference, await project.checkpoints.patches(start)))

        say(_act(4, "Roll it all back"))
        restored = await project.checkpoints.restore(start, files_only=True)
        check_clean(root)
        files = plural(len(restored.files.changed), "file")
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


def _changes(difference: Difference, patches: Sequence[Patch]) -> Iterator[Line]:
    def count(patch: Patch, sign: str) -> str:
        return f"{sign}{sum(line[:1] == sign for line in patch.text.splitlines()[2:])}"

    rows = [(p.path, styled(count(p, "+"), "green"), styled(count(p, "-"), "red")) for p in patches]
    yield from table((), rows)
    for patch in patches[-1:]:
        header, first, *_ = patch.text.split("\n@@")
        yield ""
        files_alone = structs.replace(difference, execution=Delta(), graph=Delta(), state=Delta())
        yield from checkpoint_views.difference(
            files_alone, [Patch(patch.path, f"{header}\n@@{first}")]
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

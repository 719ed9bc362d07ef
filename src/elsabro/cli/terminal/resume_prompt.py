"""The prompt at which a person chooses between an unfinished run and a new one."""

from collections.abc import Iterator

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, brief, plural, status_word, styled, table
from elsabro.cli.terminal.keyboard import Keyboard
from elsabro.cli.views.notices import Choice, menu_line
from elsabro.cli.views.runs import overview
from elsabro.cli.views.step_tree import StepTree
from elsabro.model.progress import current_node, current_phase
from elsabro.model.state import RunState
from elsabro.model.text import outline_text, question_title
from elsabro.model.views import Run, describe
from elsabro.project import Project

_CHOICES = [Choice("r", "resume"), Choice("s", "show the state"), Choice("n", "start anew")]


async def wants_resume(cli: Invocation, project: Project, run_id: str) -> bool:
    tree, keyboard = StepTree(*project.recount(run_id)), Keyboard(cli.stdin)
    run = describe(tree.state)
    with keyboard.cbreak():
        cli.err.print(*_summary(cli, tree, run), "", menu_line(_CHOICES))
        while (key := await keyboard.choose("rsn")) == "s":
            cli.err.print("", *overview(cli, tree, run), *_values(tree), "", menu_line(_CHOICES))
    cli.err.print("")
    return key == "r"


def _summary(cli: Invocation, tree: StepTree, run: Run) -> Iterator[Line]:
    state, share, phase = tree.state, tree.progress(), current_phase(tree.state)
    asks = run.interrupts and f"It waits for an answer: {question_title(run.interrupts[0])}"
    why = (run.error and run.error.message) or run.reason or asks or "It was paused."
    inputs = ", ".join(f"{name}={outline_text(value)}" for name, value in state.inputs.items())
    facts = {
        "title": run.title != run.flow and run.title,
        "inputs": brief(inputs),
        "last activity": ago(state.updated_at),
        "phase": phase and (f"after {phase}" if _ended(state, phase) else phase),
        "step": current_node(state),
        "progress": f"{'' if share is None else f'{share:.0%}, '}{plural(tree.finished, 'step')} done",
        "why it stopped": brief(why, 200),
    }
    yield [styled(run.flow, "bold"), f" {run.id} is ", status_word(run.status), "."]
    rows = [(styled(f"  {name}", "dim"), fact) for name, fact in facts.items() if fact]
    yield from map(cli.err.fit, table((), rows))


def _ended(state: RunState, node: str) -> bool:
    return all(step.ended_at for step in state.steps.values() if step.node == node)


def _values(tree: StepTree) -> Iterator[Line]:
    for heading, values in (("Inputs", tree.state.inputs), ("Variables", tree.state.variables)):
        if values:
            yield from (styled(heading, "bold"), outline_text(values, "  "))

"""The questions that the engine asks by itself, and what the standard answers mean."""

from elsabro import durable
from elsabro.engine.questions import ask
from elsabro.engine.scope import current
from elsabro.model.answers import HOLDS, STOPS
from elsabro.model.errors import ElsabroError
from elsabro.model.events import RunStopped
from elsabro.model.interrupts import Answer, Display, Option, Progress, Question
from elsabro.model.keys import StepKey
from elsabro.model.status import SUCCEEDED, RunStatus
from elsabro.model.text import question_title

_SWITCHES = {
    "beforeDestructive": "before_destructive",
    "onCriticalError": "on_critical_error",
    "onHighRisk": "on_high_risk",
    "progressCheckpoints": "progress_checkpoints",
}
_MAX_UNATTENDED = 25
"""How often in one place a deadline may choose to try again, before the run waits for a person."""


class Skipped(Exception):
    """A person chose to go on without the step that failed."""


async def obey(answer: Answer) -> None:
    """Act on the answers that mean the same to every question, and return at any other.

    `reject`, `cancel`, `abort` and `stop` end the run. `manual` and `pause` wait for `resume`.
    """
    run = current().run
    if answer.response in STOPS:
        title = question_title(run.state.questions[answer.key].interrupt)
        who = "The unattended answer was" if answer.automatic else "The answer was"
        who = "The deadline chose" if answer.timed_out else who
        reason = f"{who} {answer.response!r}: {title}"
        retry = [answer.key] * answer.timed_out
        await run.end(RunStopped(RunStatus.CANCELLED, reason=reason, retry=retry))
    if answer.response in HOLDS:
        await _hold(answer)


async def _hold(answer: Answer) -> None:
    run = current().run
    asking = run.state.questions[answer.key]
    if run.state.resumed_seq < (asking.closed_seq or 0):
        title = question_title(asking.interrupt)
        await durable.park(answer.key, f"It waits for `elsabro resume {run.id}`: {title}")


def enabled(name: str) -> bool:
    """True if the run's settings switch on the automatic interrupt of this name."""
    return bool(getattr(current().run.settings.interrupts.auto_interrupts, _SWITCHES[name]))


def automatic(name: str, question: Question) -> Question | None:
    """An automatic interrupt as the flow wants it, or None if it is not to be asked."""
    reword = current().options.automatic
    if reword is not None:
        return reword(name, question)
    return question if enabled(name) else None


def destructive_question(what: str, why: str | None) -> Question:
    warning = f"{why}. " if why else ""
    return Question(
        type="confirmation",
        trigger="destructive_action",
        display=Display(
            title="Run this destructive step?",
            content=what,
            warning=f"{warning}A checkpoint cannot undo this.",
        ),
        options=[Option(id="confirm", label="Run it", style="danger"), Option(id="cancel")],
    )


def failure_question(error: ElsabroError, title: str | None = None) -> Question:
    node = current().node or "A step"
    unknown = error.code == "OUTCOME_UNKNOWN"
    return Question(
        type="error_recovery",
        trigger="outcome_unknown" if unknown else "critical_error",
        display=Display(
            title=title or (f"{node}: outcome unknown" if unknown else f"{node} failed"),
            content=error.hint,
            errors=[f"{error.code}: {error.message}"],
        ),
    )


async def confirm(question: Question | None, about: object, key: str | None = None) -> None:
    """Ask a confirmation, if there is one to ask. Return to go ahead, or raise `Skipped`.

    The answer holds only for as long as `about` stays the same.
    """
    if question is not None:
        answer = await ask(question, about=about, key=key)
        await obey(answer)
        if answer.response in ("skip", "modify"):
            raise Skipped


async def recover(question: Question) -> None:
    """Ask what to do about a failure. Returns to try again, or raises `Skipped`."""
    answer = await ask(question)
    await obey(answer)
    if answer.response == "skip":
        raise Skipped
    if answer.automatic and (StepKey(answer.key).last.visit or 1) % _MAX_UNATTENDED == 0:
        await _hold(answer)


def must_be_asked(error: ElsabroError) -> bool:
    """True for an error that goes to a person even where `onCriticalError` is off."""
    return error.code == "OUTCOME_UNKNOWN"


def progress_question(phase: str) -> Question | None:
    """What `progressCheckpoints` asks after a phase, if it is on."""
    run = current().run
    if not enabled("progressCheckpoints") and current().options.automatic is None:
        return None
    phases = [step for step in run.state.steps.values() if step.kind == "phase"]
    done = [*dict.fromkeys([*(s.node for s in phases if s.status in SUCCEEDED), phase])]
    planned = run.state.source.outline.nodes if run.state.source.outline else []
    remaining = [node.id for node in planned if node.type == "phase" and node.id not in done]
    display = Display(
        title=f"{phase} is done. Go on?", progress=Progress(completed=done, remaining=remaining)
    )
    question = Question(type="checkpoint", trigger="phase_complete", display=display)
    return automatic("progressCheckpoints", question)

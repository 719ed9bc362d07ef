"""A question that a flow file defines: filled in once, asked, and its answer read."""

from dataclasses import dataclass
from typing import NoReturn

import msgspec
from msgspec import Struct, structs

from elsabro.engine import questions
from elsabro.engine.scope import current
from elsabro.engine.steps import gates
from elsabro.flows.running import approvals
from elsabro.flows.running.frames import Frame
from elsabro.flows.running.visits import Jump, Visit
from elsabro.flows.schema import DISCARD, END, Ask, Leaf, Node, options_of, written
from elsabro.model import answers
from elsabro.model.errors import ElsabroError
from elsabro.model.events import RunStopped
from elsabro.model.interrupts import Answer, Display, Interrupt, Option, Progress, Question
from elsabro.model.status import RunStatus
from elsabro.model.templates import holds, render, render_text
from elsabro.model.values import Json, convert, digest

_ABOUT_FAILURES = ("on_error", "on_max_iterations", "onCriticalError")
"""The questions at which `modify` tries the failed node again, whatever its type."""


@dataclass(frozen=True, slots=True)
class Reply:
    """An answer that did not end the run. If it was to wait for `resume`, that has come."""

    response: str
    route: Jump | None
    """Where the option itself leads."""
    onward: Jump | None
    """The definition's `next`, if the answer is one that goes on."""
    feedback: str | None
    automatic: bool
    """True if no person chose it."""
    agent: str | None
    """The node that `modify` goes to. None if the question was stored without one."""

    @property
    def back(self) -> Jump:
        return Jump(None, "modify", self.feedback, agent=self.agent)

    @property
    def again(self) -> bool:
        return self.route is None and self.response in ("retry", "manual", "modify")

    @property
    def notes(self) -> tuple[str, ...]:
        return (self.feedback,) if self.feedback else ()


class _QuestionMemo(Struct, omit_defaults=True):
    """What a stored question was asked about."""

    about: str
    """The digest of its definition and its subject."""
    edition: str
    """The edition of the flow to which its answer is given."""
    agent: str | None = None


async def ask(
    visit: Visit,
    name: str,
    definition: Question,
    *,
    frame: Frame | None = None,
    shown: Display | None = None,
    about: Json = None,
) -> Reply | None:
    """Ask a question. Returns None if its condition is false, or the node finished without it.

    `shown` is displayed where the definition says nothing, and is no template. The answer holds
    for as long as the definition and `about` stay the same.
    """
    scope, frame = current(), frame or visit.frame
    run, program = scope.run, frame.program
    key = scope.next_key(f"@{name}")
    try:
        if not await _applies(visit, name, definition.condition, about, frame):
            return None
        await frame.fetch((definition, about))
        asking, memo = run.state.questions.get(key), run.state.memo(key, _QuestionMemo)
        subject, agent = digest([definition, about]), memo.agent if memo else None
        if asking and memo and (visit.finished or memo.about == subject):
            subject, question = memo.about, _as_asked(asking.interrupt, definition)
        elif visit.finished:
            return None
        else:
            question, asking = _filled(visit.node, definition, frame, shown), None
            agent = visit.frame.last_agent
            if agent is None and name not in _ABOUT_FAILURES:
                question = _without_modify(question)
            question = answers.complete(question)
    except ElsabroError as error:
        await _fail_closed(visit, error, key)
    if asking is None or asking.closed_seq is None:  # the answer will be given to this edition
        if question.type in answers.GATES:
            approvals.keep_edition(program)
        if memo != (present := _QuestionMemo(subject, program.body.edition, agent)):
            run.memo(key, _QuestionMemo).set(present)
    answer = await questions.ask(question, about=subject, key=key)
    return await _read(visit, name, question, answer, agent)


def _as_asked(asked: Interrupt, definition: Question) -> Question:
    default = definition.default if definition.default == asked.default else None
    offered = any(option.id == definition.unattended for option in asked.options)
    stored = {"display": asked.display, "options": asked.options, "default": default}
    stored["unattended"] = definition.unattended if offered else None
    return structs.replace(definition, type=asked.type, routes={}, condition=None, **stored)


def _filled(node: Node, definition: Question, frame: Frame, shown: Display | None) -> Question:
    question = fill(definition, frame, shown)
    if isinstance(node, Ask) and isinstance(node.options, str):
        question = structs.replace(question, options=_computed_options(node, frame))
    return question


def _without_modify(question: Question) -> Question:
    """Drop a `modify` that has no route, for a place where no agent could take the feedback."""
    options = [option for option in question.options if option.id != "modify" or option.next]
    default = question.default if any(o.id == question.default for o in options) else None
    if len(options) == len(question.options):
        return question
    return structs.replace(question, options=options, default=default)


async def _read(
    visit: Visit, name: str, question: Question, answer: Answer, agent: str | None
) -> Reply:
    response, feedback = answer.response, answer.data.get("feedback")
    route = next(option.next for option in question.options if option.id == response)
    if route is None or (route == END and response in answers.STOPS):
        await gates.obey(answer)
    passes = response not in (*answers.STOPS, "modify") and route != DISCARD
    approves = question.type in answers.GATES and passes
    if approves and (name == "after" or not isinstance(visit.node, Leaf)):
        memo = visit.frame.program.run.state.memo(answer.key, _QuestionMemo)
        assert memo, "it is set before the question is asked"
        approvals.passed(visit, answer.key, memo.edition, renews=isinstance(visit.node, Ask))
    visit.response, visit.data = response, answer.data
    if answer.automatic and route is None and response in ("retry", "modify"):
        visit.count_unattended()
    feedback = str(feedback) if response == "modify" and feedback else None
    return Reply(
        response,
        Jump(route, feedback=feedback) if route else None,
        Jump(answer.next_node) if answer.next_node and not route else None,
        feedback,
        answer.automatic,
        agent,
    )


async def applies(visit: Visit, condition: Json) -> bool:
    """Decide the condition of a node that is a question."""
    if visit.insisted or (condition is None and not visit.finished):
        return True
    try:
        return bool(await visit.decide("if", condition, holds, otherwise=True))
    except ElsabroError as error:
        await _fail_closed(visit, error, visit.step.key)


async def _applies(visit: Visit, name: str, condition: Json, about: Json, frame: Frame) -> bool:
    if condition is None or (visit.insisted and name == "before"):
        return True

    def evaluate(source: Json, names: Frame) -> bool:
        return holds(source[0], names)

    source = [condition, about]
    return bool(await visit.decide(f"{name}-if", source, evaluate, frame=frame, otherwise=True))


async def _fail_closed(visit: Visit, error: ElsabroError, key: str) -> NoReturn:
    """A question that cannot be asked ends the run, so that no `onError` or policy goes past it."""
    run = visit.frame.program.run
    if not error.origins:
        error.message = f"{visit.node.id}: {error.message}"
    if visit.finished is None:
        visit.step.fail(error)
    await run.end(RunStopped(RunStatus.FAILED, error=error.info, retry=[*error.origins, key]))


def _computed_options(node: Ask, frame: Frame) -> list[Option]:
    """Render the options of a `decision` that has a template for them. They take no routes."""
    value = render(node.options, frame)
    try:
        listed = convert(value, list[str | Option])
    except msgspec.ValidationError as error:
        message = f"`options` must be a list of ids or of options: {error}."
        raise ElsabroError("TEMPLATE_ERROR", message, "Correct the template.") from error
    return [Option(id=o) if isinstance(o, str) else structs.replace(o, next=None) for o in listed]


def fill(definition: Question, frame: Frame, shown: Display | None = None) -> Question:
    """Render a definition. Each option is given its route, so that a replay finds it stored."""

    def text(source: Json) -> str | None:
        return None if source is None else render_text(source, frame)

    def value(source: Json) -> Json:
        return render(source, frame)

    display = definition.display
    options = [
        structs.replace(
            option,
            label=text(option.label),
            description=text(option.description),
            recommended=bool(value(option.recommended)),
            next=definition.routes.get(option.id, option.next),
        )
        for option in options_of(definition)
    ]
    fields = [
        structs.replace(
            field,
            label=text(field.label),
            options=[render_text(choice, frame) for choice in field.options],
            default=(text if field.type in ("text", "select") else value)(field.default),
        )
        for field in display.fields
    ]
    filled = Display(
        text(display.title),
        value(display.content),
        value(display.data),
        text(display.warning),
        value(display.files),
        value(display.errors),
        value(display.attempts),
        display.progress and Progress(**value(written(display.progress))),
        fields,
    )
    if shown is not None:
        own = {key: value for key, value in written(filled).items() if value is not None}
        filled = structs.replace(shown, **own)
    return structs.replace(definition, display=filled, options=options, condition=None)


def recover(visit: Visit, reply: Reply, error: ElsabroError) -> None:
    """Act on an answer about a failure. Returns to try again."""
    if reply.again:
        visit.frame.feedback += reply.notes
        return
    visit.jump = reply.route or reply.onward
    if reply.route is None or reply.response == "skip":
        raise gates.Skipped
    raise error


def admit(visit: Visit, reply: Reply | None) -> None:
    """Act on an answer that stands before a node's work. Returns if the work is to run."""
    if reply is None or (reply.route and reply.route.to == visit.node.id):
        return
    if reply.route is None and reply.response not in ("modify", "skip"):
        visit.onward = reply.onward or visit.onward
        return
    visit.jump = reply.route or (reply.back if reply.response == "modify" else reply.onward)
    raise gates.Skipped

"""Asking a person. The task only awaits: when nothing else can move, the run is unloaded."""

import asyncio
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, NamedTuple, Protocol

from elsabro.durable.run import Run, append
from elsabro.durable.scope import Scope, current
from elsabro.durable.secrets import seal
from elsabro.durable.steps import await_cancellation, give_up
from elsabro.durable.tasks import park
from elsabro.model import answers
from elsabro.model.events import Asked, Closed, RunStopped
from elsabro.model.ids import InterruptId, TreeId, new_id
from elsabro.model.interrupts import Answer, Interrupt, Question
from elsabro.model.keys import StepKey
from elsabro.model.state import QuestionState, RunState
from elsabro.model.status import RunStatus
from elsabro.model.time import moment
from elsabro.store import interrupts


class Files(NamedTuple):
    """The files that a question is about."""

    tree: TreeId | None = None
    workspace: str | None = None
    """The key of the branch's workspace, if they are not the run's own."""


class QuestionHost(Protocol):
    """What the layer above does around one question."""

    async def prepare(self) -> Files:
        """Called before a new question is stored."""

    async def stored(self, interrupt: Interrupt) -> None:
        """Called once it is in the journal."""

    def scripted_answer(self, interrupt: Interrupt) -> tuple[str, dict[str, Any]] | None:
        """An option and its fields, if no person is to be asked."""

    def announce(self, interrupt: Interrupt) -> None: ...

    async def woken(self) -> None:
        """Called after a wait that this process sat out."""


async def ask(
    question: Question, host: QuestionHost, *, about: Any = None, key: str | None = None
) -> Answer:
    """Return the answer. If the question is cancelled the run ends, and this never returns.

    An answer holds only for the question that it was given to. Where the wording may differ on a
    replay, `about` identifies the question in its place. Branches that share a `key` share one
    question.
    """
    scope = current()
    run = scope.run
    key = key or scope.next_key("ask")
    question = answers.complete(question)
    earlier = run.state.questions.get(key)
    subject = question if about is None else about
    fingerprint = scope.fingerprint(subject, earlier.digest if earlier else None)
    if earlier and earlier.digest == fingerprint and earlier.interrupt.status == "superseded":
        await await_cancellation(run, key)
    since = run.clock.now()
    try:
        if not _is_valid(run, earlier, fingerprint):
            if run.stopping:
                raise asyncio.CancelledError
            await _post(scope, host, key, fingerprint, question)
        while run.state.questions[key].closed_seq is None:
            await park(key)
            await host.woken()
    except asyncio.CancelledError:
        if not run.stopping and not run.activity.is_parked(key):
            withdraw(run, [key], "superseded", "its branch was stopped")
            give_up(run, key, since)
        raise
    interrupt = run.state.questions[key].interrupt
    if interrupt.response is None:
        timed_out = interrupt.timed_out
        reason = (
            f"Nobody answered {interrupt.id} in time." if timed_out else interrupt.cancel_reason
        )
        await run.end(RunStopped(RunStatus.CANCELLED, reason=reason, retry=[key] * timed_out))
    if interrupt.id in run.secrets.by_question:
        run.secrets.passed.add(key)
    next_node = answers.route(question, interrupt.response)
    timed_out = interrupt.timed_out
    automatic = timed_out or interrupt.answered_by in (answers.UNATTENDED, answers.ACCEPT_VERIFIED)
    return Answer(interrupt.response, dict(interrupt.data), next_node, timed_out, key, automatic)


def _is_valid(run: Run, asking: QuestionState | None, fingerprint: str) -> bool:
    """True if the question was asked as it is now, and any secret in its answer can be read."""
    if asking is None or asking.digest != fingerprint or asking.interrupt.status == "superseded":
        return False
    interrupt = asking.interrupt
    secret = any(f.type == "secret" and f.id in interrupt.data for f in interrupt.display.fields)
    return not secret or interrupt.id in run.secrets.by_question


async def _post(
    scope: Scope, host: QuestionHost, key: str, fingerprint: str, question: Question
) -> None:
    run, settings = scope.run, scope.run.settings.interrupts
    files = await host.prepare()
    earlier = run.state.questions.get(key)
    if _is_valid(run, earlier, fingerprint):  # a sibling has asked it meanwhile
        return
    data: dict[str, Any] = {}
    if earlier and earlier.digest == fingerprint and earlier.interrupt.data:
        question, data = answers.for_its_secrets(question, earlier.interrupt)
    withdraw(run, [key], "superseded", "the question has changed")
    now = run.clock.now()
    timeout = settings.default_timeout if question.timeout is None else question.timeout
    deadline = moment(now + timeout) if timeout else None
    destructive = run.state.began_destructive(scope.key)
    interrupt = Interrupt(
        id=InterruptId(new_id("int")),
        run_id=run.id,
        type=question.type,
        node_id=question.node_id or scope.node,
        display=question.display,
        options=question.options,
        created_at=moment(now),
        expires_at=deadline if settings.enabled else moment(now),
        trigger=question.trigger,
        default=answers.default_at_expiry(question, settings, destructive=destructive),
        degraded=run.state.degraded(),
        tree=files.tree,
        workspace=files.workspace,
        data=data,
    )
    append(run, Asked(key, fingerprint, interrupt))
    interrupt = run.state.questions[key].interrupt  # with secrets redacted
    run.attach(lambda db: interrupts.insert(db, key, interrupt))
    await host.stored(interrupt)
    if automatic := _automatic_answer(run.state, question, interrupt, destructive=destructive):
        option, by = automatic
        data, _ = answers.read_answer(interrupt, option, {})
        deliver(run, [Closed(key, interrupt.id, "resolved", option, data, by=by, at=now)])
    elif not settings.enabled:
        deliver(run, filter(None, [answers.expiry(interrupt, key, now + 1)]))
    elif scripted := host.scripted_answer(interrupt):
        data, secrets = answers.read_answer(interrupt, *scripted)
        outcome = Closed(key, interrupt.id, "resolved", scripted[0], data, by="script", at=now)
        await run.flush()
        await run.store.write(lambda db: interrupts.close(db, outcome, seal(secrets)))
        deliver(run, [outcome])
    else:
        host.announce(interrupt)


def _automatic_answer(
    state: RunState, question: Question, asked: Interrupt, *, destructive: bool
) -> tuple[str, str] | None:
    """Return the option that the run may choose by itself, and the run option that allows it."""
    offered = {option.id for option in asked.options}
    if (
        state.source.autonomy.accept_verified
        and (asked.node_id, asked.type, asked.workspace) == (answers.ACCEPT, "approval", None)
        and state.evidence
        and state.evidence.verdict == "verified"
        and "approve" in offered
        and not any(field.required and field.default is None for field in asked.display.fields)
    ):
        return "approve", answers.ACCEPT_VERIFIED
    repeats = destructive and question.unattended == "retry"  # which only a person may ask for
    if state.unattended and question.unattended in offered and not repeats:
        return str(question.unattended), answers.UNATTENDED
    return None


def deliver(run: Run, outcomes: Iterable[Closed]) -> None:
    """Copy the outcomes of questions into the journal, and wake whoever waits for them."""
    questions = run.state.questions
    outcomes = list(outcomes)
    given = [*(q.interrupt.data for q in questions.values()), *(o.data for o in outcomes)]
    if any(answers.HIDDEN in data.values() for data in given):
        run.secrets.unlock(run.store.read(lambda db: interrupts.secrets_of(db, run.id)))
    for outcome in outcomes:
        run.attach(partial(interrupts.mark_delivered, outcome=outcome))
        asking = questions.get(outcome.key)
        if asking and asking.interrupt.id == outcome.id and asking.closed_seq is None:
            append(run, outcome)
            run.activity.wake(outcome.key)


def withdraw(
    run: Run, keys: Iterable[str], status: Literal["cancelled", "superseded"], reason: str
) -> None:
    """Close open questions that nothing waits for any more."""
    now, questions = round(run.clock.now(), 3), run.state.questions
    outcomes = [
        Closed(key, asking.interrupt.id, status, reason=reason, at=now)
        for key in keys
        if (asking := questions.get(key)) and asking.closed_seq is None
    ]
    if outcomes:
        deliver(run, outcomes)


def secret_answers() -> dict[str, str]:
    """The secret fields by name. Where several answers give one name, the nearest before wins."""
    scope = current()
    state, secrets, here = scope.run.state, scope.run.secrets, StepKey(scope.key)

    def nearness(key: str) -> tuple[bool, bool, int, int]:
        there, answered = StepKey(key), state.questions[key].closed_seq or 0
        is_rival = state.are_rivals(scope.key, key)
        return not is_rival, key in secrets.passed, here.shared_depth(there), answered

    given = {
        key: secrets.by_question[asking.interrupt.id]
        for key, asking in state.questions.items()
        if asking.interrupt.id in secrets.by_question
    }
    return {name: v for key in sorted(given, key=nearness) for name, v in given[key].items()}

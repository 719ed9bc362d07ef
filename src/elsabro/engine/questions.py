"""Asking a person. It only awaits: when nothing else can move, the driver unloads the run."""

import asyncio
from typing import Any

from elsabro.engine import checkpoints, files, mail, notify
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import Scope, current
from elsabro.engine.secrets import seal
from elsabro.engine.steps import await_cancellation, give_up
from elsabro.model import answers
from elsabro.model.events import Asked, Closed, RunStopped
from elsabro.model.ids import InterruptId, new_id
from elsabro.model.interrupts import Answer, Interrupt, Question
from elsabro.model.state import Asking, lineage
from elsabro.model.status import RunStatus
from elsabro.model.time import moment
from elsabro.store import interrupts


async def ask(question: Question, *, about: Any = None, key: str | None = None) -> Answer:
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
        if not _stands(run, earlier, fingerprint):
            if run.stopping:
                raise asyncio.CancelledError
            with run.busy():
                await _post(scope, key, fingerprint, question)
        while run.state.questions[key].closed_seq is None:
            await run.parking.park(key)
            run.may_be_edited = True
            if run.delivery:
                await run.delivery.after_waiting()
    except asyncio.CancelledError:
        if not run.stopping and key not in run.parking.keys:
            mail.withdraw(run, [key], "superseded", "its branch was stopped")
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
    return Answer(interrupt.response, dict(interrupt.data), next_node, interrupt.timed_out, key)


def secrets() -> dict[str, str]:
    """By name, as they hold here. Where several answers give one name, it is the nearest before."""
    scope = current()
    state, vault = scope.run.state, scope.run.secrets
    around = set(lineage(scope.key))

    def nearness(key: str) -> tuple[bool, bool, int, int]:
        shared = [outer for outer in lineage(key) if outer in around]
        # Only the key of a step has a "#" in its last part: an item's and a task's have none.
        fork = shared[0] if shared else ""
        ours, theirs = (k.removeprefix(fork).lstrip("/").split("/")[0] for k in (scope.key, key))
        node = next((s for k in shared if (s := state.steps.get(k)) and s.node), None)
        at_once = ours[:1] == theirs[:1] == "~" or (node is not None and node.kind == "foreach")
        rival = at_once and "#" not in ours + theirs
        return not rival, key in vault.passed, len(shared), state.questions[key].closed_seq or 0

    given = {
        key: vault.by_question[asking.interrupt.id]
        for key, asking in state.questions.items()
        if asking.interrupt.id in vault.by_question
    }
    return {name: v for key in sorted(given, key=nearness) for name, v in given[key].items()}


def _stands(run: LiveRun, asking: Asking | None, fingerprint: str) -> bool:
    if asking is None or asking.digest != fingerprint or asking.interrupt.status == "superseded":
        return False
    interrupt = asking.interrupt
    secret = any(f.type == "secret" and f.id in interrupt.data for f in interrupt.display.fields)
    return not secret or interrupt.id in run.secrets.by_question


async def _post(scope: Scope, key: str, fingerprint: str, question: Question) -> None:
    run, settings = scope.run, scope.run.settings.interrupts
    tree = own_tree = workspace = None
    if files.watched(run):
        tree = own_tree = await run.folder.record(run, "")
        if (folder := scope.options.folder.on_disk()) and folder.branch:
            own_tree, workspace = await scope.options.folder.record(run, ""), folder.branch
    if run.delivery:
        await run.delivery.before_waiting()
    if _stands(run, earlier := run.state.questions.get(key), fingerprint):  # a sibling was quicker
        return
    data: dict[str, Any] = {}
    if earlier and earlier.digest == fingerprint and earlier.interrupt.data:
        question, data = answers.for_its_secrets(question, earlier.interrupt)
    mail.withdraw(run, [key], "superseded", "the question has changed")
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
        tree=own_tree,
        workspace=workspace,
        data=data,
    )
    run.emit(Asked(key, fingerprint, interrupt))
    interrupt = run.state.questions[key].interrupt  # with secrets redacted
    run.journal.attach(lambda db: interrupts.insert(db, key, interrupt))
    if settings.persist_to_checkpoint:
        await checkpoints.save(run, "INTERRUPT", tree=tree, question=interrupt.id)
    test_double = run.runtime.test_double
    if not settings.enabled:
        mail.deliver(run, filter(None, [answers.expiry(interrupt, key, now + 1)]))
    elif test_double and (scripted := test_double.answer(interrupt)):
        data, secrets = answers.read_answer(interrupt, *scripted)
        outcome = Closed(key, interrupt.id, "resolved", scripted[0], data, by="script", at=now)
        await run.journal.commit()
        await run.runtime.store.write(lambda db: interrupts.close(db, outcome, seal(secrets)))
        mail.deliver(run, [outcome])
    else:
        notify.announce(run, interrupt)

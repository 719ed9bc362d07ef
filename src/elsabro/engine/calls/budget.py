"""The layers that hold a call to its run's budget, and the question that is asked at a limit."""

from typing import Any

from msgspec import structs

from elsabro import durable
from elsabro.contracts.budget import Reached
from elsabro.engine.calls.agents import agents_of
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.job import Job, Proceed
from elsabro.engine.calls.reservations import (
    BudgetReservation,
    budget_of,
    limit_reached,
    night_limit_reached,
    price_of,
)
from elsabro.engine.questions import ask
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.engine.steps import gates
from elsabro.model.errors import ElsabroError
from elsabro.model.events import BudgetSet, Closed
from elsabro.model.interrupts import Display, Field, Option, Question
from elsabro.model.night import OUT_OF_MONEY
from elsabro.model.policies import Budget
from elsabro.model.time import Duration

_ANSWERED = "budget-answers"
_TURNED_AWAY = ("RATE_LIMIT", "UNAVAILABLE")
_FIELDS = {"maxUsd": "max_usd", "maxCalls": "max_calls", "maxTokens": "max_tokens"}


async def with_budget(job: Job, proceed: Proceed) -> Outcome:
    """Ask a person while the run is at a limit, and then open the attempt's reservation."""
    run, attempt = job.run, job.attempt
    outcome_unknown = attempt.earlier is not None and current().options.irreversible
    if not (attempt.replayed or attempt.given_up or outcome_unknown):  # those call no agent
        await _make_room(job)
    attempt.reservation = BudgetReservation(
        run, attempt.key, job.call.agent, job.spec, agents_of(run).reservations
    )
    try:
        return await proceed(job)
    finally:
        attempt.reservation.close()


async def with_metering(job: Job, proceed: Proceed) -> Outcome:
    """Count the call on disk before it starts. One that its provider never served is refunded."""
    attempt = job.attempt
    try:
        await attempt.reservation.count()
        return await proceed(job)
    except BaseException as error:
        turned_away = isinstance(error, ElsabroError) and error.code in _TURNED_AWAY
        if not attempt.started or turned_away:
            attempt.reservation.refund()
        raise


async def _make_room(job: Job) -> None:
    """Return when the budget allows another call. All the branches that wait share one question."""
    run = job.run
    if night_limit_reached(run):
        await durable.park(current().key, OUT_OF_MONEY)
    while limit := limit_reached(run, price_of(run, job.call.agent, job.spec)):
        key = _question_key(run)
        answer = await ask(_question(limit), about=key, key=key)
        await gates.obey(answer)
        if key == _question_key(run):  # the first to hear of it
            name = run.state.questions[key].interrupt.display.data["name"]
            total = max(answer.data["limit"], 0)
            _set(run, {_FIELDS[name]: total if name == "maxUsd" else int(total)})


def set_budget(run: LiveRun, written: Budget, max_usd: float | None, max_calls: int | None) -> None:
    """Apply the limits that `resume` was given, which also answers an open budget question.

    `written` is the budget in the reloaded settings. Its limits apply where they were edited.
    """
    key, before = _question_key(run), structs.asdict(run.settings.budget)
    edited = {
        name: total for name, total in structs.asdict(written).items() if total != before[name]
    }
    given = {"max_usd": max_usd, "max_calls": max_calls}
    if not (totals := edited | {name: total for name, total in given.items() if total is not None}):
        return
    _set(run, totals)
    if question := run.state.open_questions().get(key):
        data = {"limit": getattr(budget_of(run), _FIELDS[question.display.data["name"]])}
        now = run.clock.now()
        durable.deliver(
            run, [Closed(key, question.id, "resolved", "raise", data, by="resume", at=now)]
        )


def _set(run: LiveRun, totals: dict[str, Any]) -> None:
    run.emit(BudgetSet(structs.replace(budget_of(run), **totals)))
    answered = run.memo(_ANSWERED, int)
    answered.set((answered.get() or 0) + 1)


def _question_key(run: LiveRun) -> str:
    return f"budget-question-{(run.state.memo(_ANSWERED, int) or 0) + 1}"


def _question(limit: Reached) -> Question:
    suggested = max(limit.limit * 2, limit.used + limit.needed if limit.needed else 0) or 1
    total = Field(id="limit", type="number", label=f"New {limit.name}", default=suggested)
    return Question(
        type="decision",
        trigger="budget",
        display=Display(
            title=f"The run has used {limit}. Raise its budget?",
            data={"name": limit.name, "limit": limit.limit, "used": limit.used},
            fields=[total],
        ),
        options=[Option(id="raise", label="Raise it"), Option(id="abort", label="End the run")],
        timeout=Duration(0),
    )

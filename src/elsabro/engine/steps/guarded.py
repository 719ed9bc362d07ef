"""The guarded step: what surrounds the work of a node, in a flow file and in Python alike.

    confirm it if it is destructive > recover from a CRITICAL error > retry > the work

The order and the conditions are here. How a question is worded, and where its answer may lead,
is up to a `Gatekeeper`.
"""

import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Self

from msgspec.structs import replace

from elsabro import durable
from elsabro.contracts.retry import backoff
from elsabro.durable import Container, note, sleep
from elsabro.engine import checkpoints
from elsabro.engine.scope import current
from elsabro.engine.steps import gates
from elsabro.model.errors import ElsabroError, Severity, StoreError
from elsabro.model.keys import lineage, parent_of
from elsabro.model.policies import RetryPolicy
from elsabro.model.state import RunState
from elsabro.model.status import SETTLED, NodeStatus
from elsabro.model.values import Json, plain

_MARKED = "The flow marks it as destructive"
_CONFIRMING_TRIGGERS = ("before", "destructive_action")


@dataclass(slots=True)
class Action:
    """A node's work, with what its guards need to know about it."""

    work: Callable[[], Awaitable[Any]]
    what: str
    """The work as a person is shown it."""
    request: object = None
    """All that the work would do, where `what` shows a part. An answer holds for no other."""
    danger: str | None = None
    """Why a checkpoint could not undo it, if that is so."""
    retry: RetryPolicy | None = None
    is_leaf: bool = True
    """False for work that is made of nodes, each of which guards its own calls."""

    def configured(self, destructive: bool, retry: RetryPolicy | None) -> Self:
        """Apply a node's `destructive` and `retry` options."""
        self.danger, self.retry = _MARKED if destructive else self.danger, retry
        return self


class Gatekeeper:
    """Asks a guarded step's questions in the engine's words. A flow file has a subclass."""

    __slots__ = ()

    @property
    def has_own_gate(self) -> bool:
        """True if the node's own question has taken the place of the confirmation."""
        return False

    async def admit(self, action: Action) -> None:
        """Ask what must be asked before the work. Return to run it, or raise `Skipped`."""
        if action.danger:
            question = gates.destructive_question(action.what, action.danger)
            await gates.confirm(gates.automatic("beforeDestructive", question), action.request)

    async def recover(self, error: ElsabroError) -> None:
        """Ask about a CRITICAL error. Return to try again, or raise `Skipped` or the error."""
        standard = gates.failure_question(error)
        question = gates.automatic("onCriticalError", standard)
        if question is None and not gates.must_be_asked(error):
            raise error
        await gates.recover(question or standard)


_STANDARD = Gatekeeper()


async def run_leaf(step: Container, action: Action, gatekeeper: Gatekeeper = _STANDARD) -> Json:
    """Run a guarded action inside `step`, and return its output: None if a person skipped it."""
    try:
        step.output = await run_guarded(action, gatekeeper)
    except gates.Skipped:
        step.status, step.output = NodeStatus.SKIPPED, None
    else:
        if step.kind in ("agent", "shell"):
            await checkpoints.after_call(step.kind)
    return step.output


async def run_guarded(action: Action, gatekeeper: Gatekeeper = _STANDARD) -> Any:
    """Run an action inside the present container. Raises `Skipped` if a person chose that."""
    await gatekeeper.admit(action)
    irreversible = action.danger or current().options.irreversible
    if irreversible and action.is_leaf:
        await _confirm_repetition(action, gatekeeper)
    while True:
        try:
            if action.danger:
                return await _irreversibly(action.work)
            if action.retry and not irreversible:
                return await _retrying(action.retry, action.work)
            return await action.work()
        except ElsabroError as error:
            # A store that has failed cannot hold a question, so its error stops the run instead.
            critical = error.severity is Severity.CRITICAL and not isinstance(error, StoreError)
            if not (critical and action.is_leaf):
                raise
            await gatekeeper.recover(error)


async def _confirm_repetition(action: Action, gatekeeper: Gatekeeper) -> None:
    """Ask again if `resume` is about to repeat a destructive call that failed.

    The question is stored beneath the call, so the next `resume` forgets the two together.
    """
    scope = current()
    state = scope.run.state
    repeated = state.forgotten_destructive(scope.key)
    if repeated is None or state.steps[scope.key].status in SETTLED:
        return
    call, started = repeated
    if not _confirmed_since(state, scope.key, started):
        standard = gates.destructive_question(action.what, "It ran before, and failed")
        question = gates.automatic("beforeDestructive", standard)
        if question is None and gatekeeper.has_own_gate:
            question = standard
        await gates.confirm(question, about=call, key=f"{call}/@repeat")


def _confirmed_since(state: RunState, key: str, seq: int) -> bool:
    """True if the gate of the step `key`, or of one around it, was passed after event `seq`."""
    around = set(lineage(key))
    return any(
        (asking.closed_seq or 0) > seq and asking.interrupt.trigger in _CONFIRMING_TRIGGERS
        for asked, asking in state.questions.items()
        if parent_of(asked) in around
    )


async def _irreversibly(work: Callable[[], Awaitable[Any]]) -> Any:
    """Have each call in `work` on disk before it starts, and never started again unasked."""
    scope = current()
    outer = scope.options
    scope.options = replace(outer, irreversible=True)
    try:
        return await work()
    finally:
        scope.options = outer


async def _retrying(policy: RetryPolicy, work: Callable[[], Awaitable[Any]]) -> Any:
    """Retry any failure that is not CRITICAL, unless that would repeat a destructive call."""
    with Container("retry", "retry") as attempts:
        attempt = 0
        while True:
            attempt += 1
            try:
                return await work()
            except ElsabroError as error:
                run, scheduled = attempts.scope.run, durable.memo("retry.scheduled", bool)
                replayed = scheduled.exists  # then the state also holds the later attempts
                if not replayed and run.state.began_destructive(attempts.key):
                    raise
                if attempt >= policy.attempts or error.severity is Severity.CRITICAL:
                    error.origins = (attempts.key,)
                    raise
                delay = backoff(policy, attempt, random.random())
                if not replayed:
                    scheduled.set(True)
                    info = plain(error.info)
                    note("retry.scheduled", attempt=attempt, delayMs=delay * 1000, error=info)
            await sleep(delay)

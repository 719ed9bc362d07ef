"""The two kinds of step.

`record` does something once. On a replay it returns, or raises, what was recorded.
`Container` names a stretch of code. On a replay the code runs again, over the steps inside it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Any, Self

from elsabro.engine.failures import as_error
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import CURRENT, Scope, ScopeOptions, current
from elsabro.model.errors import ElsabroError, ErrorInfo, StoreError
from elsabro.model.events import Note, StepFinished, StepStarted
from elsabro.model.state import Step
from elsabro.model.status import SETTLED, SUCCEEDED, NodeStatus
from elsabro.model.values import Json, to_json

CALLS = frozenset({"agent", "shell", "python"})
"""The kinds of step that act on the world."""


async def record(
    name: str,
    request: Any,
    action: Callable[[], Awaitable[Any]],
    *,
    kind: str = "effect",
    node: str | None = None,
    agent: str | None = None,
    key: str | None = None,
) -> Json:
    """Run `action` unless its outcome for this same `request` is recorded; return once it is.

    Whatever the action raises is recorded and raised as an `ElsabroError`, the first time as on
    every replay. `key` is for a caller that took its key beforehand, to look at the state.
    """
    scope = current()
    run, options = scope.run, scope.options
    key = key or scope.next_key(name)
    earlier = run.state.steps.get(key)
    fingerprint = scope.fingerprint(request, None if earlier is None else earlier.digest)
    if earlier is not None and earlier.digest == fingerprint:
        if earlier.status in SETTLED:
            return outcome(scope, earlier)
        if earlier.status is NodeStatus.CANCELLED:
            await await_cancellation(run, key)
    if run.stopping:
        raise asyncio.CancelledError
    destructive = options.irreversible and kind in CALLS
    start = StepStarted(key, kind, node, fingerprint, agent, options.listed, destructive)
    run.emit(start)
    run.working.add(key)
    token = CURRENT.set(Scope(run, key, options, node or scope.node, True))
    cause = None
    try:
        try:
            if destructive and earlier is not None and earlier.status not in SETTLED:
                raise _outcome_unknown(node or scope.node or name)
            # A new run is on disk, and so can be undone, before its first step does anything.
            if destructive or run.journal.number is None:
                await run.journal.commit()
            if options.folder is not run.folder and kind in CALLS:
                await options.folder.enter()
            run.emit(StepFinished(key, output=to_json(await action(), f"the result of {name}")))
        except (Exception, SystemExit) as raised:
            if isinstance(raised, StoreError):
                run.journal.fail(raised)
            if run.stopping:  # the stop is the likely cause, and no failure of the step
                raise asyncio.CancelledError from raised
            error = as_error(raised, "STEP_FAILED", name)
            if destructive and error.code == "TIMEOUT":
                error = _outcome_unknown(node or scope.node or name, f" {error.message}")
            cause = error.__cause__
            run.emit(StepFinished(key, NodeStatus.FAILED, error.output, error=error.info))
        await run.journal.commit()
    except asyncio.CancelledError:
        if not run.stopping and (status := run.state.steps[key].status) not in SUCCEEDED:
            if status is NodeStatus.FAILED:  # the flow never saw it fail, so a replay must not
                run.emit(start)
            run.emit(StepFinished(key, NodeStatus.CANCELLED))
            give_up(run, key, start.at)
        raise
    finally:
        CURRENT.reset(token)
        run.working.discard(key)
    return outcome(scope, run.state.steps[key], cause)


def give_up(run: LiveRun, key: str, since: float) -> None:
    """The flow has cancelled a call, as `wait_for` or a `TaskGroup` does, and goes on without it."""
    if run.state.source.kind == "python":
        run.remember(f"{key}/@given-up", [run.state.seq, run.clock.now() - since])


async def await_cancellation(run: LiveRun, key: str) -> None:
    """A replay must give the same call up, so it seems to take as long again. It starts only if
    the flow has not given it up by then, or if a person has since had the run retry a failure."""
    seq, seconds = run.state.memos.get(f"{key}/@given-up", (0, 0))
    if seq > run.state.retried_seq:
        with run.busy():
            await run.clock.sleep(seconds * 1.1 + 1)


def outcome(scope: Scope, step: Step, cause: BaseException | None = None) -> Json:
    """Return or raise what a settled step came to."""
    if step.error is not None:
        error = ElsabroError.from_info(step.error, step.output)
        error.origins = (step.key,)
        raise error from cause
    scope.last = step.key
    return step.output


def _outcome_unknown(name: str, why: str = "") -> ElsabroError:
    return ElsabroError(
        "OUTCOME_UNKNOWN",
        f"Outcome unknown: {name} is destructive, and it was stopped in the middle.{why}",
        "Check whether it took effect before you have it run again.",
    )


class Container:
    """`with Container(...) as step:` Set its `output`, and perhaps its `status`, before leaving.

    Its events are derived from the steps inside, so they ride with later commits and cost no sync.
    """

    def __init__(
        self,
        name: str,
        kind: str,
        *,
        node: str | None = None,
        agent: str | None = None,
        options: ScopeOptions | None = None,
    ) -> None:
        outer = self._outer = current()
        self.key, self.kind = outer.next_key(name), kind
        self.scope = Scope(
            outer.run, self.key, options or outer.options, node or outer.node, outer.in_step
        )
        self.output: Json = None
        self.status = NodeStatus.COMPLETE
        self.fallback: dict[str, Any] | None = None
        self.error: ErrorInfo | None = None
        """A failure that was let pass or handled, and so is not raised."""
        self._start = StepStarted(self.key, kind, node, None, agent, outer.options.listed)

    @property
    def recorded(self) -> Step | None:
        """What this step came to before, if this is a replay and it had settled."""
        step = self.scope.run.state.steps.get(self.key)
        return step if step is not None and step.status in SETTLED else None

    def __enter__(self) -> Self:
        if self.scope.run.stopping:
            raise asyncio.CancelledError
        if self.recorded is None:
            self.scope.run.emit(self._start)
        self._token = CURRENT.set(self.scope)
        return self

    def __exit__(
        self, kind: type | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        CURRENT.reset(self._token)
        run = self.scope.run
        if isinstance(raised, StoreError):
            run.journal.fail(raised)
        if run.stopping:
            return
        if raised is None:
            self._finish(
                StepFinished(self.key, self.status, self.output, None, self.error, self.fallback)
            )
            self._outer.last = self.key
        elif isinstance(raised, Exception):
            error = as_error(raised, "FLOW_FAILED", "The flow")
            error.origins = error.origins or (self.key,)
            self._finish(StepFinished(self.key, NodeStatus.FAILED, error.output, error=error.info))
        elif self.recorded is None:
            run.emit(StepFinished(self.key, NodeStatus.CANCELLED))

    def _finish(self, event: StepFinished) -> None:
        run = self.scope.run
        if (step := self.recorded) is not None:
            if (step.status, step.output, step.error) == (event.status, event.output, event.error):
                return
            run.emit(self._start)
        last = self.scope.last
        if last and event.output is not None and run.state.steps[last].output is event.output:
            event.output, event.same_as = None, last
        run.emit(event)


def note(name: str, /, **data: Any) -> None:
    """Add a line to the log. Outside a recorded step, use `note_once`."""
    scope = current()
    scope.run.emit(Note(name, scope.key, data))


def first_time(name: str) -> bool:
    """False when a replay passes this place again."""
    scope = current()
    key = scope.next_key(name)
    if key in scope.run.state.memos:
        return False
    scope.run.remember(key, True)
    return True


def note_once(name: str, /, **data: Any) -> None:
    if first_time(name):
        note(name, **data)


async def draw(name: str, pick: Callable[[], Any]) -> Json:
    """Record a value that would differ on a replay: a time, a random number, a file's state."""

    async def action() -> Any:
        return pick()

    return await record(name, None, action)


async def sleep(seconds: float) -> None:
    """After a crash, only what is left of it."""
    run = current().run
    until = await draw("sleep", lambda: run.clock.now() + seconds)
    if (left := until - run.clock.now()) > 0:
        with run.busy():
            await run.clock.sleep(left)

"""The two kinds of step, and the small operations that are built like them.

`step` does something once. On a replay it returns, or raises, what was recorded.
`Container` names a stretch of code. On a replay the code runs again, over the steps inside it.
"""

import asyncio
from collections.abc import Awaitable, Callable
from types import TracebackType
from typing import Any, NamedTuple, Self, TypeVar

from elsabro.durable.divergence import DivergenceCheck
from elsabro.durable.failures import as_error
from elsabro.durable.memos import Memo
from elsabro.durable.run import Run, append
from elsabro.durable.scope import CURRENT, Scope, ScopeOptions, current
from elsabro.model.errors import ElsabroError, ErrorInfo, StoreError
from elsabro.model.events import Note, RunStopped, StepFinished, StepStarted
from elsabro.model.state import Step
from elsabro.model.status import SETTLED, SUCCEEDED, NodeStatus, RunStatus
from elsabro.model.values import Json, to_json

T = TypeVar("T")

CALLS = frozenset({"agent", "shell", "python"})
"""The kinds of step that act on the world."""
_OWN_CODE = CALLS - {"agent"}


async def step(
    name: str,
    request: Any,
    action: Callable[[], Awaitable[Any]],
    *,
    kind: str = "effect",
    node: str | None = None,
    agent: str | None = None,
    key: str | None = None,
) -> Json:
    """Run `action` unless its outcome for this same `request` is recorded, and return once it is.

    Whatever the action raises is recorded and raised as an `ElsabroError`, the first time as on
    every replay. `key` is for a caller that took its key beforehand, to look at the state.
    """
    scope = current()
    run, options = scope.run, scope.options
    key = key or scope.next_key(name)
    earlier = run.state.steps.get(key)
    fingerprint = scope.fingerprint(request, None if earlier is None else earlier.digest)
    divergence = run.divergence if kind in CALLS else None
    if earlier is not None and earlier.digest == fingerprint:
        if earlier.status in SETTLED:
            if divergence:
                divergence.replayed(earlier)
            return outcome(scope, earlier)
        if earlier.status is NodeStatus.CANCELLED:
            await await_cancellation(run, key)
    elif divergence and (diverged := await divergence.before_call(key, fingerprint, earlier)):
        await run.end(RunStopped(RunStatus.FAILED, error=diverged.info))
    if run.stopping:
        raise asyncio.CancelledError
    destructive = options.irreversible and kind in CALLS
    start = StepStarted(key, kind, node, fingerprint, agent, options.listed, destructive)
    append(run, start)
    run.activity.steps[key] = asyncio.current_task(run.activity.loop)
    token = CURRENT.set(scope.child(key, node, in_step=True))
    cause = None
    try:
        try:
            if destructive and earlier is not None and earlier.status not in SETTLED:
                raise _outcome_unknown(node or scope.node or name)
            if kind in _OWN_CODE:
                _refuse_redacted(run, node or scope.node or name, request)
            # A new run is on disk, and so can be undone, before its first step does anything.
            if destructive or not run.is_stored:
                await run.flush()
            if options.folder is not run.folder and kind in CALLS:
                await options.folder.enter()
            append(run, StepFinished(key, output=to_json(await action(), f"the result of {name}")))
        except (Exception, SystemExit) as raised:
            if isinstance(raised, StoreError):
                run.fail(raised)
            if run.stopping:  # the stop is the likely cause, and no failure of the step
                raise asyncio.CancelledError from raised
            error = as_error(raised, "STEP_FAILED", name)
            if destructive and error.code == "TIMEOUT":
                error = _outcome_unknown(node or scope.node or name, f" {error.message}")
            cause = error.__cause__
            append(run, StepFinished(key, NodeStatus.FAILED, error.output, error=error.info))
        await run.flush()
        if run.stopping:  # the action may have held the cancellation off, to save its result
            raise asyncio.CancelledError
    except asyncio.CancelledError:
        if not run.stopping and (status := run.state.steps[key].status) not in SUCCEEDED:
            if status is NodeStatus.FAILED:  # the flow never saw it fail, so a replay must not
                append(run, start)
            append(run, StepFinished(key, NodeStatus.CANCELLED))
            give_up(run, key, start.at)
        raise
    finally:
        CURRENT.reset(token)
        run.activity.steps.pop(key, None)
    if divergence:
        divergence.finished(key)
    return outcome(scope, run.state.steps[key], cause)


def check_replay(code: str | None, python: str) -> None:
    """If `code` is the digest that the run began with, stop a replay that would repeat a call."""
    run = current().run
    state = run.state
    finished = [
        call
        for call in state.steps.values()
        if call.digest and call.kind in CALLS and call.status in SUCCEEDED
        if call.seq > state.source_seq
    ]
    if finished and state.source.code in (None, code):
        run.divergence = DivergenceCheck(state, finished, python)


class _GivenUp(NamedTuple):
    """The memo of a call or a question that the flow cancelled."""

    seq: int
    seconds: float
    """How long it had been under way."""


def give_up(run: Run, key: str, since: float) -> None:
    """Note that the flow has cancelled a call, as `wait_for` does, and goes on without it."""
    if run.state.source.kind == "python":
        run.memo(f"{key}/@given-up", _GivenUp).set(_GivenUp(run.state.seq, run.clock.now() - since))


async def await_cancellation(run: Run, key: str) -> None:
    """Take as long as a call that was given up did, so that a replay gives it up too.

    It returns, and the call starts, only if the flow has not cancelled it by then, or if a person
    has since had the run retry a failure.
    """
    given_up = run.memo(f"{key}/@given-up", _GivenUp).get()
    if given_up and given_up.seq > run.state.retried_seq:
        await run.clock.sleep(given_up.seconds * 1.1 + 1)


def outcome(scope: Scope, settled: Step, cause: BaseException | None = None) -> Json:
    """Return the output of a settled step, or raise its error."""
    secrets = scope.run.secrets
    if settled.kind in _OWN_CODE and secrets.placeholders_in(settled.output):
        secrets.flow_has_placeholders = True
    if settled.error is not None:
        error = ElsabroError.from_info(settled.error, settled.output)
        error.origins = (settled.key,)
        raise error from cause
    scope.last = settled.key
    return settled.output


def _refuse_redacted(run: Run, name: str, request: Any) -> None:
    """Raise if a request holds a placeholder from the result of a command or a function.

    The step would take it for the secret, and might write it over the only copy. A function
    may also find one in a global, its closure or its `self`.
    """
    given = run.secrets.placeholders_in(request)
    if run.secrets.flow_has_placeholders:
        from elsabro.durable.reachable import reachable_texts

        given |= run.secrets.placeholders_in([*reachable_texts(request)])
    if not given:
        return
    for earlier in run.state.steps.values():
        if earlier.kind not in _OWN_CODE:
            continue
        if lost := given & run.secrets.placeholders_in(earlier.output):
            raise ElsabroError(
                "SECRET_REDACTED",
                f"{name} was not run: it would get a placeholder for the value of {min(lost)},"
                f" which was redacted from the result of {earlier.node or earlier.key}.",
                "Read and use the secret within one step, or leave it out of what is passed on."
                " Then `elsabro resume --reload`.",
            )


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
        self.scope = outer.child(self.key, node)
        if options is not None:
            self.scope.options = options
        self.output: Json = None
        self.status = NodeStatus.COMPLETE
        self.fallback: dict[str, Any] | None = None
        self.error: ErrorInfo | None = None
        """A failure that was let pass or handled, and so is not raised."""
        self._start = StepStarted(self.key, kind, node, None, agent, outer.options.listed)

    @property
    def recorded(self) -> Step | None:
        """The earlier outcome of this step, if this is a replay and it had settled."""
        earlier = self.scope.run.state.steps.get(self.key)
        return earlier if earlier is not None and earlier.status in SETTLED else None

    def fail(self, error: ElsabroError) -> None:
        """Record a failure that ends the run from inside, and so never reaches `__exit__`."""
        append(self.scope.run, StepFinished(self.key, NodeStatus.FAILED, error=error.info))

    def __enter__(self) -> Self:
        if self.scope.run.stopping:
            raise asyncio.CancelledError
        if self.recorded is None:
            append(self.scope.run, self._start)
        self._token = CURRENT.set(self.scope)
        return self

    def __exit__(
        self, kind: type | None, raised: BaseException | None, trace: TracebackType | None
    ) -> None:
        CURRENT.reset(self._token)
        run = self.scope.run
        if isinstance(raised, StoreError):
            run.fail(raised)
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
            append(run, StepFinished(self.key, NodeStatus.CANCELLED))

    def _finish(self, event: StepFinished) -> None:
        run = self.scope.run
        if (was := self.recorded) is not None:
            if (was.status, was.output, was.error) == (event.status, event.output, event.error):
                return
            append(run, self._start)
        last = self.scope.last
        if last and event.output is not None and run.state.steps[last].output is event.output:
            event.output, event.same_as = None, last
        append(run, event)


def memo(name: str, kind: type[T]) -> Memo[T]:
    """The next memo of this name in the current scope. `Run.memo` takes a whole key."""
    scope = current()
    return scope.run.memo(scope.next_key(name), kind)


def first_time(name: str) -> bool:
    """False when a replay passes this place again."""
    if (passed := memo(name, bool)).exists:
        return False
    passed.set(True)
    return True


def note(name: str, /, **data: Any) -> None:
    """Add a line to the log. Outside a recorded step, use `note_once`."""
    scope = current()
    scope.run.emit(Note(name, scope.key, data))


def note_once(name: str, /, **data: Any) -> None:
    if first_time(name):
        note(name, **data)


async def draw(name: str, pick: Callable[[], Any]) -> Json:
    """Record a value that would differ on a replay: a time, a random number, a file's state."""

    async def action() -> Any:
        return pick()

    return await step(name, None, action)


async def sleep(seconds: float) -> None:
    """Wait for so long. After a crash it waits only for the rest."""
    clock = current().run.clock
    until = await draw("sleep", lambda: clock.now() + seconds)
    if (left := until - clock.now()) > 0:
        await clock.sleep(left)

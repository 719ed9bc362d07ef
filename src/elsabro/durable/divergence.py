"""Stopping a replay that no longer takes the path that was recorded.

A Python flow can depend on something that is not recorded, such as which of its tasks was the
quickest. A replay then makes the same calls under other keys, and would pay for them again.
Another version of Python can do the like, since the digest of a lambda comes from its bytecode.
"""

import asyncio
import time

from elsabro.model.errors import ElsabroError
from elsabro.model.keys import StepKey, task_key
from elsabro.model.state import RunState, Step

_CATCH_UP_SECONDS = 5
"""How long a call waits for another task to replay a call with the same request."""
_POLL_SECONDS = 0.01


class DivergenceCheck:
    """The finished calls that a replay of unchanged code has yet to come to."""

    def __init__(self, state: RunState, finished: list[Step], python: str) -> None:
        self._state = state
        self._is_other_python = state.source.python not in (None, python)
        self._pending: dict[str | None, dict[str, Step]] = {}
        for call in finished:
            self._pending.setdefault(call.digest, {})[call.key] = call
        self._left: set[str] = set()
        """Keys of tasks that have ended, and of recorded calls that got another request."""
        self._fresh: list[str] = []
        """Keys of calls that have ended in this process. The flow may act on their news."""

    def replayed(self, call: Step) -> None:
        self._pending.get(call.digest, {}).pop(call.key, None)

    def finished(self, key: str) -> None:
        self._fresh.append(key)

    def task_ended(self, key: str) -> None:
        self._left.add(key)

    async def before_call(self, key: str, digest: str, earlier: Step | None) -> ElsabroError | None:
        """Return an error if this new call would repeat one that has finished."""
        if earlier is not None:
            self._left.add(key)
        if self._may_be_recompiled(earlier) and not self._follows_news(key):
            return self._other_python_error(key)
        if not (twins := self._pending.get(digest)) or self._follows_news(key):
            return None
        if earlier is not None:
            return self._error(key, next(iter(twins.values())))
        # Two tasks may well make the same request, and the other may just not have got there yet.
        deadline, delay = time.monotonic() + _CATCH_UP_SECONDS, 0.0
        for twin in list(twins.values()):
            if (fork := StepKey(key).fork_from(StepKey(twin.key))) and (task := fork.theirs.task):
                ends = {twin.key, task_key(fork.key, task)}
                while twin.key in twins and time.monotonic() < deadline:
                    if not self._left.isdisjoint(ends):
                        return self._error(key, twin)
                    await asyncio.sleep(delay)
                    delay = _POLL_SECONDS
        return None

    def _may_be_recompiled(self, call: Step | None) -> bool:
        """True for a finished Python step, if this version of Python did not record it."""
        if not (self._is_other_python and call and call.kind == "python"):
            return False
        return call.key in self._pending.get(call.digest, ())

    def _follows_news(self, key: str) -> bool:
        own = StepKey(key)
        return any(not own.is_rival_of(StepKey(fresh)) for fresh in self._fresh)

    def _other_python_error(self, key: str) -> ElsabroError:
        python = self._state.source.python
        return ElsabroError(
            "REPLAY_DIVERGED",
            f"The step {key} finished on Python {python}, and this version would repeat it:"
            " its function or arguments look different here, as some lambdas do.",
            f"Resume on Python {python}. To go on here and repeat such steps, run"
            f" `elsabro resume {self._state.id} --reload`.",
            details={"key": key, "recordedAs": key},
        )

    def _error(self, key: str, twin: Step) -> ElsabroError:
        around = self._state.node_around(twin.key)
        name = (around and around.node) or "a call"
        return ElsabroError(
            "REPLAY_DIVERGED",
            f"The flow took another path than before: at {key} it would repeat {name},"
            f" which has already finished as {twin.key}.",
            "It depends on something that is not recorded, such as which task was first. Use"
            " `ctx.map`, or decide that inside a step. To go on and repeat such calls, run"
            f" `elsabro resume {self._state.id} --reload`.",
            details={"key": key, "recordedAs": twin.key},
        )

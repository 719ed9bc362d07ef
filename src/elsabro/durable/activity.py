"""Which of a run's tasks are at work, and so when the run can pause.

Each task is in one of four states, and the kernel sets that state as the task crosses a border:

    in the engine   at work, whatever it waits for
    in a step       at work, unless the step waits for a question inside it
    parked          it waits for a person
    in flow code    it waits for its child tasks, or for something that only the flow knows

So the engine's own code never has to say that it is busy.
"""

import asyncio
import contextvars
from collections.abc import Callable
from functools import partial
from typing import Any

from elsabro.model.keys import lineage
from elsabro.model.state import RunState

Task = asyncio.Task[Any]

_POLL_SECONDS = 0.02
_GRACE_POLLS = 250
"""How long flow code may wait for something unknown before the run pauses anyway. That may be a
lock which a parked task holds, so the wait could be endless; a replay repeats it."""


class Activity:
    """The tasks of one run. While any is parked, it reports whether the others can move."""

    def __init__(
        self,
        state: RunState,
        is_ours: Callable[[contextvars.Context], bool],
        on_idle: Callable[[str | None], None],
        on_busy: Callable[[], None],
    ) -> None:
        self.parents: dict[Task, Task | None] = {}
        """The run's tasks, each with the task that made it. A step's own tasks are not here."""
        self.in_engine: set[Task | None] = set()
        self.steps: dict[str, Task | None] = {}
        """The keys of the steps under way, with their tasks."""
        self._state = state
        self._is_ours, self._on_idle, self._on_busy = is_ours, on_idle, on_busy
        self._parked: dict[str, dict[asyncio.Future[None], Task | None]] = {}
        self._reason: str | None = None
        self._watch: asyncio.Handle | None = None
        self.loop = asyncio.get_running_loop()

    @property
    def parked_keys(self) -> set[str]:
        return set(self._parked)

    def is_parked(self, key: str) -> bool:
        return key in self._parked

    def add(self, task: Task, parent: Task | None) -> None:
        self.parents[task] = parent
        task.add_done_callback(self._remove)

    def _remove(self, task: Task) -> None:
        del self.parents[task]
        self.in_engine.discard(task)

    async def park(self, key: str, reason: str | None) -> None:
        """Wait until `wake(key)`. `reason` is shown if the run pauses."""
        future, waiters = self.loop.create_future(), self._parked.setdefault(key, {})
        waiters[future] = asyncio.current_task()
        self._reason = reason or self._reason
        if self._watch is None:
            self._look_again(0, soon=hasattr(self.loop, "_ready"))
        try:
            await future
        finally:
            del waiters[future]
            if not waiters and self._parked.get(key) is waiters:
                del self._parked[key]

    def wake(self, key: str) -> None:
        for future in self._parked.pop(key, ()):
            if not future.done():
                self._on_busy()
                future.set_result(None)

    def close(self) -> None:
        """Report nothing more."""
        if self._watch:
            self._watch.cancel()
        self._on_idle, self._on_busy = lambda reason: None, lambda: None

    def _look_again(self, quiet_polls: int, *, soon: bool = False) -> None:
        look, context = partial(self._look, self._state.seq, quiet_polls), contextvars.Context()
        if soon:
            self._watch = self.loop.call_soon(look, context=context)
        else:
            self._watch = self.loop.call_later(_POLL_SECONDS, look, context=context)

    def _look(self, seq: int, quiet_polls: int) -> None:
        if not self._parked:
            self._watch = None
            return
        parked = {
            t for waiters in self._parked.values() for f, t in waiters.items() if not f.done()
        }
        quiet_polls = quiet_polls + 1 if seq == self._state.seq else 0
        if self._is_working(parked):
            self._on_busy()
            self._look_again(0)
            return
        self._look_again(quiet_polls)
        if quiet_polls > _GRACE_POLLS or self._only_waits_for(parked):
            self._on_idle(self._reason)

    def _is_working(self, parked: set[Task | None]) -> bool:
        if self.in_engine - parked - set(self.steps.values()):
            return True
        asking = {outer for key in self._parked for outer in lineage(key)} if self.steps else ()
        return any(key not in asking for key in self.steps)

    def _only_waits_for(self, parked: set[Task | None]) -> bool:
        """True if every task is parked, or has children and is not about to wake."""
        others = self.parents.keys() - parked
        return not others or (others <= set(self.parents.values()) and not self._is_runnable())

    def _is_runnable(self) -> bool:
        """True if the loop is about to run a callback of this run.

        A finished task wakes its parent through the callbacks of `gather` or `wait`, and only the
        loop's queue shows those. Where a loop hides it, they have had a whole poll to run.
        """
        return any(self._is_ours(handle._context) for handle in [*getattr(self.loop, "_ready", ())])

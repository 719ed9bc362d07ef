"""A run while this process owns it."""

import asyncio
import contextvars
import logging
from collections.abc import Awaitable, Callable, Coroutine
from pathlib import Path
from typing import Any, NoReturn, Protocol, TypeVar

from msgspec import structs

from elsabro.durable.activity import Activity
from elsabro.durable.divergence import DivergenceCheck
from elsabro.durable.journal import Journal
from elsabro.durable.memos import Memo
from elsabro.durable.sealing import Seals
from elsabro.durable.secrets import Secrets
from elsabro.model.events import (
    AgentResolved,
    Event,
    Fact,
    RunCreated,
    RunQueued,
    RunStarted,
    RunStopped,
    StepFinished,
)
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.time import Clock
from elsabro.store import Store, runs
from elsabro.store.database import Op

T = TypeVar("T")
Listener = Callable[[RunState, Event], object]

log = logging.getLogger("elsabro")

RUN: contextvars.ContextVar["Run | None"] = contextvars.ContextVar("run", default=None)
"""The run to which a task or a callback belongs."""

_DEFINITION_FIELDS: dict[type, str] = {
    RunCreated: "source",
    RunQueued: "source",
    RunStarted: "source",
    AgentResolved: "spec",
}
"""Where events hold a flow, settings or an agent, whose secrets a resumed run needs again."""


class WorkingFolder(Protocol):
    """What the kernel needs to know about the folder in which steps work."""

    @property
    def path(self) -> Path: ...

    def enter(self) -> Awaitable[object]:
        """Make sure that it is on the disk."""


class Run:
    """A run's state, and the ways to add to it. `row` is None for a run that is not yet stored."""

    folder: WorkingFolder

    def __init__(
        self,
        store: Store,
        clock: Clock,
        listeners: list[Listener],
        state: RunState,
        settings: Settings,
        row: runs.RunRow | None,
    ) -> None:
        self.id, self.state, self.settings = state.id, state, settings
        self.store, self.clock = store, clock
        self.epoch = row.epoch + 1 if row else 1
        self.inherited = row is not None and row.owner is not None
        """True if its last owner did not release it."""
        self.secrets = Secrets()
        self.seals = Seals(self.secrets)
        self.activity = Activity(state, self._owns, self._on_idle, self._on_busy)
        self.divergence: DivergenceCheck | None = None
        self.wait_scopes: dict[object, tuple[Any, Any]] = {}
        """For each `wait_for` in a replay of format 1, the scopes around it and inside it."""
        self.stay = False
        """If true, the run stays loaded while its questions are open."""
        self.background: set[asyncio.Task[Any]] = set()
        self.stopping = False
        self.stopped: asyncio.Future[RunStopped] = asyncio.get_running_loop().create_future()
        self.released = asyncio.Event()
        self._listeners = listeners
        self._journal = Journal(
            store, state, row.number if row else None, self.epoch, self._on_failure
        )

    # Writing

    def emit(self, fact: Fact) -> None:
        """Apply an event now. It is on disk after the next commit, and within 50 ms at most."""
        self._append(fact)

    def memo(self, key: str, kind: type[T]) -> Memo[T]:
        return Memo(self.state, self._append, self.flush, key, kind)

    def attach(self, op: Op[Any]) -> None:
        """Have `op` run in the transaction of the events so far, if this is still the owner."""
        self._journal.attach(op)

    def commit(self, *changes: Fact | Op[Any]) -> asyncio.Future[None]:
        """Add events and ops, and wait until they are on disk, all in one transaction."""
        for change in changes:
            if callable(change):
                self.attach(change)
            else:
                self.emit(change)
        return self.flush()

    def flush(self) -> asyncio.Future[None]:
        """Wait until all that was added so far is on disk. `step` and `ask` do so by themselves.

        It is for what must be known after a crash, before the caller changes something outside.
        If the write fails, the run stops and this is cancelled: no step can catch that.
        """
        return self._journal.commit()

    @property
    def is_stored(self) -> bool:
        """False until a new run's first commit."""
        return self._journal.number is not None

    @property
    def failure(self) -> Exception | None:
        """The error after which nothing more of this run is written."""
        return self._journal.failure

    def fail(self, error: Exception) -> None:
        """Stop the run because its store cannot be used, and write nothing more."""
        self._journal.fail(error)

    def _append(self, event: Event) -> None:
        event.at = event.at or round(self.clock.now() * 1000) / 1000
        field = _DEFINITION_FIELDS.get(type(event), "")
        if definition := field and getattr(event, field):
            event = structs.replace(event, **{field: self.seals.seal(definition)})
        if self.secrets.values and not self._is_own_result(event):
            event = self.secrets.redact(event)
        self._journal.append(event)
        if definition:
            self.seals.open(self.state)
        if self._listeners:  # in no run's context, so that a task made there shifts no key
            contextvars.Context().run(self._notify, event)

    def _is_own_result(self, event: Event) -> bool:
        """True for an output of the engine's, such as an id that spells a secret by chance."""
        if type(event) is not StepFinished or event.error is not None:
            return False
        return self.state.steps[event.key].kind == "effect"

    def _notify(self, event: Event) -> None:
        for listener in self._listeners:
            try:
                listener(self.state, event)
            except Exception:
                log.exception("An event listener failed.")

    # Running and stopping

    def in_background(self, work: Coroutine[Any, Any, Any]) -> None:
        """Do something beside the flow. The run is not released before it ends."""
        task = asyncio.get_running_loop().create_task(work, context=contextvars.Context())
        self.background.add(task)
        task.add_done_callback(self.background.discard)

    def stop(self, how: RunStopped) -> None:
        """Let no more steps start. The first call decides how the run stops."""
        self.stopping = True
        self.activity.close()
        if not self.stopped.done():
            self.stopped.set_result(how)

    async def end(self, how: RunStopped) -> NoReturn:
        """Stop the run from within. It raises nothing that a flow could catch."""
        self.stop(how)
        await asyncio.get_running_loop().create_future()
        raise AssertionError("The driver cancels every task of a run that stops.")

    def _owns(self, context: contextvars.Context) -> bool:
        return context.get(RUN) is self

    def _on_failure(self, error: Exception) -> None:
        self.stop(RunStopped(RunStatus.INTERRUPTED))

    def _on_idle(self, reason: str | None) -> None:
        if not (self.stay and self.state.open_questions()):
            self.stop(RunStopped(RunStatus.PAUSED, reason=reason))
        elif self.state.status is RunStatus.ACTIVE:
            change_status(self, RunStopped(RunStatus.PAUSED))

    def _on_busy(self) -> None:
        if self.state.status is RunStatus.PAUSED:
            change_status(self, RunStarted())


# Only the kernel may import these.

append = Run._append
"""Add any event, also one that changes a status."""


def change_status(run: Run, event: RunQueued | RunStarted | RunStopped) -> None:
    """Add the event, and keep the table of runs in step with it."""
    append(run, event)
    status = run.state.status
    run.attach(lambda db: runs.set_status(db, run.id, status, event.at))


def close_journal(run: Run) -> None:
    run._journal.close()

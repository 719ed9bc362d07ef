"""A run while this process owns it."""

import asyncio
import logging
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from elsabro.engine.journal import Journal
from elsabro.engine.parking import Parking
from elsabro.engine.scope import CURRENT, Scope, detached
from elsabro.engine.secrets import Secrets
from elsabro.model.events import Event, Memo, RunStopped, StepFinished
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.values import Json

if TYPE_CHECKING:
    from elsabro.engine.delivery.lifecycle import Delivery
    from elsabro.engine.files import Place, Storage
    from elsabro.engine.runtime import Runtime

log = logging.getLogger("elsabro")


class LiveRun:
    def __init__(
        self,
        runtime: "Runtime",
        state: RunState,
        settings: Settings,
        number: int | None,
        epoch: int,
    ) -> None:
        self.runtime = runtime
        self.id = state.id
        self.state = state
        self.settings = settings
        self.clock = runtime.clock
        self.storage: Storage = runtime.checkout.storage
        self.folder: Place = runtime.checkout
        """Where the run works: the checkout, or a workspace of its own."""
        self.delivery: Delivery | None = None
        """Set if it has a workspace of its own."""
        self.ready = asyncio.Event()
        """Set once it needs nothing more from the checkout in order to begin, or has stopped."""
        self.inherited = False
        """Its last owner did not release it."""
        self.journal = Journal(runtime.store, state, number, epoch, self._on_failure)
        self.secrets = Secrets()
        self.variables: dict[str, Any] = {}
        """As the code has set them so far. The state has them as they were when it last stopped."""
        self.parking = Parking(self)
        self.tasks: dict[asyncio.Task[Any], asyncio.Task[Any] | None] = {}
        """The tasks of the flow's own code, each with the task that made it."""
        self.working: set[object] = set()
        """Keys of steps under way, and tokens of the engine's own work."""
        self.chores: set[asyncio.Task[Any]] = set()
        self.may_be_edited = state.seq > 0
        """True if the run has paused since its last snapshot, so a person may have edited files."""
        self.stopping = False
        self.stopped: asyncio.Future[RunStopped] = asyncio.get_running_loop().create_future()
        self.released = asyncio.Event()

    def emit(self, event: Event) -> None:
        """Apply an event now. It is on disk after the next commit, and within 50 ms at most."""
        event.at = event.at or round(self.clock.now() * 1000) / 1000
        if self.secrets.values and not self._is_own_result(event):
            event = self.secrets.redact(event)
        self.journal.append(event)
        if self.runtime.listeners:
            self._tell(event)

    def _is_own_result(self, event: Event) -> bool:
        """Such as a tree's id, which may spell a short secret by chance."""
        if type(event) is not StepFinished or event.error is not None:
            return False
        return self.state.steps[event.key].kind == "effect"

    def _tell(self, event: Event) -> None:
        token = CURRENT.set(None)  # a task that a listener makes must shift no key
        try:
            for listener in self.runtime.listeners:
                try:
                    listener(self.state, event)
                except Exception:
                    log.exception("An event listener failed.")
        finally:
            CURRENT.reset(token)

    def remember(self, key: str, value: Json) -> None:
        """Secrets are not redacted here: the caller does that for text that a step has made."""
        self.emit(Memo(key, value))

    def adopt(self, task: asyncio.Task[Any], parent: asyncio.Task[Any] | None) -> None:
        self.tasks[task] = parent
        task.add_done_callback(self.tasks.pop)

    def spawn(
        self, work: Coroutine[Any, Any, None], parent: asyncio.Task[Any] | None
    ) -> asyncio.Task[None]:
        """A task of this run that sets its own scope, so it goes past the task factory."""
        task = asyncio.Task(work)
        self.adopt(task, parent)
        return task

    def chore(self, work: Coroutine[Any, Any, Any]) -> None:
        """Do something beside the flow. The run is not released before it ends."""
        task = detached(work)
        self.chores.add(task)
        task.add_done_callback(self.chores.discard)

    @contextmanager
    def busy(self) -> Iterator[None]:
        """For the engine's own waits outside a step, so that they are not taken for idleness."""
        outer, mark = CURRENT.get(), object()
        token = CURRENT.set(outer and Scope(self, outer.key, outer.options, outer.node, True))
        self.working.add(mark)
        try:
            yield
        finally:
            self.working.discard(mark)
            CURRENT.reset(token)

    def stop(self, how: RunStopped) -> None:
        """From now on no step starts. The first call decides how the run stops."""
        self.stopping = True
        self.ready.set()
        if not self.stopped.done():
            self.stopped.set_result(how)

    async def end(self, how: RunStopped) -> NoReturn:
        """Stop the run from within. There is nothing here that a flow could catch."""
        self.stop(how)
        await asyncio.get_running_loop().create_future()
        raise AssertionError("The driver cancels every task of a run that stops.")

    def _on_failure(self, error: Exception) -> None:
        self.stop(RunStopped(RunStatus.INTERRUPTED))

"""The kernel's run, with what the engine adds to it: a runtime, and a place to work in."""

import asyncio
from typing import Any, Protocol

from elsabro import durable
from elsabro.engine.files import Place
from elsabro.engine.runtime import Runtime
from elsabro.model.events import RunStopped
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.store.runs import RunRow


class DeliveryHooks(Protocol):
    """What an isolated run does with its workspace at the turning points of its life."""

    async def start(self) -> None: ...

    async def before_waiting(self) -> None: ...

    async def after_waiting(self) -> None: ...

    async def complete(self) -> None: ...

    async def stop(self, *, over: bool) -> None: ...


class LiveRun(durable.Run):
    """A run while this process owns it."""

    folder: Place
    """Where it works: the checkout, or a workspace of its own."""

    def __init__(
        self, runtime: Runtime, state: RunState, row: RunRow | None, settings: Settings
    ) -> None:
        super().__init__(runtime.store, runtime.clock, runtime.listeners, state, settings, row)
        self.runtime, self.storage, self.folder = runtime, runtime.storage, runtime.checkout
        self.delivery: DeliveryHooks | None = None
        """Set if it has a workspace of its own."""
        self.ready = asyncio.Event()
        """Set once it needs nothing more from the checkout in order to begin, or has stopped."""
        self.variables: dict[str, Any] = {}
        """As the code has set them so far. The state has them as they were when it last stopped."""
        self.may_be_edited = state.seq > 0
        """True if the run has paused since its last snapshot, so a person may have edited files."""

    def stop(self, how: RunStopped) -> None:
        super().stop(how)
        self.ready.set()

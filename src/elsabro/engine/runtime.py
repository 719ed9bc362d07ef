"""What the runs of one process share."""

import asyncio
import copy
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from elsabro import durable
from elsabro.config import parse_settings
from elsabro.engine.files import Checkout, Storage
from elsabro.engine.test_double import TestDouble
from elsabro.model.events import Source
from elsabro.model.ids import RunId
from elsabro.model.interrupts import Interrupt
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.model.storage import LITTER, WorkspaceSettings
from elsabro.model.time import Clock
from elsabro.model.workspaces import ROOT
from elsabro.processes import Processes
from elsabro.store import Store, runs
from elsabro.threads import Threads

if TYPE_CHECKING:
    from elsabro.workspace.sites import Sites

T = TypeVar("T")


class Runtime:
    """The store, the checkout, the child processes and the threads of one open project."""

    def __init__(
        self,
        store: Store,
        root: Path,
        config: dict[str, Any],
        *,
        workspace: Path | None = None,
        clock: Clock | None = None,
        test_double: TestDouble | None = None,
    ) -> None:
        self.store = store
        self.root = root
        """The project's folder. On a worker it is the run's workspace."""
        self.definitions = root
        """Where a run finds its functions and agent files, which its agents must not change."""
        self.config = config
        self.settings = parse_settings(config)
        """The project's settings. Each run has its own."""
        self.notify_urls: tuple[str, ...] = ()
        """Where notices go. They are passwords, so they are no part of `config`."""
        self.clock = clock or Clock()
        self.test_double = test_double
        self.listeners: list[durable.Listener] = []
        """Functions that get each event of this process's runs, before it is on disk."""
        self.on_interrupt: list[Callable[[Interrupt], object]] = []
        self.callbacks: set[asyncio.Task[None]] = set()
        """The calls of `on_interrupt` functions that are under way. No run waits for them."""
        self.console: Callable[[Interrupt], object] | None = None
        """Shows a question, if this process has somewhere to show it."""
        self.owns_process = False
        """True if this process exists for one run, so the run may change its current folder."""
        self.processes = Processes(store.identity)
        self.threads = Threads()
        self.owner = durable.Owner(store, self.clock)
        self.live = self.owner.live
        """The runs that this process owns."""
        self._parts: dict[Any, Any] = {}
        self._whole = self
        self._worker_sites: Sites | None = None
        self.storage = Storage(self.owner, store, root, workspace or root)
        self.checkout = Checkout(self.storage)

    @property
    def sites(self) -> "Sites":
        """Where its runs' workspaces lie."""
        from elsabro.workspace.sites import Sites

        return self._worker_sites or Sites.of_checkout(self.checkout.path)

    def on_worker(self, sites: "Sites", run_id: RunId) -> "Runtime":
        """This runtime for a run on a worker, whose workspace stands in for the project."""
        self.become_owner()
        view = copy.copy(self)
        view.root = view.definitions = sites.site(run_id, ROOT).path
        view._worker_sites = sites
        return view

    def part(self, kind: Callable[["Runtime"], T]) -> T:
        """Return the runtime's single instance of `kind`, made on first use.

        Its `close`, if any, is awaited.
        """
        if kind not in self._parts:
            self._parts[kind] = kind(self._whole)
        part: T = self._parts[kind]
        return part

    def state_of(self, run_id: RunId) -> RunState:
        """Read a run's present state from the store."""
        now = self.clock.now()
        return self.store.read(lambda db: durable.current_state(db, runs.get(db, run_id), now))

    def settings_of(self, source: Source) -> Settings:
        return self.settings if source.config == self.config else parse_settings(source.config)

    def settings_of_run(self, state: RunState) -> Settings:
        """A stored run's settings. One from before the sandbox goes on covering `.env` files."""
        settings = self.settings_of(state.source)
        if state.workspace.has_sandbox or settings.workspace.ignore != WorkspaceSettings().ignore:
            return settings
        workspace = structs.replace(settings.workspace, ignore=LITTER)
        return structs.replace(settings, workspace=workspace)

    def become_owner(self) -> None:
        """Get ready to own runs. A process that only reads never does."""
        if not self.owner.is_open:
            self.listeners += _tracers()
        self.owner.open()

    async def close(self) -> None:
        """End the runtime's processes and threads. Whoever opened the store closes that."""
        await self.owner.stop_listening()
        for part in self._parts.values():
            if hasattr(part, "close"):
                await part.close()
        self.checkout.close()
        self.storage.close()
        await self.processes.close()
        self.threads.close()
        self.owner.close()


def _tracers() -> list[durable.Listener]:
    """Return a listener that exports spans, if the standard variables ask for it and the extra is
    installed."""
    variables = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not any(map(os.environ.get, variables)):
        return []
    try:
        from elsabro.tracing import exporting

        return [*exporting()]
    except ImportError:  # the variables are there for some other program
        return []

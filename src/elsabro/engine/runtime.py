"""What the runs of one process share, and how they come to be its own."""

import asyncio
import copy
import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from elsabro.config import parse_settings
from elsabro.engine import checkpoints, files, mail
from elsabro.engine.files import Checkout
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import detached, install_task_factory, remove_task_factory
from elsabro.engine.test_double import TestDouble
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Closed, Event, Note, RunCreated, RunStopped, Source
from elsabro.model.ids import RunId, new_id
from elsabro.model.interrupts import Interrupt
from elsabro.model.settings import Settings
from elsabro.model.state import DIED, RunState, fold, title_of
from elsabro.model.status import RunStatus
from elsabro.model.text import printable
from elsabro.model.time import Clock
from elsabro.model.views import summarize
from elsabro.model.workspaces import ROOT, Placement, WorkspacePlan
from elsabro.processes import Processes
from elsabro.store import Store, events, interrupts, runs
from elsabro.store.database import Op, Sql
from elsabro.threads import Threads

if TYPE_CHECKING:
    from elsabro.workspace.sites import Sites

T = TypeVar("T")
Listener = Callable[[RunState, Event], object]

_MAX_SUMMARY = 4096


class Runtime:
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
        """Where flows, agents and functions are found."""
        self.config = config
        self.settings = parse_settings(config)
        """The project's. A run has its own."""
        self.clock = clock or Clock()
        self.test_double = test_double
        self.listeners: list[Listener] = []
        """Told of each event of each run that this process drives, before it is on disk."""
        self.on_interrupt: list[Callable[[Interrupt], object]] = []
        self.callbacks: set[asyncio.Task[None]] = set()
        """Calls of those, which no run waits for."""
        self.console: Callable[[Interrupt], object] | None = None
        """Shows a question, if this process has somewhere to show it."""
        self.owns_process = False
        """True if this process exists for one run, so the run may change its current folder."""
        self.processes = Processes(store.identity)
        self.threads = Threads()
        self.live: dict[RunId, LiveRun] = {}
        self._claiming: set[RunId] = set()
        self._parts: dict[Any, Any] = {}
        self._listening: asyncio.Task[None] | None = None
        self._whole = self
        self._worker_sites: Sites | None = None
        self.checkout = Checkout(self, workspace or root)

    @property
    def sites(self) -> "Sites":
        """Where its runs' workspaces lie."""
        from elsabro.workspace.sites import Sites

        return self._worker_sites or Sites.of_checkout(self.checkout.path)

    def on_worker(self, sites: "Sites", run_id: RunId) -> "Runtime":
        """This runtime for a run on a worker, which finds its code and agents in its workspace."""
        self._become_owner()
        view = copy.copy(self)
        view.root, view._worker_sites = sites.site(run_id, ROOT).path, sites
        return view

    def part(self, kind: Callable[["Runtime"], T]) -> T:
        """The runtime's one `kind`, made on first use. If it has `close`, that is awaited."""
        if kind not in self._parts:
            self._parts[kind] = kind(self._whole)
        part: T = self._parts[kind]
        return part

    def settings_of(self, source: Source) -> Settings:
        return self.settings if source.config == self.config else parse_settings(source.config)

    async def create(
        self, source: Source, inputs: dict[str, Any], placement: Placement, queue: str | None = None
    ) -> LiveRun:
        """A new run, owned by this process. It is stored by the first commit.

        With a `queue` it is remote: those workers take it once it is released.
        """
        self._become_owner()
        run = LiveRun(self, RunState(RunId(new_id("run"))), self.settings_of(source), None, 1)
        checkout, mode, tree, branch = self.checkout, placement.mode or "inPlace", None, None
        await checkout.recover()
        position = checkout.position()
        if files.watched(run) and placement.branch is not False:
            from elsabro.engine.delivery.planning import begin_from_commit

            title = title_of(placement.title, inputs, source.name)
            tree, position = await begin_from_commit(run, placement, title)
            branch = position.branch
        elif files.watched(run):
            tree = await checkout.snapshot(run)
        plan = WorkspacePlan(mode, printable(str(checkout.path)), position, branch)
        run.emit(RunCreated(source, inputs, tree, queue is not None, placement.title, plan))
        if run.state.isolated:
            run.journal.attach(lambda db: runs.set_isolated(db, run.id, queue))
            self._give_workspace(run, local=queue is None)
        else:
            checkout.note_branch(run, position)
        self.live[run.id] = run
        await checkpoints.save(run, "INIT", tree=tree)
        if branch is not None and await run.storage.in_thread(checkout.has_uncommitted_edits):
            run.emit(Note("workspace.uncommitted", data={"base": position and position.head}))
        return run

    def _give_workspace(self, run: LiveRun, *, local: bool) -> None:
        """A run that is not `local` is the workers', or another checkout's."""
        from elsabro.engine.delivery.lifecycle import Delivery
        from elsabro.engine.workspaces.workspace import Workspace

        run.folder = workspace = Workspace(run, self.checkout if local else None)
        run.delivery = Delivery(workspace, local=local)

    async def claim(
        self, run_id: RunId, *, force: bool = False, first: Op[Any] | None = None
    ) -> LiveRun:
        """Take over a run, and bring its journal up to date with what happened meanwhile.

        `force` takes it from an owner that seems alive. `first` shares the claim's transaction.
        """
        if run_id in self.live or run_id in self._claiming:
            raise runs.busy(run_id)
        self._become_owner()

        def take(db: Sql) -> tuple[runs.RunRow, list[Event], list[Closed]]:
            if first:
                first(db)
            row = runs.claim(db, run_id, self.store.owner, force=force)
            return row, events.read(db, row), interrupts.expire(db, self.clock.now(), run_id)

        self._claiming.add(run_id)
        taking = self.store.write(take)
        try:
            await asyncio.wait([taking])  # which a cancellation leaves to go on
            row, history, outcomes = taking.result()
            state = fold(run_id, history)
            run = LiveRun(self, state, self.settings_of(state.source), row.number, row.epoch + 1)
            run.inherited, state.branch = row.owner is not None, row.branch
            run.storage.track(run).unseen_writes = state.call_in_flight
            if state.isolated or not row.here:
                self._give_workspace(run, local=row.here)
            if run.inherited:
                await self.processes.end_orphans(run_id)
        except BaseException:
            with suppress(ElsabroError):  # then it was never ours
                await self._disown(run_id, (await taking)[0].epoch + 1)
            raise
        finally:
            self._claiming.discard(run_id)
        self.live[run_id] = run
        # Only a remote run is ACTIVE while it waits for an owner.
        if state.status is RunStatus.ACTIVE and (run.inherited or not state.remote):
            last_seen = state.updated_at
            run.emit(RunStopped(RunStatus.INTERRUPTED, reason=DIED, at=last_seen))
        mail.deliver(run, outcomes)
        if row.cancel is not None:
            run.stop(RunStopped(RunStatus.CANCELLED, reason=row.cancel))
        return run

    async def release(self, run: LiveRun) -> None:
        """Commit what is left and give the run up. Raises if its journal could not be written."""
        if run.released.is_set():
            return
        state = run.state
        summary = msgspec.json.encode(summarize(state))
        kept = summary if len(summary) <= _MAX_SUMMARY else None
        status, at, seq = state.status, state.updated_at, state.seq
        run.stopping = True
        run.journal.attach(lambda db: runs.release(db, run.id, status, at, seq, kept))
        try:
            await run.journal.commit()
        except asyncio.CancelledError:
            if run.journal.failure is None:
                raise
        finally:
            run.journal.close()
            del self.live[run.id]
            run.released.set()
        if run.journal.failure is not None:
            with suppress(ElsabroError):
                await self._disown(run.id, run.journal.epoch)
            raise run.journal.failure

    async def _disown(self, run_id: RunId, epoch: int) -> None:
        await self.store.write(lambda db: runs.disown(db, run_id, epoch))

    @asynccontextmanager
    async def claimed(self, run_id: RunId) -> AsyncIterator[LiveRun]:
        run = await self.claim(run_id)
        try:
            yield run
        finally:
            await self.release(run)

    def _become_owner(self) -> None:
        if self._listening is None:
            self.store.database.hold(self.store.owner)
            self._listening = detached(mail.listen(self))
            self.listeners += _tracers()
        install_task_factory(self.processes)

    async def close(self) -> None:
        """The store stays open: it is its opener's to close."""
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        for part in self._parts.values():
            if hasattr(part, "close"):
                await part.close()
        await self.processes.close()
        self.threads.close()
        remove_task_factory(self.processes)


def _tracers() -> list[Listener]:
    """Spans are sent only where the standard variables ask, and the extra is installed."""
    variables = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    if not any(map(os.environ.get, variables)):
        return []
    try:
        from elsabro.tracing import exporting

        return [*exporting()]
    except ImportError:  # the variables are there for some other program
        return []

"""A folder that steps work in: the workspace, or a branch's copy of it."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from elsabro.engine.files.locks import FileLock, Turns
from elsabro.engine.files.storage import Storage
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.model.errors import StoreError
from elsabro.model.events import FilesChanged, Note
from elsabro.model.ids import TreeId
from elsabro.model.settings import Settings
from elsabro.model.values import digest
from elsabro.store import checkpoints, shared
from elsabro.store.checkpoints import Move
from elsabro.store.database import Op
from elsabro.workspace.stamps import stamp_of

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime
    from elsabro.workspace.scan import Scan, Scanner
    from elsabro.workspace.trees import Change
    from elsabro.workspace.walk import ScanOptions

_WITHHELD = "withheld"


class Place(Protocol):
    """Where a scope works. A branch's copy need not exist until it is entered."""

    @property
    def path(self) -> Path: ...

    @property
    def env(self) -> Mapping[str, str]:
        """What commands need in their environment to work here."""

    def isolate(self) -> None:
        """A writing agent is about to be called here."""

    async def enter(self) -> "Folder": ...


@dataclass(slots=True, eq=False)
class Writing:
    """One call that may write files. The trees are None in a dry run."""

    before: TreeId | None = None
    after: TreeId | None = None
    """Set when the call has ended."""
    shared: bool = False
    """Something else may have written in the folder during the call."""


class Folder:
    """`copy` is the key of the branch whose copy it is, and `origin` the tree that it began as.
    No snapshot looks at `hidden`.

    A copy, like a `disposable` folder, can be built anew, so it needs no locks and no recovery.
    """

    def __init__(
        self,
        runtime: "Runtime",
        path: Path,
        copy: str | None = None,
        hidden: Sequence[str] = (),
        *,
        origin: TreeId | None = None,
        disposable: bool = False,
    ) -> None:
        self.path = path
        self.copy = copy
        self.env: Mapping[str, str] = {}
        self.writers: set[Writing] = set()
        self._runtime = runtime
        self._origin = origin
        self._hidden = tuple(hidden)
        self._home = None if disposable or copy is not None else runtime.store.folder
        self._turns = Turns(self._home and self._home / "turn.lock")
        self._moving = FileLock(self._home and self._home / "move.lock")
        self._still = asyncio.Lock()
        """Held by a scan and by a move, so that no tree shows half of a move."""
        self._scans = 0
        self._scanning: asyncio.Event | None = None
        self._latest: tuple[int, object, Scan] | None = None

    def isolate(self) -> None:
        pass

    async def enter(self) -> "Folder":
        return self

    @property
    def storage(self) -> Storage:
        return self._runtime.part(Storage)

    @cached_property
    def _scanner(self) -> "Scanner":
        from elsabro.workspace.scan import Scanner

        never = self._hidden
        if store := self._runtime.store.folder:
            places = (store, store.resolve())
            never += tuple(os.path.relpath(place, self._runtime.root) for place in places)
        stamps = self._home and self._home / "stamps"
        objects, isolated = self.storage.trees.objects, self._origin is not None
        return Scanner(objects, self.path, stamps, hidden=never, isolated=isolated)

    def head(self) -> str | None:
        """The commit that git has checked out here."""
        return self._scanner.around.head() if self._scanner.around else None

    async def scan(self, settings: Settings, *, rewrite: bool = False) -> "Scan":
        """The folder now. All who wait at one time share a scan that began after they asked."""
        asked, wanted = self._scans, (settings.workspace, settings.checkpointing.storage, rewrite)
        with self.storage.in_use():
            await asyncio.sleep(0)
            while not (self._latest and self._latest[0] > asked and self._latest[1] == wanted):
                if self._scanning:  # a lock would wake them one by one, each to a commit of its own
                    await self._scanning.wait()
                    continue
                ended = self._scanning = asyncio.Event()
                try:
                    async with self._still:
                        self._scans += 1
                        self._latest = self._scans, wanted, await self._look(settings, rewrite)
                finally:
                    self._scanning = None
                    ended.set()
            return self._latest[2]

    async def _look(self, settings: Settings, rewrite: bool) -> "Scan":
        # A worker glances after every step, and a query there is a round trip.
        fresh = self._home is not None
        terms = self.storage.terms(settings, fresh=fresh)
        scan = None if rewrite else self._scanner.glance(replace(terms, covered=self._origin))
        return scan or await self._scan(terms if fresh else self.storage.terms(settings), rewrite)

    async def _scan(self, terms: "ScanOptions", rewrite: bool) -> "Scan":
        abandoned, storage, scanner = threading.Event(), self.storage, self._scanner
        stamps = self._runtime.store.read(
            lambda db: shared.every(db, _WITHHELD, tuple[int, int, int, int])
        )
        terms = replace(terms, withheld=frozenset(stamps.values()), covered=self._origin)

        def progress(files: int, size: int) -> None:
            if abandoned.is_set():
                raise asyncio.CancelledError
            if storage.on_progress:
                storage.on_progress(files, size)

        try:
            return await storage.in_thread(lambda: scanner.scan(terms, progress, rewrite=rewrite))
        finally:
            abandoned.set()

    async def snapshot(self, run: LiveRun) -> TreeId:
        """The folder now, kept for as long as the run exists."""
        tree = (await self.scan(run.settings)).tree
        self.storage.keep(run, tree)
        return tree

    async def record(self, run: LiveRun, key: str) -> TreeId:
        """A snapshot, which the run's journal then has as this folder's latest."""
        tree = await self.snapshot(run)
        if run.state.trees.get(self.copy) != tree:
            run.emit(FilesChanged(key, tree, self.copy))
        return tree

    async def withhold(self, run: LiveRun) -> None:
        """Before a run's secrets are erased: the files that hold one stay out of snapshots for as
        long as they do not change."""
        from elsabro.workspace.walk import HOLDS_SECRET

        for path, reason in self.storage.trees.snapshot(await self.snapshot(run)).excluded:
            if reason == HOLDS_SECRET:
                place = b"%s/%s" % (os.fsencode(self.path), path)
                with suppress(OSError):
                    stamp, name = stamp_of(os.lstat(place)), digest(place)
                    run.journal.attach(partial(shared.put, kind=_WITHHELD, name=name, value=stamp))

    @asynccontextmanager
    async def turn(self, on_wait: Callable[[], object] | None = None) -> AsyncIterator[None]:
        """Keep other runs' writing agents out. The wait counts toward no time limit."""
        scope = current()
        run = scope.run

        def waiting() -> None:
            run.emit(Note("workspace.waiting", scope.key))
            if on_wait:
                on_wait()

        async with AsyncExitStack() as held:
            with scope.setting.untimed(), run.busy():
                await held.enter_async_context(self._turns.take(run.id, waiting))
            yield

    async def fill(self, run: LiveRun, tree: TreeId) -> None:
        """Lay a tree into this folder, which is empty or not there. Nothing is synced."""
        from elsabro.workspace.write import write_tree

        trees, terms, scanner = self.storage.trees, self.storage.terms(run.settings), self._scanner
        await self.storage.to_the_end(write_tree, trees, tree, self.path)
        await self.storage.to_the_end(scanner.adopt, tree, terms)

    async def secure(self, settings: Settings, changes: Sequence["Change"]) -> None:
        """Raise unless the store can give back both sides of every change. What is about to be
        overwritten is still here, so a damaged copy of it is mended."""
        from elsabro.workspace.write import check_held

        storage = self.storage
        try:
            await storage.in_thread(check_held, storage.trees, changes)
        except StoreError:
            await self.scan(settings, rewrite=True)
            await storage.in_thread(check_held, storage.trees, changes)

    @asynccontextmanager
    async def moving(self) -> AsyncIterator[None]:
        """The right to call `move`. It first finishes a move that was cut short."""
        async with self._moving.hold():
            if self._home and (move := self._runtime.store.read(checkpoints.unfinished_move)):
                await self._carry_out(move)
            yield

    async def settle(self) -> None:
        """Return once no move is under way or unfinished."""
        if self._home and self._runtime.store.read(checkpoints.unfinished_move):
            async with self.moving():
                pass

    async def move(
        self, move: Move, run: LiveRun | None = None, first: Op[object] | None = None
    ) -> dict[str, str]:
        """In the workspace, the move is on disk before it begins, in one transaction with `first`
        and with what `run` has yet to commit. From then on a crash cannot stop it.

        Returns the paths left alone, with the reasons.
        """
        ops = [first] if first else []
        if self._home:
            ops.append(lambda db: checkpoints.begin_move(db, move))
        if run:
            for op in ops:
                run.journal.attach(op)
            await run.journal.commit()
        else:
            await self._runtime.store.write(lambda db: [op(db) for op in ops])
        return await self._carry_out(move)

    async def _carry_out(self, move: Move) -> dict[str, str]:
        from elsabro.workspace.write import apply

        trees, left_out = self.storage.trees, set(map(os.fsdecode, move.left_out))

        def work() -> dict[str, str]:
            changes = trees.diff(move.source, move.target)
            return apply(trees, self.path, [c for c in changes if c.path not in left_out])

        for writer in self.writers:
            writer.shared = True
        async with self._still:
            left = await self.storage.to_the_end(work)
        if self._home:
            await self._runtime.store.write(checkpoints.end_move)
        return left

    def close(self) -> None:
        if "_scanner" in vars(self):
            self._scanner.close()

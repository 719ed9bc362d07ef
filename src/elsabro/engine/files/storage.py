"""The trees of one runtime's store, and what keeps them from being swept."""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from weakref import WeakKeyDictionary

from elsabro import durable
from elsabro.durable import Secrets
from elsabro.model.ids import InterruptId, RunId, TreeId
from elsabro.model.settings import Settings
from elsabro.store import Store, blobs, checkpoints, interrupts

if TYPE_CHECKING:
    from elsabro.workspace.merge import MergeConflict, Side
    from elsabro.workspace.objects import Reader
    from elsabro.workspace.sites import Sites
    from elsabro.workspace.trees import Trees
    from elsabro.workspace.walk import ScanOptions

T = TypeVar("T")

_THREADS = 8


class Recordable(Protocol):
    """A folder whose snapshots a run records."""

    branch: str | None

    async def record(self, run: durable.Run, key: str) -> TreeId: ...


@dataclass(slots=True)
class RunFiles:
    """What this process knows of the files of a run that it drives."""

    pinned: set[TreeId]
    wrote: set[str] = field(default_factory=set)
    """Keys of the steps at and around calls that changed files."""
    at_work: list[Recordable] = field(default_factory=list)
    """The folder of each call under way."""
    last_saved: object = None
    checked_out: str | None = None
    calls: int = 0
    """How many calls are under way in the run's own folder."""
    calls_ended: int = 0
    unseen_writes: bool = False
    """True if a call that has ended may have written there since the last snapshot."""
    unsaved_edits: bool = False
    """True if a snapshot has found edits that no step made, and no checkpoint holds them yet."""

    @property
    def may_have_written(self) -> bool:
        return self.unseen_writes or self.calls > 0

    @contextmanager
    def call(self) -> Iterator[None]:
        self.calls += 1
        try:
            yield
        finally:
            self.end_call(wrote=True)

    def end_call(self, *, wrote: bool) -> None:
        self.calls -= 1
        self.calls_ended += wrote
        self.unseen_writes |= wrote

    def snapshot_taken(self, calls_ended_before: int) -> None:
        self.unseen_writes = self.unseen_writes and self.calls_ended != calls_ended_before


class Storage:
    """The snapshots in a store. It is opened on first use, so most commands never pay for it."""

    def __init__(self, owner: durable.Owner, store: Store, root: Path, checkout: Path) -> None:
        self.store, self.root, self.checkout_path = store, root, checkout
        self._owner = owner
        self._tracks: WeakKeyDictionary[durable.Run, RunFiles] = WeakKeyDictionary()
        self._secrets: tuple[dict[InterruptId, bytes], frozenset[bytes]] = ({}, frozenset())
        self.answers: frozenset[str] = frozenset()
        """The secret answers of all the store's runs, as of the last snapshot."""
        self._users = 0
        self._threads = ThreadPoolExecutor(_THREADS, "elsabro-files")
        self.on_progress: Callable[[int, int], object] | None = None
        """Called, in a thread, with the numbers of files and bytes that a snapshot has read."""
        self.next_expiry = 0.0

    @cached_property
    def trees(self) -> "Trees":
        from elsabro.workspace.objects import Objects
        from elsabro.workspace.trees import Trees

        return Trees(Objects(self.store.sibling("blobs", blobs.MIGRATIONS)))

    def in_thread(self, work: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        return asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    async def to_the_end(self, work: Callable[..., T], *arguments: Any) -> T:
        """Like `in_thread`, but a cancellation waits until the work is done."""
        done = self.in_thread(work, *arguments)
        try:
            await asyncio.wait([done])
        except asyncio.CancelledError:
            await asyncio.gather(done, return_exceptions=True)
            raise
        return done.result()

    def differ(self, one: TreeId, other: TreeId) -> bool:
        """True if the files differ. Trees with two ids may differ in their ignore rules alone."""
        return one != other and self.trees.snapshot(one).root != self.trees.snapshot(other).root

    async def merge(
        self, settings: Settings, base: TreeId, ours: TreeId, theirs: TreeId, favour: "Side"
    ) -> tuple[TreeId, list["MergeConflict"]]:
        from elsabro.workspace.merge import merge_trees

        compress, checkout = settings.checkpointing.storage.compression, self.checkout_path
        merge = partial(merge_trees, compress=compress, repository=checkout)
        return await self.in_thread(merge, self.trees, base, ours, theirs, favour)

    async def scan_options(self, settings: Settings, covered: TreeId | None) -> "ScanOptions":
        from elsabro.workspace.walk import ScanOptions

        sealed = await self.store.read_async(interrupts.sealed_secrets)
        if sealed != self._secrets[0]:
            known = Secrets()
            known.unlock(sealed)
            self._secrets = sealed, frozenset(value.encode() for value in known.values if value)
            self.answers = known.answers
            for run in self._tracks:
                run.secrets.add_others(self.answers)
        own, compress = settings.workspace, settings.checkpointing.storage.compression
        name = " ".join(sorted(sealed))
        return ScanOptions(
            own.ignore, own.max_file_bytes, compress, self._secrets[1], name, covered=covered
        )

    def track(self, run: durable.Run) -> RunFiles:
        if (files := self._tracks.get(run)) is None:
            run.secrets.add_others(self.answers)
            files = self._tracks[run] = RunFiles(set(run.state.trees.values()))
        return files

    def keep(self, run: durable.Run, tree: TreeId) -> None:
        """Keep a tree from being swept for as long as the run exists."""
        if tree not in (pinned := self.track(run).pinned):
            pinned.add(tree)
            run.attach(lambda db: checkpoints.pin(db, run.id, tree))

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Protect from sweeps the trees that nothing in the store refers to yet."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1

    async def drop_workspaces(
        self, sites: "Sites", deleted: list[RunId], idle_seconds: float
    ) -> None:
        """Remove what deleted runs have on the disk, and workspaces that have long been idle."""
        for run_id in deleted:
            await self.in_thread(sites.remove_run, run_id)
        await self.in_thread(sites.remove_idle, idle_seconds)

    async def sweep(self) -> int:
        """Give back the space that nothing refers to. Returns how many bytes that was."""
        from elsabro.workspace.trees import reachable

        def reach(get: "Reader", leased: list[bytes]) -> set[bytes]:
            # Leases cannot end during a sweep, so each tree is found in one place or the other.
            used = self.store.read(checkpoints.trees_in_use)
            return reachable(get, [*leased, *map(bytes.fromhex, used)])

        if not (self._users or self._owner.live):
            self.trees.objects.end_leases()
        return await self.to_the_end(self.trees.objects.sweep, reach)

    def close(self) -> None:
        self._threads.shutdown()

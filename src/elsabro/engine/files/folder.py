"""A folder that steps work in: the user's checkout, or a workspace."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from elsabro import durable
from elsabro.engine.files.storage import Storage
from elsabro.model.errors import StoreError
from elsabro.model.events import FilesChanged
from elsabro.model.ids import TreeId
from elsabro.model.settings import Settings
from elsabro.model.values import digest
from elsabro.store import shared
from elsabro.workspace.stamps import stamp_of

if TYPE_CHECKING:
    from elsabro.workspace.scan import Scan, Scanner
    from elsabro.workspace.trees import Change
    from elsabro.workspace.walk import ScanOptions

_WITHHELD = "withheld"


class Place(Protocol):
    """Where a scope works. A workspace need not be on the disk until it is entered."""

    @property
    def path(self) -> Path: ...

    @property
    def env(self) -> Mapping[str, str]:
        """What commands need in their environment to work here."""

    def isolate(self) -> None:
        """Prepare for a writing agent, which gives a lazily isolated branch its workspace."""

    async def enter(self) -> "Folder": ...

    def on_disk(self) -> "Folder | None":
        """Return its folder, if this machine has it in the state that the journal describes."""

    async def record(self, run: durable.Run, key: str, *, full: bool = False) -> TreeId:
        """Take a snapshot, which the run's journal then has as this place's latest."""


@dataclass(slots=True, eq=False)
class Writing:
    """One call that may write files. The trees are None in a dry run."""

    before: TreeId | None = None
    after: TreeId | None = None
    """Set when the call has ended."""
    shared: bool = False
    """True if something else may have written in the folder during the call."""


class Folder:
    """A folder on the disk, of which snapshots are taken."""

    is_checkout = False

    def __init__(
        self,
        storage: Storage,
        path: Path,
        memory: Path | None,
        *,
        branch: str | None = None,
        origin: TreeId | None = None,
        hidden: Sequence[str] = (),
        dependencies: Sequence[str] = (),
    ) -> None:
        self.path = path
        self.branch = branch
        """The key of the workspace, if it is not the run's own."""
        self.dependencies = dependencies
        self.hidden = (*hidden, *dependencies)
        self.env: Mapping[str, str] = {}
        self.writers: set[Writing] = set()
        self.just_built = False
        """True while `last_scan` is known to hold, because nothing has worked here since `fill`."""
        self.storage = storage
        self._verified = False
        """True if nothing has worked in this workspace since every file was last looked at."""
        self._memory = memory
        self._origin = origin
        self._changing = asyncio.Lock()
        self._still = asyncio.Lock()
        """Held by a scan and by a write, so that no tree shows half of a write."""
        self._scans = 0
        self._scanning: asyncio.Event | None = None
        self._latest: tuple[int, object, Scan] | None = None

    def isolate(self) -> None:
        pass

    async def enter(self) -> "Folder":
        return self

    def on_disk(self) -> "Folder | None":
        return self

    @cached_property
    def _scanner(self) -> "Scanner":
        from elsabro.workspace.scan import Scanner

        hidden = self.hidden
        if store := self.storage.store.folder:
            places = (store, store.resolve())
            hidden += tuple(os.path.relpath(place, self.storage.root) for place in places)
        objects, isolated = self.storage.trees.objects, not self.is_checkout
        return Scanner(objects, self.path, self._memory, hidden=hidden, isolated=isolated)

    @property
    def last_scan(self) -> "Scan | None":
        return self._latest[2] if self._latest else None

    async def scan(
        self,
        settings: Settings,
        covered: TreeId | None = None,
        *,
        full: bool = False,
        rewrite: bool = False,
    ) -> "Scan":
        """Return the folder as it is. All who wait at one time share a scan that began after they
        asked. The files of `covered` are looked at even if they have since been ignored."""
        covered, asked = self._origin or covered, self._scans
        full, self.just_built = full and not self._verified, False
        self._verified |= full and not (self.is_checkout or self.writers)
        wanted = (settings.workspace, settings.checkpointing.storage, covered, full, rewrite)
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
                        options = await self.storage.scan_options(settings, covered)
                        self._latest = self._scans, wanted, await self._scan(options, full, rewrite)
                finally:
                    self._scanning = None
                    ended.set()
            return self._latest[2]

    def mark_worked_in(self) -> None:
        """Be told, as a call begins and as it ends, that it may write here."""
        self.just_built = self._verified = False

    async def _scan(self, options: "ScanOptions", full: bool, rewrite: bool) -> "Scan":
        abandoned, storage, scanner = threading.Event(), self.storage, self._scanner
        if not (full or rewrite) and (unchanged := scanner.glance(options)):
            return unchanged
        stamps = await self.storage.store.read_async(
            lambda db: shared.every(db, _WITHHELD, tuple[int, int, int, int])
        )
        # Without the time of the last change, which `chmod` moves.
        withheld = frozenset((written, size, inode) for written, _, size, inode in stamps.values())
        options = replace(options, withheld=withheld)

        def progress(files: int, size: int) -> None:
            if abandoned.is_set():
                raise asyncio.CancelledError
            if storage.on_progress:
                storage.on_progress(files, size)

        try:
            scan = partial(scanner.scan, options, progress, rewrite=rewrite, full=full)
            return await storage.in_thread(scan)
        finally:
            abandoned.set()

    async def snapshot(self, run: durable.Run, *, full: bool = False) -> TreeId:
        """Return the folder as it is, and keep that tree for as long as the run exists."""
        tree = (await self.scan(run.settings, run.state.first_tree, full=full)).tree
        self.storage.keep(run, tree)
        return tree

    async def record(self, run: durable.Run, key: str, *, full: bool = False) -> TreeId:
        """Take a snapshot, and record it if it is new.

        A change that no call can have made is marked as made from outside.
        """
        track = self.storage.track(run)
        calls_ended = track.calls_ended
        tree = await self.snapshot(run, full=full)
        if (last := run.state.trees.get(self.branch)) != tree:
            outside = None if self.branch or track.may_have_written else last
            has_evidence = self.branch is None and run.state.evidence is not None
            same = has_evidence and not self.storage.trees.changed_files(last, tree)
            run.emit(FilesChanged(key, tree, self.branch, outside, same))
            if outside and self.storage.differ(outside, tree):
                track.unsaved_edits = True
        if self.branch is None:
            track.snapshot_taken(calls_ended)
        return tree

    async def withhold(self, run: durable.Run) -> None:
        """Keep the files that hold a secret out of later snapshots, for as long as they do not
        change. It is called before the run's secrets are erased."""
        from elsabro.workspace.walk import HOLDS_SECRET

        for path, reason in self.storage.trees.snapshot(await self.snapshot(run)).excluded:
            if reason == HOLDS_SECRET:
                place = b"%s/%s" % (os.fsencode(self.path), path)
                with suppress(OSError):
                    stamp, name = stamp_of(os.lstat(place)), digest(place)
                    run.attach(partial(shared.put, kind=_WITHHELD, name=name, value=stamp))

    def turn(self) -> AbstractAsyncContextManager[None]:
        """Keep other runs' writing agents out. A workspace has none."""
        return nullcontext()

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Hold this from the snapshot that a change is planned against until it is written."""
        async with self._changing:
            yield

    async def write(self, changes: Sequence["Change"]) -> dict[str, str]:
        """Make changes, and return the paths that had to be left alone, with the reasons."""
        from elsabro.workspace.write import apply

        self.just_built = False
        for writer in self.writers:
            writer.shared = True
        write = partial(apply, self.storage.trees, self.path, changes, sync=self.is_checkout)
        async with self._still:
            return await self.storage.to_the_end(write)

    async def fill(self, settings: Settings, held: TreeId | None, tree: TreeId) -> bool:
        """Turn a workspace that holds `held`, or nothing, into `tree`. False if that failed."""
        from elsabro.workspace.scan import Scan
        from elsabro.workspace.write import write_tree

        storage, changes = self.storage, None
        if held is None:
            await storage.to_the_end(write_tree, storage.trees, tree, self.path)
        elif await self.write(changes := await storage.in_thread(storage.trees.diff, held, tree)):
            return False
        options = await storage.scan_options(settings, self._origin)
        await storage.to_the_end(self._scanner.adopt, tree, options, changes)
        self._latest = self._scans, None, Scan(tree, [])
        # A folder that was to go stays if an earlier run's dependencies are still in it.
        gone = (change.path for change in changes or () if change.after is None)
        self.just_built = not any(os.path.lexists(self.path / path) for path in gone)
        return True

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

    def close(self) -> None:
        if scanner := vars(self).pop("_scanner", None):
            scanner.close()

"""A workspace that a run works in: the run's own, or that of a parallel branch.

These memos lie at and beneath its key:
    KEY        its `Build`
    KEY/git    its `GitWork`, if steps have done any
    KEY/kept   where its ignored files went when it was closed
    KEY/safe   the last work that was merged or put in a checkpoint
"""

import asyncio
import os
from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from elsabro import durable
from elsabro.durable import log
from elsabro.engine import checkpoints
from elsabro.engine.files import Folder, Place
from elsabro.engine.run import LiveRun
from elsabro.engine.workspaces import building, keeping
from elsabro.engine.workspaces.stored import StoredWorkspace
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.events import FilesChanged, Note, WorkKept
from elsabro.model.ids import CheckpointId, TreeId
from elsabro.model.state import RunState
from elsabro.model.workspaces import ROOT, ROOT_PATH, Build, GitPosition, GitWork, Kept
from elsabro.workspace import git
from elsabro.workspace.sites import Stamp, boot_id
from elsabro.workspace.trees import Change, shown
from elsabro.workspace.work import visible_changes


class Workspace(StoredWorkspace):
    """A folder that is built from the files of `parent`, or from `start`, and later merged into
    `parent`."""

    def __init__(
        self,
        run: LiveRun,
        parent: Place | None,
        key: str = ROOT,
        name: str = "the run",
        start: TreeId | None = None,
    ) -> None:
        super().__init__(run.runtime, run.state, key)
        self.run = run
        self.parent = parent
        """The place that it came from. None on a worker, which has no checkout."""
        self.name = name
        self._build_memo = run.memo(key, Build)
        self._git_memo = run.memo(f"{key}/git", GitWork)
        self._safe_memo = run.memo(f"{key}/safe", TreeId)
        self._start = start
        self._entering = asyncio.Lock()
        self._recording = asyncio.Lock()

    def isolate(self) -> None:
        pass

    async def enter(self, on_files: Callable[[], object] | None = None) -> Folder:
        """Return the workspace as it was left, or else rebuilt as the journal has it.

        `on_files` is called once a new one needs nothing more from its parent.
        """
        async with self._entering:
            try:
                stamp = self.site.stamp()
                if not (stamp and self._is_current(stamp)):
                    stamp = await self._rebuild(stamp, on_files)
                elif stamp.boot is None:
                    self.site.seal(replace(stamp, boot=boot_id()), sync=True)
            except OSError as error:
                raise ElsabroError(
                    "COPY_FAILED",
                    f"Cannot keep a workspace for {self.name} in {self.site.home}: {error}.",
                    "Make room, or set XDG_CACHE_HOME to another folder, and `elsabro resume`.",
                ) from error
            return self._folder(stamp)

    async def _rebuild(self, stale: Stamp | None, on_files: Callable[[], object] | None) -> Stamp:
        run, build = self.run, self.build
        source = await self.parent.enter() if self.parent else None
        origin, start = await self._beginning(source)
        if stale and build and stale.intact and stale.base == origin:
            # After a restore it keeps its ignored files, such as what steps have installed.
            folder, stamp = self._folder(stale), stale
            await self._save_unmerged(stale)
            await self._reset(folder, origin)
            await run.storage.to_the_end(git.detach, self.site.files, self.path)
            await building.attach_git(run, self.site, stamp, source, start)
        else:
            await self.close()
            folder, stamp = await building.create(
                run, self.site, self.key, self.name, origin, source, start
            )
            self._opened = folder, stamp
            self._announce_path(self.path)
            if on_files:
                on_files()
            stamp = await building.set_up(run, folder, stamp, self.env)

        base = build.base if build else self._as_built(folder)
        if build:
            await self._reset(folder, run.state.trees[self._branch])
        elif self.key == ROOT and (latest := run.state.trees[None]) != origin:
            await folder.write(await self._changes(origin, latest))
            run.emit(FilesChanged("", await folder.snapshot(run)))
        elif run.state.trees.get(self._branch) != base:
            run.emit(FilesChanged(self._branch or "", base, self._branch))
        if build and (work := self.git_work):
            await run.storage.to_the_end(
                git.restore_work, run.storage.trees, self.path, work, self.withheld_packs
            )
        elif self.git_work:
            self._git_memo.set(None)

        hidden = tuple(dict.fromkeys([*(build.hidden if build else ()), *folder.hidden]))
        opened = build.opened if build else run.state.seq
        build = Build(origin, base, opened, os.urandom(8).hex(), start, hidden)
        self._announce_path(self.path)
        # Nothing may work here before the journal can tell a later owner that this is current.
        await self._build_memo.commit(build)
        stamp = replace(stamp, edition=self._edition(), boot=boot_id())
        self.site.seal(stamp)
        return stamp

    async def _beginning(self, source: Folder | None) -> tuple[TreeId, GitPosition | None]:
        if self.build or self.key == ROOT:
            return self.origin, self.git_start
        assert source, "a parallel branch has a parent"
        return self._start or await source.snapshot(self.run), git.position(source.path)

    def _as_built(self, folder: Folder) -> TreeId:
        assert folder.last_scan, "a workspace is filled or scanned as it is built"
        self.run.storage.keep(self.run, folder.last_scan.tree)
        return folder.last_scan.tree

    async def _changes(self, before: TreeId, after: TreeId) -> list[Change]:
        storage = self.run.storage
        return await storage.in_thread(visible_changes, storage.trees, before, after)

    async def _reset(self, folder: Folder, tree: TreeId) -> None:
        now = await folder.snapshot(self.run, full=True)
        hidden = tuple(f"{path}/" for path in folder.hidden)
        changes = await self._changes(now, tree)
        await folder.write([c for c in changes if not f"{c.path}/".startswith(hidden)])

    def _announce_path(self, path: os.PathLike[str] | None) -> None:
        text = None if path is None or self.run.state.remote else shown(os.fspath(path))
        if self.key == ROOT and (memo := self.run.memo(ROOT_PATH, str)).get() != text:
            memo.set(text)

    def on_disk(self) -> Folder | None:
        """Return its folder, if this machine has it in the state that the journal describes."""
        stamp = self.site.stamp()
        return self._folder(stamp) if stamp and self._is_current(stamp) else None

    async def record(self, run: durable.Run, key: str, *, full: bool = False) -> TreeId:
        """Record its files and git work. If it is not on the disk, return the journal's tree."""
        if (folder := self.on_disk()) is None:
            return run.state.trees[self._branch]
        tree = await folder.record(run, key, full=full)
        async with self._recording:
            storage, known = self._storage, self.git_work
            work = await self._read_git_work(run.secrets)
            if work != known:
                if work and work.withheld and not (known and known.withheld):
                    self.note("secret.committed", refs=[*map(shown, work.withheld)])
                    where = self.withheld_packs if run.state.remote else "refs/elsabro/"
                    log.warning("Commits in %s hold a secret. They go only to %s", self.name, where)
                if work and work.pack:
                    storage.keep(run, work.pack)
                self._git_memo.set(work)
        return tree

    async def work(self) -> TreeId:
        """Return `origin` with all edits so far."""
        last = self.run.state.trees[self._branch]
        seen = await self.record(self.run, self._branch or "", full=True)
        # A question about a conflict names the trees, so the same files must keep the same id.
        work = await self.work_in(seen if self._storage.differ(last, seen) else last)
        self._storage.keep(self.run, work)
        return work

    def unstorable(self) -> list[str]:
        """Files that steps made here, which are not ignored and yet fit in no tree."""
        folder, stamp = self.on_disk(), self.site.stamp()
        seen = self.run.state.trees[self._branch]
        return building.unstorable(self.run, folder, stamp, seen) if folder and stamp else []

    async def make_way(self, folder: Folder, paths: list[str]) -> bool:
        """Keep the files in `folder` that no snapshot holds and that steps have rewritten here."""
        return await keeping.keep_replaced(self.run, self.site, folder.path, paths)

    def name_deleted(self) -> None:
        """Name the files that steps deleted and no tree holds. No merge can delete them."""
        if (folder := self.on_disk()) and (stamp := self.site.stamp()):
            paths = building.deleted_unstorable(self.run, folder, stamp)
            if (
                paths
                and (kept := Kept(not_deleted=[*map(shown, paths)])) not in self.run.state.kept
            ):
                self.run.emit(WorkKept(kept))

    async def hand_over_git(
        self, folder: Folder, *, advance: bool, delivered: str | None = None
    ) -> None:
        """Put the commits, side branches and stashes that steps made into another repository."""
        run, storage = self.run, self.run.storage
        if work := self.git_work:
            namespace = run.id if self.key == ROOT else f"{run.id}/{self.site.home.name[-10:]}"
            refs = await storage.to_the_end(
                lambda: git.hand_over(
                    *(storage.trees, work, self.git_start, folder.path, namespace),
                    advance=advance,
                    delivered=delivered,
                    withheld=self.withheld_packs,
                )
            )
            if refs and folder.is_checkout and Kept(refs=refs) not in run.state.kept:
                run.emit(WorkKept(Kept(refs=refs)))

    async def save(self, work: TreeId) -> CheckpointId | None:
        """Put work in a checkpoint. None if it is in one already, or was merged."""
        if self._safe_memo.get() == work:
            return None
        self.mark_safe(work)
        return await checkpoints.save(self.run, "UNMERGED", tree=work)

    def mark_safe(self, work: TreeId) -> None:
        self._safe_memo.set(work)

    async def _save_unmerged(self, stamp: Stamp) -> None:
        """Save what the folder holds and neither a merge nor the run's own history does."""
        storage = self._storage
        seen = await self._folder(stamp).snapshot(self.run, full=True)
        if self.key == ROOT:
            work, known = seen, self.run.state.trees[None]
        else:
            build = self.build or Build(stamp.base, stamp.base, 0, "", None, ())
            work, known = await self.work_in(seen, build), build.origin
        safe = self._safe_memo.get() or known
        if storage.differ(known, work) and storage.differ(safe, work):
            storage.keep(self.run, work)
            self.note("copy.saved", checkpointId=await self.save(work))
        await self.run.flush()

    async def close(self) -> None:
        """Take it off the disk, once what was not merged is saved."""
        if stamp := self.site.stamp():
            folder = self._folder(stamp)
            if self._is_current(stamp):
                await self.record(self.run, self._branch or "", full=True)
            await self._save_unmerged(stamp)
            await building.release(self.run, self.site, folder, stamp, keep=True)
        self._opened = None
        self._announce_path(None)

    async def abandon(self, *, final: bool) -> None:
        """Close a branch's workspace without merging it. Its commits are kept in its parent.

        Unless that is `final`, one that could not be rebuilt stays, for `resume` to go on in.
        """
        run = self.run
        if (folder := self.on_disk()) and (stamp := self.site.stamp()):
            await self.record(run, self.key, full=True)
            if not final and (files := self.unstorable()):
                await folder.withhold(run)
                await self._save_unmerged(stamp)
                self.note("copy.kept", path=shown(bytes(self.path)), files=[*map(shown, files)])
                return
        await self.close()
        if self.git_work and self.parent:
            await self.hand_over_git(await self.parent.enter(), advance=False)
            await self.parent.record(run, self.key)

    async def close_merged(self, work: TreeId) -> None:
        """Close it once `work` is merged. Its key is then free for another use."""
        self.mark_safe(work)
        await self.close()
        self._build_memo.set(None)

    def follow_restore(self, then: RunState, *, keep_build: bool, safe: TreeId) -> None:
        """Give it the memos of an earlier state. It is reset when it is next entered."""
        build = then.memo(self.key, Build) or (self.build if keep_build else None)
        self._build_memo.set(build and replace(build, built=""))
        self._git_memo.set(then.memo(self._git_memo.key, GitWork))
        self.mark_safe(safe)

    async def rest(self) -> None:
        """Leave it on the disk for the run's next owner, who may come after a power cut."""
        if folder := self.on_disk():
            await self._storage.to_the_end(folder.close)
            if (stamp := self.site.stamp()) and stamp.boot:
                await self._storage.to_the_end(self.site.sync)
                self.site.seal(replace(stamp, boot=None), sync=True)

    def note(self, name: str, **data: Any) -> None:
        self.run.emit(Note(name, self.key, {"branch": self.name, **data}))


async def close_branches(run: LiveRun, *, final: bool) -> None:
    """Save and remove the workspaces of a run's branches, also those that no replay came by."""
    for site in run.runtime.sites.of_run(run.id):
        stamp = site.stamp()
        try:
            if stamp is None:
                await run.storage.to_the_end(site.remove)
            elif stamp.key != ROOT:
                workspace = Workspace(run, run.folder, stamp.key, stamp.name)
                workspace.site = site
                await workspace.abandon(final=final)
        except StoreError:
            raise
        except (ElsabroError, OSError) as error:  # no reason for the run not to end as it does
            log.warning("The workspace %s stays: %s", site.path, error)

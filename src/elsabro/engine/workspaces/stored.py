"""What the journal and the disk say of a workspace. Anyone may read it, owner of the run or not."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from elsabro.durable import Secrets
from elsabro.engine import redaction
from elsabro.engine.files import Folder
from elsabro.model.errors import StoreError
from elsabro.model.ids import TreeId
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.model.values import digest
from elsabro.model.workspaces import ROOT, Build, GitPosition, GitWork
from elsabro.workspace import dependencies, git
from elsabro.workspace.sites import Site, Stamp
from elsabro.workspace.work import work_of

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime


def folder_at(runtime: "Runtime", site: Site, stamp: Stamp) -> Folder:
    return Folder(
        runtime.storage,
        site.path,
        site.scan_memory,
        branch=None if stamp.key == ROOT else stamp.key,
        origin=stamp.base,
        hidden=stamp.links,
        dependencies=stamp.dependencies,
    )


def environment(runtime: "Runtime", settings: Settings, site: Site) -> Mapping[str, str]:
    own = settings.workspace
    return dependencies.environment(runtime.root, site.path, own.link, own.include)


class StoredWorkspace:
    def __init__(self, runtime: "Runtime", state: RunState, key: str = ROOT) -> None:
        self.key = key
        self.site = runtime.sites.site(state.id, key)
        self._runtime = runtime
        self._state = state
        self._storage = runtime.storage
        self._branch = None if key == ROOT else key
        self._opened: tuple[Folder, Stamp] | None = None

    @property
    def path(self) -> Path:
        return self.site.path

    @property
    def withheld_packs(self) -> Path:
        """The folder for its commits that hold a secret, which the store must not have."""
        return self._runtime.sites.kept_files(self._state.id) / ".commits" / self.site.home.name

    @cached_property
    def env(self) -> Mapping[str, str]:
        return environment(self._runtime, self._runtime.settings_of_run(self._state), self.site)

    @property
    def build(self) -> Build | None:
        return self._state.memo(self.key, Build)

    @property
    def origin(self) -> TreeId:
        origin = build.origin if (build := self.build) else self._state.first_tree
        assert origin, "every run that has a workspace began with a snapshot"
        return origin

    @property
    def git_start(self) -> GitPosition | None:
        return build.git if (build := self.build) else self._state.workspace.git

    @property
    def git_work(self) -> GitWork | None:
        """The work in its repository, as the journal has it."""
        return self._state.memo(f"{self.key}/git", GitWork)

    def _edition(self) -> str:
        """Return a digest that changes when the workspace is built elsewhere, or the run is
        restored."""
        return digest([self.build and self.build.built, self._state.restored_seq])

    def _is_current(self, stamp: Stamp) -> bool:
        return self.build is not None and stamp.intact and stamp.edition == self._edition()

    def _folder(self, stamp: Stamp) -> Folder:
        if not (self._opened and self._opened[1].base == stamp.base):
            self._opened = folder_at(self._runtime, self.site, stamp), stamp
        return self._opened[0]

    async def look(self, settings: Settings) -> tuple[TreeId, GitWork | None]:
        """Return its files and git work from the disk, or from the journal if the disk lacks them."""
        if (stamp := self.site.stamp()) and self._is_current(stamp):
            folder, storage = self._folder(stamp), self._storage
            try:
                tree = (await folder.scan(settings, full=True)).tree
                _, secrets = redaction.unsealed(self._runtime.checkout.path, self._state)
                secrets.add_others(storage.answers)
                work = await self._read_git_work(secrets)
                if (after := self.site.stamp()) and after.edition == stamp.edition:
                    return tree, work
            except StoreError:
                if self.site.stamp():  # or else its owner has just removed it
                    raise
            finally:
                self._opened = None
                folder.close()
        return self._state.trees[self._branch], self.git_work

    async def _read_git_work(self, secrets: Secrets) -> GitWork | None:
        storage, find = self._storage, secrets.found_in if secrets.values else None
        return await storage.in_thread(
            git.read_work, storage.trees, self.path, self.git_work, find, self.withheld_packs
        )

    async def work_in(self, seen: TreeId, build: Build | None = None) -> TreeId:
        """Return `origin` with the edits that steps and people made, given a snapshot of it."""
        build = build or self.build or Build(self.origin, self.origin, 0, "", None, ())
        trees = (build.origin, build.base, seen)
        return await self._storage.in_thread(work_of, self._storage.trees, *trees, build.hidden)

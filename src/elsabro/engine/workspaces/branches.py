"""The workspaces of parallel branches, and the throwaway ones of reading agents."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msgspec.structs import replace

from elsabro import durable
from elsabro.engine.files import Folder, Place
from elsabro.engine.scope import Scope, current
from elsabro.model.ids import TreeId
from elsabro.model.keys import StepKey

if TYPE_CHECKING:
    from elsabro.engine.workspaces.workspace import Workspace


Isolation = Literal["shared", "copy", "on_write"]
"""`on_write` is for branches that cannot be known to write: the first writing agent gives the
branch its workspace. It costs next to nothing when there is none."""


class Branch:
    """The `Place` of a parallel branch. Until `isolate` is called it stands for its parent."""

    def __init__(self, scope: Scope, start: TreeId | None = None) -> None:
        self._scope = scope
        self._parent = scope.options.folder
        self._key = scope.next_key("copy")
        self._start = start
        self._isolated = False
        self._place: Place = self._parent

    @cached_property
    def workspace(self) -> "Workspace":
        from elsabro.engine.workspaces.workspace import Workspace

        scope = self._scope
        return Workspace(scope.run, self._parent, self._key, _name(scope), self._start)

    @property
    def path(self) -> Path:
        return self._place.path

    @property
    def env(self) -> Mapping[str, str]:
        return self._place.env

    @property
    def is_open(self) -> bool:
        """True if it has had a workspace, here or anywhere, that has not been merged."""
        return self._isolated and self.workspace.build is not None

    def isolate(self) -> None:
        """Give the branch a workspace, and its parent one too: if the parent fails, what was merged
        into it must go no further."""
        self._parent.isolate()
        self._isolated, self._place = True, self.workspace

    async def begin(self) -> None:
        async def make() -> TreeId:
            await self.enter()
            return self.workspace.origin

        self.isolate()
        await durable.step("copy", None, make, key=f"{self._key}/made")

    async def enter(self) -> Folder:
        return await self._place.enter()

    def on_disk(self) -> Folder | None:
        return self._place.on_disk()

    async def record(self, run: durable.Run, key: str, *, full: bool = False) -> TreeId:
        return await self._place.record(run, key, full=full)

    async def abandon(self) -> None:
        """Close the workspace unmerged.

        It stays if the whole run is stopping, since the run may only be pausing.
        """
        run = self._scope.run
        if not self._isolated or run.stopping:
            return
        closing = asyncio.create_task(self.workspace.abandon(final=False))
        # A sibling's failure cancels this branch too, and must not hide this branch's own.
        while not closing.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([closing])
        closing.result()


@asynccontextmanager
async def throwaway(key: str, name: str) -> AsyncIterator[Folder]:
    """Put the present scope in a copy of its folder, of which nothing is kept."""
    from elsabro.engine.workspaces import building
    from elsabro.engine.workspaces.stored import environment
    from elsabro.workspace import git

    scope = current()
    run, outer = scope.run, scope.options
    source = await outer.folder.enter()
    origin, site = await source.snapshot(run), run.runtime.sites.site(run.id, key)
    folder, stamp = await building.create(
        run, site, key, name, origin, source, git.position(source.path)
    )
    folder.env = environment(run.runtime, run.settings, site)
    scope.options = replace(outer, folder=folder)
    try:
        await building.set_up(run, folder, stamp, folder.env)
        yield folder
    finally:
        scope.options = outer
        await building.release(run, site, folder, stamp, keep=False)


def _name(scope: Scope) -> str:
    name, visit = StepKey(scope.key).last
    if visit is not None:  # a step of its own, such as a member's turn
        return scope.node or name
    return f"item {name.partition('-')[0]} of {scope.node}" if name[:1].isdigit() else name

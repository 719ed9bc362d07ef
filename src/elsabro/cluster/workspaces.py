"""The folders of one worker. Each is built from its run's journal, and goes when the run stops.

DIR/worker-*/lock        held for as long as the worker lives
            /git/TREE    a repository of the files that runs began with, which their folders borrow
            /RUN         the run's files
"""

import asyncio
import fcntl
import os
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Self

from elsabro.api.programs import Programs
from elsabro.engine import checkpoints, driver
from elsabro.engine.failures import as_error
from elsabro.engine.isolation.copy import set_up
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import ElsabroError
from elsabro.model.events import RunStopped
from elsabro.model.ids import RunId, TreeId
from elsabro.model.status import RunStatus
from elsabro.store.database import Op
from elsabro.workspace.copies import Sites, remove_tree
from elsabro.workspace.copies.git import give_git
from elsabro.workspace.write import write_tree


class Workspaces:
    def __init__(self, runtime: Runtime, folder: Path) -> None:
        self._runtime, self._storage = runtime, runtime.folder.storage
        self._folder = folder.resolve()
        self._borrowers: Counter[TreeId] = Counter()
        self._building = asyncio.Lock()

    def __enter__(self) -> Self:
        self._folder.mkdir(parents=True, exist_ok=True)
        for lock in self._folder.glob("worker-*/lock"):
            with suppress(OSError), lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                for path in lock.parent.glob("run_*"):
                    _remove(path)
                remove_tree(lock.parent)
        self._home = Path(tempfile.mkdtemp(prefix="worker-", dir=self._folder))
        (self._home / ".gitignore").write_text("*\n")  # in case it lies in a workspace
        self._lock = (self._home / "draft").open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        os.rename(self._lock.name, self._home / "lock")
        return self

    def __exit__(self, *raised: object) -> None:
        with self._lock, suppress(OSError):
            remove_tree(self._home)

    @asynccontextmanager
    async def claimed(self, run_id: RunId, first: Op[None]) -> AsyncIterator[LiveRun]:
        """The run, ACTIVE, in a folder that holds its files as of its last finished step."""
        path = self._home / run_id
        run = await self._runtime.at(path).claim(run_id, first=first)
        base = run.state.first_tree
        assert base, "no run is handed to the workers without its files"
        self._borrowers[base] += 1
        try:
            # At once, in the commit that takes in its answers: nothing would wake it after that.
            if run.state.status is not RunStatus.ACTIVE:
                driver.start(run)
            await self._build(run, base)
            yield run
        finally:
            self._borrowers[base] -= 1
            try:
                await self._runtime.release(run)
            finally:
                with suppress(OSError):
                    await self._storage.to_the_end(_remove, path)

    async def _build(self, run: LiveRun, base: TreeId) -> None:
        try:
            await checkpoints.at_resume(run)
            await self._storage.to_the_end(_make, run.folder.path, await self._repository(base))
            await run.folder.fill(run, run.state.trees[None])
            run.here, run.has_waited = True, False  # nobody can have edited these files
        except (ElsabroError, OSError) as raised:
            error = as_error(raised, "COPY_FAILED", "Building the run's folder on a worker")
            if error.code == "STORE_UNAVAILABLE":
                raise
            run.stop(RunStopped(RunStatus.FAILED, error=error.info))

    async def _repository(self, tree: TreeId) -> Path:
        place = self._home / "git" / tree
        if not place.exists():
            async with self._building:
                if not place.exists():
                    await self._storage.to_the_end(self._commit, tree, place)
                for idle in list(self._borrowers):
                    if not self._borrowers[idle]:
                        del self._borrowers[idle]
                        remove_tree(place.with_name(idle))
        return place

    def _commit(self, tree: TreeId, place: Path) -> None:
        draft = place.with_name("draft")
        remove_tree(draft)
        write_tree(self._storage.trees, tree, draft)
        give_git(draft)
        draft.rename(place)

    async def execute(self, run: LiveRun) -> Any:
        """The run's program. What this machine lacks fails the run, where people see it."""
        root = run.folder.path
        with run.busy():
            await set_up(run, "", "this worker's folder", root, {})
        return await Programs(run.runtime).program(run.state.source, run.state.inputs)()


def _remove(path: Path) -> None:
    """A run's folder and its branches' copies. The next worker builds both from the journal."""
    sites = Sites(path.name, path)
    for site in sites.existing():
        site.remove()
    sites.tidy()
    remove_tree(path)


def _make(path: Path, repository: Path) -> None:
    """Git comes first, or a scan would obey the ignore rules of a repository around the folder."""
    remove_tree(path)
    path.mkdir()
    give_git(path, repository)

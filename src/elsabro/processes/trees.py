"""All the process trees of one owner, and when each must end."""

import asyncio
import os
from itertools import count

from elsabro.processes import adoption, sweep
from elsabro.processes.child import Child, in_thread
from elsabro.processes.temporary import TemporaryFolders
from elsabro.processes.watchdog import Watchdog

_PRUNE_EVERY = 1


class Processes:
    """All children of one owner. Making one costs nothing until the first child starts.

    `store` identifies the store that the runs are in. A copy of a project has the same run ids, and
    must not take the original's processes for its own orphans.
    """

    def __init__(self, store: str = "") -> None:
        self._store = store
        self._owner = f":{os.urandom(8).hex()}:"
        self._serial = count()
        self.temporary = TemporaryFolders()
        self._watchdog = Watchdog(self._owner, self.temporary.prefix)
        self._runs: dict[str, set[Child]] = {}
        self._pruning: asyncio.TimerHandle | None = None

    def new_mark(self, run_id: str) -> str:
        """`:STORE/RUN:OWNER:SERIAL:`, so that a part of it names a run's trees, or an owner's."""
        self._watchdog.start()
        self._runs.setdefault(run_id, set())
        return f"{self._run_mark(run_id)}{self._owner}{next(self._serial)}:"

    def _run_mark(self, run_id: str) -> str:
        return f":{self._store}/{run_id}" if self._store else f":{run_id}"

    def add(self, run_id: str, child: Child) -> None:
        self._watchdog.add(child.session)
        self._runs[run_id].add(child)
        self._prune_soon()

    async def end_tree(self, run_id: str, mark: str, child: Child | None = None) -> None:
        await self._end(mark, self._runs.get(run_id, set()), {child} if child else set())

    async def end(self, run_id: str) -> None:
        """End whatever this owner started for the run. Free when it started nothing."""
        if (children := self._runs.get(run_id)) is not None:
            await self._end(self._run_mark(run_id) + self._owner, children, children)
            self._runs.pop(run_id, None)

    async def end_orphans(self, run_id: str) -> None:
        """End whatever a dead owner left behind for the run, and its watchdog has not yet."""
        await self._end(f"{self._run_mark(run_id)}:", set(), set())

    async def close(self) -> None:
        await asyncio.gather(*map(self.end, self._runs))
        if self._pruning:
            self._pruning.cancel()
        self._watchdog.stop()
        adoption.POPEN_WRAPPER.release(self)

    async def _end(self, mark: str, kept: set[Child], ending: set[Child]) -> None:
        """A cancellation waits for the sweep: whoever cancels counts on the tree being dead."""
        ending = ending & kept
        sessions = {child.session for child in ending}

        def end() -> None:
            sweep.sweep(mark, sessions)
            self.temporary.remove(mark)

        swept = in_thread(end)
        cancelled = None
        while not swept.done():
            try:
                await asyncio.wait([swept])
            except asyncio.CancelledError as error:
                cancelled = error
        self._forget(kept, ending)
        if cancelled:
            raise cancelled
        swept.result()

    def _forget(self, kept: set[Child], children: set[Child]) -> None:
        for child in children & kept:
            kept.remove(child)
            child.close()
            self._watchdog.discard(child.session)

    def _prune_soon(self) -> None:
        if self._pruning is None:
            self._pruning = asyncio.get_running_loop().call_later(_PRUNE_EVERY, self._prune)

    def _prune(self) -> None:
        """Forget empty sessions: in time the system gives their numbers to strangers."""
        self._pruning = None
        left = [(kept, child) for kept in self._runs.values() for child in kept if child.finished]
        inhabited = {row.session for row in sweep.table()} if left else set()
        for kept, child in left:
            if child.session not in inhabited:
                self._forget(kept, {child})
        if any(self._runs.values()):
            self._prune_soon()

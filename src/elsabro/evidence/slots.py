"""Limits how many checks run at once, across processes. The kernel frees a dead holder's locks."""

import asyncio
import fcntl
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.05


@asynccontextmanager
async def slot(folder: Path, parallel: int) -> AsyncIterator[None]:
    """Hold one of `parallel` slots. With 1, no other check runs, whatever its own limit is."""
    with ExitStack() as held:
        # Whoever waits does so at the entrance, so a check that must be alone is not overtaken.
        async with lock(folder / "entrance"):
            await _acquire(held, [folder / "running"], shared=parallel > 1)
            await _acquire(held, [folder / f"slot-{number}" for number in range(parallel)])
        yield


@asynccontextmanager
async def lock(path: Path) -> AsyncIterator[None]:
    with ExitStack() as held:
        await _acquire(held, [path])
        yield


async def _acquire(held: ExitStack, paths: list[Path], *, shared: bool = False) -> None:
    """Lock the first of some files that is free, until `held` closes."""
    mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    while True:
        for path in paths:
            with ExitStack() as attempt, suppress(BlockingIOError):
                fcntl.flock(attempt.enter_context(path.open("ab")), mode)
                held.enter_context(attempt.pop_all())
                return
        await asyncio.sleep(_POLL_SECONDS)

"""Claiming a remote run and driving it to its next stop, in whichever process is to have it."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from elsabro.cluster import workspaces
from elsabro.durable import as_error
from elsabro.engine import driver
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import ElsabroError, ErrorInfo
from elsabro.model.events import RunStopped
from elsabro.model.ids import RunId
from elsabro.model.status import SETTLED, RunStatus
from elsabro.store import runs
from elsabro.store.database import Sql

_MAX_CRASHES = 5
"""How many processes in a row may be lost on one run. Whatever kills more would kill them all."""
_CRASHES_MEMO = "~workers-lost"


class _Crashes(NamedTuple):
    """The memo of how often a run's process was lost with so many steps finished."""

    finished: int
    times: int


async def take(
    runtime: Runtime,
    home: Path,
    run_id: RunId,
    epoch: int,
    on_claim: Callable[[LiveRun], object] | None = None,
) -> ErrorInfo | None:
    """Drive a run that was seen waiting at `epoch`. Returns what kept it from a stop, if anything."""

    def unchanged(db: Sql) -> None:
        if runs.get(db, run_id).epoch != epoch:
            raise runs.busy(run_id)

    try:
        async with workspaces.claimed(runtime, home, run_id, unchanged) as run:
            if on_claim:
                on_claim(run)
            if run.inherited:
                await _count_crash(run)
            await driver.drive(run, partial(workspaces.execute, run))
    except Exception as error:
        return as_error(error, "INTERNAL", "The worker").info
    return None


async def _count_crash(run: LiveRun) -> None:
    """Fail a run whose process is lost again and again, with no step finished between."""
    finished = sum(step.status in SETTLED for step in run.state.steps.values())
    memo = run.memo(_CRASHES_MEMO, _Crashes)
    then, crashes = memo.get() or (finished, 0)
    crashes = crashes + 1 if then == finished else 1
    stored = memo.commit(_Crashes(finished, crashes % _MAX_CRASHES))
    if crashes == _MAX_CRASHES:
        message = f"This run's process was lost {_MAX_CRASHES} times in a row at the same place."
        error = ElsabroError("CRASH_LOOP", message, "Find what ends it, then `elsabro resume`.")
        run.stop(RunStopped(RunStatus.FAILED, error=error.info))
    await asyncio.wait([stored])

"""Where a worker keeps its runs' workspaces. Each goes when its run stops.

DIR/worker-*/lock    held for as long as the worker lives
            /definitions-RUN   a run's code and agent files, as they were submitted
            /...     the workspaces, as `Sites` lays them out
"""

import fcntl
import os
import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path
from typing import Any

from elsabro.agents.registry import FOLDERS as AGENT_FOLDERS
from elsabro.api.programs import Programs
from elsabro.cluster.python_code import may_import_code
from elsabro.engine import checkpoints, driver, opening, redaction, sandboxing
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.model.ids import RunId
from elsabro.model.status import RunStatus
from elsabro.store.database import Op
from elsabro.workspace.sites import Sites, remove_tree
from elsabro.workspace.work import without
from elsabro.workspace.write import write_tree


@contextmanager
def worker_home(folder: Path) -> Iterator[Path]:
    """A folder for one worker. Those of dead workers are removed first."""
    folder.mkdir(parents=True, exist_ok=True)
    for lock in folder.glob("worker-*/lock"):
        with suppress(OSError), lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            remove_tree(lock.parent)
    home = Path(tempfile.mkdtemp(prefix="worker-", dir=folder.resolve()))
    (home / ".gitignore").write_text("*\n")  # in case it lies in a checkout
    with (home / "draft").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        os.rename(file.name, home / "lock")
        try:
            yield home
        finally:
            with suppress(OSError):
                remove_tree(home)


@asynccontextmanager
async def claimed(
    runtime: Runtime, home: Path, run_id: RunId, first: Op[None]
) -> AsyncIterator[LiveRun]:
    """Claim a run and make it ACTIVE. Driving it builds its workspace in `home`."""
    sites = Sites(home, None)
    run = await opening.claim(runtime.on_worker(sites, run_id), run_id, first=first)
    try:
        # At once, in the commit that takes in its answers: nothing would wake it after that.
        if run.state.status is not RunStatus.ACTIVE:
            driver.start(run)
        yield run
    finally:
        try:
            await runtime.owner.release(run)
        finally:
            with suppress(OSError):
                await run.storage.to_the_end(remove_tree, _definitions(run))
            for site in sites.of_run(run_id):  # the next worker builds them from the journal
                with suppress(OSError):
                    await run.storage.to_the_end(site.remove)


async def execute(run: LiveRun) -> Any:
    """The run's program. What this machine lacks fails the run, where people see it."""
    redaction.require_unsealed(run.state)
    await checkpoints.at_resume(run)
    if sandboxing.is_wanted(run):
        await run.storage.to_the_end(_write_definitions, run)
        run.runtime.definitions = _definitions(run)
    inputs = redaction.revealed(run, run.state.inputs)
    return await Programs(run.runtime).program(run.state.source, inputs)()


def _definitions(run: LiveRun) -> Path:
    return run.runtime.sites.folder / f"definitions-{run.id}"


def _write_definitions(run: LiveRun) -> None:
    """Write out what the run loads with the worker's rights, where no agent can change it."""
    trees, tree = run.storage.trees, run.state.first_tree
    assert tree, "a remote run begins with a snapshot"
    if not may_import_code(run.state.source):
        wanted = {folder.partition("/")[0] for folder in AGENT_FOLDERS}
        names = map(os.fsdecode, trees.listing(trees.snapshot(tree).root))
        tree = without(trees, tree, set(names) - wanted)
    remove_tree(_definitions(run))
    write_tree(trees, tree, _definitions(run))

"""The session validator's quick half, for the start, a resume and the end of a run.

The log needs no look here: reading it has checked that it is unbroken.
"""

from elsabro.engine.run import LiveRun
from elsabro.model.events import Note, RunStopped
from elsabro.model.status import NodeStatus, RunStatus
from elsabro.store import checkpoints
from elsabro.store.database import damaged


async def at_resume(run: LiveRun) -> None:
    """Raise unless the run's newest checkpoint is what it was, and its files are in the store."""
    await run.runtime.checkout.recover()
    run.store.read(lambda db: checkpoints.newest(db, run.id, 1))
    if _files_are_missing(run):
        raise damaged(f"the files of {run.id} are missing from it")


def at_end(run: LiveRun, how: RunStopped) -> None:
    """Log what is wrong with a run that is ending. It changes no outcome."""
    problems = ["its files are missing from the store"] if _files_are_missing(run) else []
    if how.status is RunStatus.COMPLETE:
        active = [s.key for s in run.state.steps.values() if s.status is NodeStatus.ACTIVE]
        problems += [f"{key} was still ACTIVE, and is cancelled" for key in active]
    if problems:
        run.emit(Note("session.invalid", data={"problems": problems}))


def _files_are_missing(run: LiveRun) -> bool:
    if (tree := run.state.trees.get(None)) is None:
        return False
    objects, blob = run.storage.trees.objects, bytes.fromhex(tree)
    return not objects.renew(blob) and bool(objects.missing([blob]))

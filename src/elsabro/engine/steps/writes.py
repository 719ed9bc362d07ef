"""What surrounds a call that may write files: its turn, and the trees that it finds and leaves."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from typing import Literal, TypeVar

from elsabro.engine import checkpoints, snapshots
from elsabro.engine.files import Place, Writing, watched, write_detection
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.model.ids import TreeId
from elsabro.model.keys import lineage

T = TypeVar("T")


@asynccontextmanager
async def writing(kind: Literal["shell", "agent"]) -> AsyncIterator[Writing]:
    """Wrap one call that may write files, inside its recorded step.

    An agent first gives a lazily isolated branch its workspace, and waits for its turn in the
    folder. The trees before and after are recorded, also if it fails.
    """
    scope = current()
    run, place = scope.run, scope.options.folder
    if kind == "agent":
        place.isolate()
    folder = await place.enter()
    track, call = run.storage.track(run), Writing()

    async def record_after(before: TreeId) -> None:
        call.after = await place.record(run, scope.key)
        if await snapshots.differing(before, call.after):
            track.wrote.update(lineage(scope.key))

    async with folder.turn() if kind == "agent" else nullcontext():
        for other in folder.writers:
            other.shared = call.shared = True
        folder.writers.add(call)
        track.at_work.append(folder)
        try:
            if watched(run):
                known = folder.last_scan if folder.just_built else None
                call.before = known.tree if known else await _before(run, place, scope.key)
            folder.mark_worked_in()
            with track.call() if folder.branch is None else nullcontext():
                yield call
        finally:
            folder.writers.remove(call)
            folder.mark_worked_in()
            track.at_work.remove(folder)
            run.store.keep_hidden()
            if call.before and not run.stopping:
                await _despite_a_stop(run, partial(record_after, call.before))


async def detecting_writes(call: Callable[[], Awaitable[T]]) -> T:
    """Run a Python step in the run's own folder. If it wrote files, record the tree that it left."""
    scope = current()
    run = scope.run
    folder = await run.folder.enter()
    if run.may_be_edited and watched(run):
        await _before(run, run.folder, scope.key)
    write_detection.install_hook()
    # The next worker has only the journal to build from, so on a worker no write may go unseen.
    token = write_detection.DETECTOR.set(
        detector := write_detection.WriteDetector(run.folder.path, seen=run.state.remote)
    )
    track = run.storage.track(run)
    folder.mark_worked_in()
    track.calls += 1
    try:
        return await call()
    finally:
        write_detection.DETECTOR.reset(token)
        folder.mark_worked_in()
        track.end_call(wrote=detector.seen)
        if detector.seen and watched(run) and not run.stopping:
            await _despite_a_stop(run, partial(run.folder.record, run, scope.key))


async def _despite_a_stop(run: LiveRun, snapshot: Callable[[], Awaitable[object]]) -> None:
    """Finish the snapshot after a call even if the run is stopped meanwhile.

    The call's result is then recorded, so a resume does not repeat it. The step ends the task.
    """
    try:
        await snapshot()
    except asyncio.CancelledError:
        if not run.stopping or run.failure:
            raise
        await snapshot()


async def _before(run: LiveRun, place: Place, key: str) -> TreeId:
    """Record the files before a call. Edits that no step made, such as a person's during a pause,
    get a checkpoint before the call can spoil them."""
    tree = await place.record(run, f"{key}/before")
    if place.path == run.folder.path:
        run.may_be_edited = False
        if run.storage.track(run).unsaved_edits:
            await checkpoints.save(run, "FILE_MODIFY", tree=tree)
            await run.flush()
    return tree

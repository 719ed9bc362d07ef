"""What surrounds a call that may write files: its turn, and the trees that it finds and leaves."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext
from typing import Literal, TypeVar

from elsabro.engine import checkpoints
from elsabro.engine.files import Folder, Writing, differing, touches, watched
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.model.ids import TreeId
from elsabro.model.state import lineage

T = TypeVar("T")


@asynccontextmanager
async def writing(
    kind: Literal["shell", "agent"], on_wait: Callable[[], object] | None = None
) -> AsyncIterator[Writing]:
    """Wraps one call that may write files, inside its recorded step.

    An agent first makes a lazily isolated branch's copy, and waits for its turn in the folder,
    which `on_wait` is told. The trees before and after the call are recorded, also if it fails.
    """
    scope = current()
    run, place = scope.run, scope.setting.folder
    if kind == "agent":
        place.isolate()
    folder = await place.enter()
    track, call = folder.storage.track(run), Writing()
    async with folder.turn(on_wait) if kind == "agent" else nullcontext():
        for other in folder.writers:
            other.shared = call.shared = True
        folder.writers.add(call)
        track.at_work.append(folder)
        try:
            if watched(run):
                call.before = await _found(run, folder, scope.key, alone=not call.shared)
            yield call
        finally:
            folder.writers.remove(call)
            track.at_work.remove(folder)
            run.runtime.store.keep_hidden()
            if call.before and not run.stopping:
                call.after = await folder.record(run, scope.key)
                if await differing(call.before, call.after):
                    track.wrote.update(lineage(scope.key))


async def noticing(call: Callable[[], Awaitable[T]]) -> T:
    """Runs a Python step in the workspace. If it wrote files, the tree that it left is recorded."""
    scope = current()
    run, folder = scope.run, scope.run.folder
    if run.has_waited and watched(run):
        await _found(run, folder, scope.key, alone=not folder.writers)
    touches.listen()
    # The next worker has only the journal to build from, so on a worker no write may go unseen.
    token = touches.TOUCH.set(touch := touches.Touch(folder.path, seen=run.state.remote))
    try:
        return await call()
    finally:
        touches.TOUCH.reset(token)
        if touch.seen and watched(run) and not run.stopping:
            await folder.record(run, scope.key)


async def _found(run: LiveRun, folder: Folder, key: str, *, alone: bool) -> TreeId:
    """The folder before a call. Edits that no step made, such as a person's during a pause, are
    in no checkpoint yet, and get one before the call can spoil them."""
    known, unseen = run.state.trees.get(None), run.has_waited
    tree = await folder.record(run, f"{key}/before")
    if folder is run.folder:
        run.has_waited = False
        if (alone or unseen) and known and await differing(known, tree):
            await checkpoints.save(run, "FILE_MODIFY", tree=tree)
            await run.journal.commit()
    return tree

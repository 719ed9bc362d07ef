"""Taking checkpoints while a run goes on."""

from elsabro import durable
from elsabro.engine import files, snapshots
from elsabro.engine.checkpoints import validator
from elsabro.engine.checkpoints.interval import start_interval
from elsabro.engine.checkpoints.labels import check_name, label, new_checkpoint_id, wanted
from elsabro.engine.checkpoints.validator import at_resume
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.model.events import RunStopped
from elsabro.model.ids import CheckpointId, InterruptId, TreeId
from elsabro.model.status import ENDED, RunStatus

__all__ = [
    "after_call",
    "at_resume",
    "at_stop",
    "mark",
    "reset",
    "save",
    "start_interval",
]


async def save(
    run: LiveRun,
    event: str,
    *,
    name: str | None = None,
    tree: TreeId | None = None,
    question: InterruptId | None = None,
) -> CheckpointId | None:
    """Take a checkpoint, if the settings want one at this `event`.

    It is stored with the next commit.
    """
    if not wanted(run, event):
        return None
    tree = tree or await run.folder.record(run, "")
    return label(run, event, tree, name=name, question=question)


async def mark(event: str, name: str | None = None) -> CheckpointId | None:
    """Take a checkpoint from within a flow: only once, however often a replay passes here."""
    run, made = current().run, durable.memo(f"checkpoint-{event}", CheckpointId)
    check_name(name)
    if not made.exists and wanted(run, event):
        tree, checkpoint = await run.folder.record(run, made.key), new_checkpoint_id()
        made.set(checkpoint)
        label(run, event, tree, checkpoint=checkpoint, name=name)
        if event == "MANUAL":
            await run.flush()
    return made.get()


async def after_call(kind: str) -> None:
    """Take the FILE_MODIFY and AGENT_COMPLETE checkpoints of an agent or shell node, after its
    work."""
    scope = current()
    run = scope.run
    wrote = run.storage.track(run).wrote
    if scope.key in wrote:
        wrote.remove(scope.key)
        await save(run, "FILE_MODIFY", tree=run.state.trees.get(None))
    if kind == "agent":
        await mark("AGENT_COMPLETE")


async def reset(to: TreeId, expected: TreeId) -> CheckpointId | None:
    """Put the present scope's workspace back to a tree, and return the checkpoint of what it held.

    None, with nothing changed, if it is no longer at `expected` or some other call works in it.
    """
    from elsabro.workspace.plan import plan

    scope = current()
    run, place = scope.run, scope.options.folder
    folder, storage = await place.enter(), run.storage
    async with folder.changing():
        now = await folder.snapshot(run, full=True)
        if folder.writers or await snapshots.differing(expected, now):
            return None
        changes = (await storage.in_thread(plan, storage.trees, folder.path, now, to)).changes
        await folder.secure(run.settings, changes)
        checkpoint = label(run, "ROLLBACK", now)
        await run.flush()
        with storage.track(run).call():
            await folder.write(changes)
        await place.record(run, scope.key)
    return checkpoint


async def at_stop(run: LiveRun, how: RunStopped) -> None:
    """Validate the run and take its INTERRUPT checkpoint, before `how` is recorded."""
    if how.status is RunStatus.PAUSED:
        return
    validator.at_end(run, how)
    if not files.watched(run):
        return
    if how.status in ENDED and run.secrets.answers and (folder := run.folder.on_disk()):
        await folder.withhold(run)
    if how.status is not RunStatus.COMPLETE and wanted(run, "INTERRUPT"):
        label(run, "INTERRUPT", await run.folder.record(run, "", full=True), at_stop=True)
    elif run.storage.track(run).unseen_writes:
        await run.folder.record(run, "", full=True)

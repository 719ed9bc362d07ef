"""Creating and claiming runs, each with the place that it works in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from elsabro import durable
from elsabro.engine import checkpoints, files, redaction
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.model.events import Note, RunCreated, Source
from elsabro.model.ids import RunId, new_id
from elsabro.model.state import RunState, title_of
from elsabro.model.text import printable
from elsabro.model.workspaces import Placement, WorkspacePlan
from elsabro.store import runs
from elsabro.store.database import Op
from elsabro.workspace.env_files import ignored_env_files


async def create(
    runtime: Runtime,
    source: Source,
    inputs: dict[str, Any],
    placement: Placement,
    queue: str | None = None,
) -> LiveRun:
    """A new run, owned by this process. It is stored by the first commit.

    With a `queue` it is remote: those workers take it once it is released.
    """
    if source.autonomy.unattended and queue is None and runtime.store.folder:
        from elsabro.engine.sandboxing import require_if_unattended

        require_if_unattended(source, runtime.settings_of(source))
    runtime.become_owner()
    run = LiveRun(runtime, RunState(RunId(new_id("run"))), None, runtime.settings_of(source))
    checkout, mode, tree, branch = runtime.checkout, placement.mode or "inPlace", None, None
    await checkout.recover()
    position = checkout.position()
    if files.watched(run) and placement.branch is not False:
        from elsabro.engine.delivery.planning import begin_from_commit

        known = durable.Secrets()  # or one could end up in the name of the branch
        redaction.load(known, checkout.path, WorkspacePlan(), source)
        title = title_of(known.redact(placement.title), known.redact(inputs), source.name)
        tree, position = await begin_from_commit(run, placement, title)
        branch = position.branch
    elif files.watched(run):
        tree = await checkout.snapshot(run)
    env_files = ignored_env_files(checkout.last_scan.ignored if checkout.last_scan else ())
    plan = WorkspacePlan(
        mode, printable(str(checkout.path)), position, branch, env_files, has_sandbox=True
    )
    redaction.load(run.secrets, checkout.path, plan, source)
    durable.record_creation(
        run, RunCreated(source, inputs, tree, queue is not None, placement.title, plan)
    )
    redaction.note_inputs(run, inputs)
    if run.state.isolated:
        run.attach(lambda db: runs.set_isolated(db, run.id, queue))
        _give_workspace(run, local=queue is None)
    else:
        checkout.note_branch(run, position)
    runtime.live[run.id] = run
    await checkpoints.save(run, "INIT", tree=tree)
    if branch is not None and await run.storage.in_thread(checkout.has_uncommitted_edits):
        run.emit(Note("workspace.uncommitted", data={"base": position and position.head}))
    return run


async def claim(
    runtime: Runtime, run_id: RunId, *, force: bool = False, first: Op[Any] | None = None
) -> LiveRun:
    """Take over a run, as `durable.Owner.claim` does, and end what its last owner left running."""

    async def load(state: RunState, row: runs.RunRow) -> LiveRun:
        run = LiveRun(runtime, state, row, runtime.settings_of(state.source))
        redaction.load(run.secrets, runtime.checkout.path, state.workspace, state.source)
        run.storage.track(run).unseen_writes = state.call_in_flight
        if state.isolated or not row.here:
            _give_workspace(run, local=row.here)
        if run.inherited:
            await runtime.processes.end_orphans(run_id)
        return run

    runtime.become_owner()
    return await runtime.owner.claim(run_id, load, force=force, first=first)


@asynccontextmanager
async def claimed(runtime: Runtime, run_id: RunId) -> AsyncIterator[LiveRun]:
    run = await claim(runtime, run_id)
    try:
        yield run
    finally:
        await runtime.owner.release(run)


def _give_workspace(run: LiveRun, *, local: bool) -> None:
    """Give the run a workspace of its own.

    It is not `local` if it belongs to the workers or another checkout.
    """
    from elsabro.engine.delivery.lifecycle import Delivery
    from elsabro.engine.workspaces.workspace import Workspace

    run.folder = workspace = Workspace(run, run.runtime.checkout if local else None)
    run.delivery = Delivery(workspace, local=local)

"""Creating and claiming runs, each with the place that it works in."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from msgspec import structs

from elsabro import durable
from elsabro.engine import checkpoints, files, redaction
from elsabro.engine.run import LiveRun
from elsabro.engine.runtime import Runtime
from elsabro.model.events import Note, RunCreated, RunPlaced, Source
from elsabro.model.ids import RunId, TreeId, new_id
from elsabro.model.state import RunState, title_of
from elsabro.model.text import printable
from elsabro.model.workspaces import GitPosition, Mode, Placement, WorkspacePlan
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
    tree, plan = await _plan(run, source, inputs, placement)
    _record_creation(
        run, RunCreated(source, inputs, tree, queue is not None, placement.title, plan)
    )
    await _move_in(run, queue)
    return run


def create_queued(
    runtime: Runtime, run_id: RunId, source: Source, inputs: dict[str, Any], title: str
) -> LiveRun:
    """A new QUEUED run, owned by this process. It has no files until it is given them by `place`."""
    runtime.become_owner()
    run = LiveRun(runtime, RunState(run_id), None, runtime.settings_of(source))
    plan = _workspace_plan(runtime, "isolated")
    _record_creation(run, RunCreated(source, inputs, title=title, workspace=plan))
    durable.record_queueing(run)
    return run


async def place(run: LiveRun, placement: Placement, queue: str | None) -> None:
    """Give a queued run the files that it begins with. With a `queue` it becomes remote."""
    source = run.state.source
    tree, plan = await _plan(run, source, {}, structs.replace(placement, title=run.state.title))
    redaction.load(run.secrets, run.runtime.checkout.path, plan, source)
    durable.record_placement(run, RunPlaced(tree, plan, queue is not None))
    await _move_in(run, queue)


async def _plan(
    run: LiveRun, source: Source, inputs: dict[str, Any], placement: Placement
) -> tuple[TreeId | None, WorkspacePlan]:
    """Return the files that a run begins with, and where it works."""
    checkout, mode, tree, branch = run.runtime.checkout, placement.mode or "inPlace", None, None
    await checkout.recover()
    position = checkout.position()
    if files.watched(run) and placement.branch is not False:
        from elsabro.engine.delivery.planning import begin_from_commit

        # No secret may end up in the name of the branch.
        known = durable.Secrets()
        redaction.load(known, checkout.path, WorkspacePlan(), source)
        title = title_of(known.redact(placement.title), known.redact(inputs), source.name)
        tree, position = await begin_from_commit(run, placement, title)
        branch = position.branch
    elif files.watched(run):
        tree = await checkout.snapshot(run)
    return tree, _workspace_plan(run.runtime, mode, position, branch)


def _workspace_plan(
    runtime: Runtime, mode: Mode, position: GitPosition | None = None, branch: str | None = None
) -> WorkspacePlan:
    checkout = runtime.checkout
    env_files = ignored_env_files(checkout.last_scan.ignored if checkout.last_scan else ())
    path = printable(str(checkout.path))
    return WorkspacePlan(mode, path, position, branch, env_files, has_sandbox=True)


def _record_creation(run: LiveRun, event: RunCreated) -> None:
    assert event.workspace
    redaction.load(run.secrets, run.runtime.checkout.path, event.workspace, event.source)
    inputs = event.inputs
    durable.record_creation(run, event)
    redaction.note_inputs(run, inputs)
    run.runtime.live[run.id] = run


async def _move_in(run: LiveRun, queue: str | None) -> None:
    """Act on the plan that the run's journal has just been given."""
    checkout, plan = run.runtime.checkout, run.state.workspace
    if run.state.isolated:
        run.attach(lambda db: runs.set_isolated(db, run.id, queue))
        _give_workspace(run, local=queue is None)
    else:
        checkout.note_branch(run, plan.git)
    await checkpoints.save(run, "INIT", tree=run.state.first_tree)
    if plan.branch is not None and await run.storage.in_thread(checkout.has_uncommitted_edits):
        run.emit(Note("workspace.uncommitted", data={"base": plan.git and plan.git.head}))


async def claim(
    runtime: Runtime, run_id: RunId, *, force: bool = False, first: Op[Any] | None = None
) -> LiveRun:
    """Take over a run, as `durable.Owner.claim` does, and end what its last owner left running."""

    async def load(state: RunState, row: runs.RunRow) -> LiveRun:
        run = LiveRun(runtime, state, row, runtime.settings_of_run(state))
        redaction.load_stored(run.secrets, run.seals, runtime.checkout.path, state)
        run.settings = runtime.settings_of_run(state)
        run.storage.track(run).unseen_writes = state.call_in_flight
        if state.placed and (state.isolated or not row.here):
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

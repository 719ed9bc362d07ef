"""A run that exists only to run checks as a task would, and is deleted afterwards."""

from collections.abc import Mapping
from typing import Any

from msgspec import structs

from elsabro.api.driving import Driving
from elsabro.engine.checkpoints import retention
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput
from elsabro.model.events import Source
from elsabro.model.ids import RunId
from elsabro.model.status import RunStatus
from elsabro.model.values import Json
from elsabro.model.workspaces import Placement
from elsabro.store import runs, shared
from elsabro.store.database import Sql


async def run_once(
    runtime: Runtime,
    driving: Driving,
    source: Source,
    inputs: Mapping[str, Any],
    commit: str,
    *,
    command: str,
) -> Json:
    """Run a flow on a commit, and return its output. Its error is raised as one of `command`."""
    quiet = {key: value for key, value in source.config.items() if key != "interrupts"}
    source = structs.replace(source, config=quiet | {"notify": {"on": []}})
    started = await driving.begin(source, inputs, Placement(branch=True, base=commit))
    started.run.attach(lambda db: shared.put(db, _kind(db), started.id, True))
    try:
        run = await driving.drive(started)
    finally:
        for gone in await runtime.store.write(_delete_unowned):
            await runtime.storage.in_thread(runtime.sites.remove_run, gone)
    if run.error:
        hint = run.error.hint and run.error.hint.replace("resume --reload", command)
        raise BadInput(run.error.code, run.error.message, hint and hint.replace("resume", command))
    if run.status is not RunStatus.COMPLETE:
        message = f"The checks were not run. {run.reason or ''}".strip()
        raise BadInput("CHECKS_UNUSABLE", message, "See that they run here, and try again.")
    return run.outputs


def _kind(db: Sql) -> str:
    return f"scratch run {db.place}"


def _delete_unowned(db: Sql) -> list[RunId]:
    """Delete the one that has just ended, and any whose process was killed."""
    listed = [*map(RunId, shared.every(db, _kind(db), bool))]
    rows = [runs.get(db, run) for run in runs.statuses(db, listed)]
    for run in set(listed) - {row.id for row in rows if row.held}:
        shared.delete(db, _kind(db), run)
    return retention.delete_runs(db, [row for row in rows if not row.held])

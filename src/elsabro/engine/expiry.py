"""Applying retention to whole runs. A run that has the only copy of some work is preserved."""

from collections.abc import Collection
from contextlib import suppress

from elsabro.engine.checkpoints import retention
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import StoreError
from elsabro.model.ids import RunId
from elsabro.store import runs, shared
from elsabro.store.database import Sql

_EXPIRE_EVERY_SECONDS = 3600
_PRESERVED = "preserved-run"
"""When each preserved run was last found to hold work."""


async def expire_when_due(runtime: Runtime) -> None:
    """Delete this checkout's expired runs, by the project's settings.

    Looking into a run is slow, so a preserved one is looked into once in each retention period.
    """
    storage, settings, now = runtime.storage, runtime.settings.checkpointing, runtime.clock.now()
    if now < storage.next_expiry:
        return
    storage.next_expiry = now + _EXPIRE_EVERY_SECONDS
    period = settings.storage.retention_days * retention.DAY

    def due(db: Sql) -> list[runs.RunRow]:
        expired = retention.expired_runs(db, settings, now)
        looked = shared.every(db, _PRESERVED, float) if expired else {}
        return [row for row in expired if looked.get(row.id, row.updated) < now - period]

    if rows := runtime.store.read(due):
        with suppress(StoreError, OSError):  # `checkpoint prune` says what is wrong
            preserved = await holding_work(runtime, rows)
            if deleted := await delete(runtime, rows, preserved):
                await storage.drop_workspaces(runtime.sites, deleted, period)
                await storage.sweep()


async def holding_work(runtime: Runtime, rows: list[runs.RunRow]) -> list[RunId]:
    from elsabro.engine.delivery.undelivered import holds_work

    return [row.id for row in rows if await holds_work(runtime, row)]


async def delete(
    runtime: Runtime, rows: list[runs.RunRow], preserved: Collection[RunId]
) -> list[RunId]:
    """Delete those of the expired `rows` that are not `preserved`, and have not been used since."""
    settings, now = runtime.settings.checkpointing, runtime.clock.now()
    epochs = {row.id: row.epoch for row in rows}

    def write(db: Sql) -> list[RunId]:
        for run in preserved:
            shared.put(db, _PRESERVED, run, now)
        unwanted = epochs.keys() - preserved
        expired = retention.expired_runs(db, settings, now, anyones=True)
        gone = [row for row in expired if row.id in unwanted and row.epoch == epochs[row.id]]
        for row in gone:
            shared.delete(db, _PRESERVED, row.id)
        return retention.delete_runs(db, gone)

    return await runtime.store.write(write)

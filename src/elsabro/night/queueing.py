"""Storing a plan: new runs in the queue, and the night's limits."""

import asyncio
from contextlib import suppress
from functools import partial

from msgspec import structs

from elsabro import durable
from elsabro.api.driving import Driving
from elsabro.api.programs import Programs
from elsabro.engine import opening
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import Conflict
from elsabro.model.ids import RunId
from elsabro.model.night import Plan, Planned, Task
from elsabro.model.status import RunStatus
from elsabro.store import runs, tasks
from elsabro.store.database import Sql


async def store_plan(runtime: Runtime, programs: Programs, driving: Driving, plan: Plan) -> None:
    """A running night sees none of it before the last write, which raises its revision."""
    fresh = [one for one in plan.tasks if one.source and one.text]
    inputs = [programs.bind(one.source, {"task": one.text}) for one in fresh if one.source]
    created = []
    for one, bound in zip(fresh, inputs, strict=True):  # with no wait, so that they share a commit
        assert one.source
        run = opening.create_queued(runtime, one.task.run, one.source, bound, one.task.title)
        task = structs.replace(one.task, title=run.secrets.redact(one.task.title))
        run.attach(partial(_add, task=task, replaces=one.replaces))
        created.append(run)
    await asyncio.gather(*map(runtime.owner.release, created))
    await asyncio.gather(
        *(_carry_over(driving, runtime, one) for one in plan.tasks if not one.text)
    )

    def announce(db: Sql) -> None:
        last = tasks.night(db)
        owner, revision = (last.owner, last.revision) if last else (None, 0)
        night = structs.replace(plan.night, owner=owner, revision=revision + 1)
        tasks.put_night(
            db, structs.replace(night, stop=False, ended=None, hold=None, gave_up=False)
        )

    await runtime.store.write(announce)
    replaced = {one.replaces: one.task.run for one in fresh if one.replaces}
    for old, status in runtime.store.read(lambda db: runs.statuses(db, replaced)).items():
        if status is RunStatus.PAUSED:
            with suppress(Conflict):  # a person has answered it meanwhile
                await driving.cancel(old, f"It was queued anew, as {replaced[old]}.")


def _add(db: Sql, task: Task, replaces: RunId | None) -> None:
    tasks.put(db, task)
    if replaces:
        tasks.update(db, replaces, replaced=True)


async def _carry_over(driving: Driving, runtime: Runtime, planned: Planned) -> None:
    task = planned.task
    changes = {"night": task.night, "spent_before": task.spent_before, "waits": None}
    await runtime.store.write(lambda db: tasks.update(db, task.run, **changes))
    if planned.source and (run := await driving.try_claim(task.run)):
        try:
            if not run.state.placed and run.state.status is RunStatus.QUEUED:
                run.attach(partial(tasks.put, task=task))
                if run.state.source != planned.source:
                    durable.record_queueing(run, planned.source)
        finally:
            await runtime.owner.release(run)

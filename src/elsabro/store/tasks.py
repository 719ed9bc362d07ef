"""Which runs are the tasks of a night. Each checkout that shares a store has its own."""

from typing import Any

from msgspec import structs

from elsabro.model.ids import RunId
from elsabro.model.night import Task
from elsabro.store import shared
from elsabro.store.database import Sql


def _kind(db: Sql) -> str:
    return f"task {db.place}"


def get(db: Sql, run: RunId) -> Task | None:
    """The task that a run carries out, or None for a run that no night started."""
    return shared.get(db, _kind(db), run, Task)


def every(db: Sql, *, replaced: bool = False) -> list[Task]:
    """The tasks in the order of their lists. Retention may have removed a task's run.

    Those that a retry has replaced are left out, unless `replaced` asks for them.
    """
    found = shared.every(db, _kind(db), Task).values()
    return sorted((t for t in found if replaced or not t.replaced), key=lambda t: t.position)


def put(db: Sql, task: Task) -> None:
    shared.put(db, _kind(db), task.run, task)


def update(db: Sql, run: RunId, **changes: Any) -> None:
    """Change some fields of a task. It does nothing for a run that is no task."""
    if task := get(db, run):
        put(db, structs.replace(task, **changes))

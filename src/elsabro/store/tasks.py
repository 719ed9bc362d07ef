"""The latest night, and which runs are tasks. Each checkout that shares a store has its own."""

from typing import Any

from msgspec import structs

from elsabro.model.ids import RunId
from elsabro.model.night import Allowance, Night, Task
from elsabro.store import shared
from elsabro.store.database import Sql

_NIGHT, _ALLOWANCE = "night", "allowance"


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


def unlanded(db: Sql) -> set[RunId]:
    """The tasks that have not landed, of every checkout that shares the store."""
    kinds = db.rows("SELECT DISTINCT kind FROM shared WHERE kind LIKE ?", "task %")
    found = (task for (kind,) in kinds for task in shared.every(db, kind, Task).values())
    return {task.run for task in found if not task.landed}


def put(db: Sql, task: Task) -> None:
    shared.put(db, _kind(db), task.run, task)


def update(db: Sql, run: RunId, **changes: Any) -> None:
    """Change some fields of a task. It does nothing for a run that is no task."""
    if task := get(db, run):
        put(db, structs.replace(task, **changes))


def night(db: Sql) -> Night | None:
    return shared.get(db, _NIGHT, db.place, Night)


def put_night(db: Sql, latest: Night) -> None:
    shared.put(db, _NIGHT, db.place, latest)


def update_night(db: Sql, **changes: Any) -> None:
    if latest := night(db):
        put_night(db, structs.replace(latest, **changes))


def is_running(db: Sql, latest: Night | None) -> bool:
    """True if a live process carries out the night."""
    return latest is not None and latest.owner is not None and db.alive(latest.owner)


def why_queued(db: Sql, run: RunId) -> str:
    task, latest = get(db, run), night(db)
    if reason := (task and task.waits) or (latest and latest.hold):
        return reason
    return "It waits for its turn." if is_running(db, latest) else "It waits for `elsabro night`."


def allowance(db: Sql, run: RunId) -> Allowance | None:
    """What a running night lets a task spend. A worker can read it too."""
    found = shared.get(db, _ALLOWANCE, run, Allowance)
    return found if found and db.alive(found.owner) else None


def set_allowances(db: Sql, owner: int, allowances: dict[RunId, Allowance]) -> None:
    """Replace those that `owner` gave, and remove those of nights that have died."""
    for run, old in shared.every(db, _ALLOWANCE, Allowance).items():
        if old.owner == owner or not db.alive(old.owner):
            shared.delete(db, _ALLOWANCE, run)
    for run, new in allowances.items():
        shared.put(db, _ALLOWANCE, run, new)

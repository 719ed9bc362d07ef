"""The morning's report: the latest night, and all else that waits for a person."""

from msgspec import structs

from elsabro import durable
from elsabro.engine.runtime import Runtime
from elsabro.model.answers import ACCEPT
from elsabro.model.night import Account, DiffSize, Night, NightReport, Standing
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.night.standings import Board, spent_in, standing_of
from elsabro.store import runs, tasks
from elsabro.store.database import Sql
from elsabro.workspace import git


def report(runtime: Runtime, since: float | None = None) -> NightReport:
    """With `since`, all runs that have been active since then take the latest night's place."""
    board, now = Board(runtime.store), runtime.clock.now()
    board.refresh(now)

    def others(db: Sql) -> list[Standing]:
        rows = runs.newest(db, statuses=[RunStatus.PAUSED] if since is None else [])
        rows = [row for row in reversed(rows) if row.mine and row.id not in board.tasks]
        rows = [
            row for row in rows if row.status is RunStatus.PAUSED or row.updated >= (since or 0)
        ]
        return [standing_of(db, run, None, now) for run in durable.summaries(db, rows, now)]

    whole = overview(runtime, board, since)
    shown = [*whole.tasks, *runtime.store.read(others)]
    return structs.replace(whole, tasks=_with_sizes(runtime, shown))


def overview(runtime: Runtime, board: Board, since: float | None = None) -> NightReport:
    """The tasks of a report, from a board that is up to date."""
    night, standings = board.night, board.in_order()
    is_running = runtime.store.read(lambda db: tasks.is_running(db, night))
    shown = [standing for standing in standings if _is_shown(standing, night, since)]
    return NightReport(shown, night, is_running, sum(spent_in(night, standings)) if night else 0)


def _is_shown(standing: Standing, night: Night | None, since: float | None) -> bool:
    task, run = standing.task, standing.run
    if task is None or task.replaced:
        return False
    if standing.stage == "kept":
        waits = run.workspace.branch is not None and not task.pull_request
    else:
        waits = standing.stage not in ("failed", "dropped", "landed")
    if since is not None:
        return waits or run.updated_at.timestamp() >= since
    return waits or (night is not None and task.night == night.number)


def _with_sizes(runtime: Runtime, standings: list[Standing]) -> list[Standing]:
    ranges = {}
    for standing in standings:
        task, workspace = standing.task, standing.run.workspace
        if task and task.landed:
            ranges[task.run] = (f"{task.landed}^", task.landed)
        elif workspace.branch and (start := (task and task.commit) or workspace.base):
            ranges[standing.run.id] = (start, f"refs/heads/{workspace.branch}")
    found = git.diff_sizes(runtime.checkout.path, [*ranges.values()]) if ranges else []
    sizes = {run: DiffSize(*size) for run, size in zip(ranges, found, strict=True) if size}
    return [structs.replace(standing, size=sizes.get(standing.run.id)) for standing in standings]


def account_of(state: RunState) -> Account:
    """Read a task's summary, caveats and assumptions from the last time that it asked `accept`.

    A question that an agent had to answer for itself counts as an assumption.
    """
    asked = [one.interrupt for one in state.questions.values() if one.interrupt.node_id == ACCEPT]
    if not asked:
        return Account()
    display = asked[-1].display
    data = display.data if isinstance(display.data, dict) else {}
    summary = str(display.content or "").removeprefix(str(state.inputs.get("task", "")).strip())
    kept = (line for line in summary.splitlines() if f"`elsabro diff {state.id}`" not in line)

    def texts(key: str) -> list[str]:
        return [*map(str, data[key])] if isinstance(data.get(key), list) else []

    questions = (one.text.strip() for one in state.remarks if one.kind == "question")
    guessed = [
        f"The agent's own answer to “{first}”, as nobody was there to ask."
        for first in dict.fromkeys(question.partition("\n")[0] for question in questions)
    ]
    return Account("\n".join(kept).strip(), texts("caveats"), texts("assumptions") + guessed)

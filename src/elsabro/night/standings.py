"""How far each task has come, as its run shows."""

from collections.abc import Sequence

from elsabro import durable
from elsabro.model.answers import ACCEPT
from elsabro.model.errors import ElsabroError
from elsabro.model.ids import RunId
from elsabro.model.interrupts import Interrupt
from elsabro.model.night import OUT_OF_MONEY, Night, Stage, Standing, Task
from elsabro.model.state import RunState
from elsabro.model.status import NodeStatus, RunStatus
from elsabro.model.views import RunSummary, summarize
from elsabro.store import Store, interrupts, runs, tasks
from elsabro.store.database import Sql

UNDER_WAY: tuple[Stage, ...] = ("queued", "working", "interrupted")
"""The stages from which a night takes a task further."""

_STAGES: dict[RunStatus, Stage] = {
    RunStatus.INIT: "queued",
    RunStatus.QUEUED: "queued",
    RunStatus.ACTIVE: "working",
    RunStatus.INTERRUPTED: "interrupted",
    RunStatus.FAILED: "failed",
    RunStatus.CANCELLED: "dropped",
    RunStatus.COMPLETE: "kept",
}


def standing_of(db: Sql, run: RunSummary, task: Task | None, now: float) -> Standing:
    stage = _STAGES.get(run.status) or _stage_of_pause(run)
    if task and task.landed:
        stage = "landed"
    elif stage == "kept" and run.verdict in ("failed", "blocked"):
        # A flow with no `accept` completes whatever its verdict is, and nobody has kept that.
        asked = durable.current_state(db, runs.get(db, run.id), now).questions.values()
        stage = "kept" if any(_is_accept(one.interrupt) for one in asked) else "failed"
    return Standing(run, task, stage)


def _stage_of_pause(run: RunSummary) -> Stage:
    if any(map(_is_accept, run.interrupts)):
        return "review"
    if run.reason == OUT_OF_MONEY and not run.interrupts:
        return "interrupted"
    return "asking"


def _is_accept(question: Interrupt) -> bool:
    return (question.node_id, question.type) == (ACCEPT, "approval")


def error_of(standing: Standing) -> str | None:
    """The error that a task has failed with, or that it asks a person about."""
    run = standing.run
    if run.error and standing.stage == "failed":
        return f"{run.error.code}: {run.error.message}"
    asked = (q for q in run.interrupts if q.type == "error_recovery" and q.display.errors)
    return next((str(q.display.errors[0]) for q in asked if q.display.errors), None)


def spent_in(night: Night, standings: Sequence[Standing]) -> list[float]:
    """What each of the night's own tasks has cost in it."""
    return [
        s.cost - s.task.spent_before for s in standings if s.task and s.task.night == night.number
    ]


class Board:
    """The standings of all tasks, kept up to date at the cost of what has changed."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions: dict[RunId, object] = {}
        self._followers: dict[RunId, durable.Follower] = {}
        self.night: Night | None = None
        self.tasks: dict[RunId, Task] = {}
        """In the order of their lists, with those that a retry has replaced."""
        self.standings: dict[RunId, Standing] = {}
        """Of the tasks whose runs exist."""
        self.live: set[RunId] = set()
        """The tasks that a process has, or that the next free worker will."""
        self.due: set[RunId] = set()
        """The runs with an answer or a deadline to act on."""

    def refresh(self, now: float) -> None:
        night, versions, due = self._store.read(
            lambda db: (tasks.night(db), runs.versions(db), interrupts.due_runs(db, now))
        )
        if (night and night.revision) != (self.night and self.night.revision):
            listed = self._store.read(lambda db: tasks.every(db, replaced=True))
            self.tasks, self.standings, self._versions = {t.run: t for t in listed}, {}, {}
        self.night, self.due = night, set(due)
        stale = []
        for run in self.tasks:
            if run not in versions:
                self.standings.pop(run, None)
                self.live.discard(run)
            elif not (versions[run][2] and self._follow(run, now)):
                version = (versions[run], run in self.due)
                if self._versions.get(run) != version or run in self.live:
                    self._versions[run] = version
                    stale.append(run)
        if stale:
            self._store.read(lambda db: self._load(db, stale, now))

    def reload(self, run: RunId, now: float) -> None:
        """Read a task again whose record or branch has changed, which its run does not show."""
        self._store.read(lambda db: self._load(db, [run], now))

    def _load(self, db: Sql, ids: list[RunId], now: float) -> None:
        rows = [runs.get(db, run) for run in runs.statuses(db, ids)]
        for row, summary in zip(rows, durable.summaries(db, rows, now), strict=True):
            self._followers.pop(row.id, None)
            task = self.tasks[row.id] = tasks.get(db, row.id) or self.tasks[row.id]
            self.standings[row.id] = standing_of(db, summary, task, now)
            (self.live.add if row.live else self.live.discard)(row.id)

    def _follow(self, run: RunId, now: float) -> bool:
        """Read the new events of an owned run. False if its owner has gone."""
        if run not in self._followers:
            self._followers[run] = durable.Follower(self._store, run)
        follower = self._followers[run]
        try:
            news = follower.poll()
        except ElsabroError as error:
            if error.code != "NOT_FOUND":
                raise
            return False
        if follower.live:
            self.live.add(run)
            if news or run not in self.standings:
                summary, task = summarize(follower.state), self.tasks[run]
                stage = self._store.read(lambda db: standing_of(db, summary, task, now)).stage
                self.standings[run] = Standing(summary, task, stage, _step_of(follower.state))
        return follower.live

    def in_order(self) -> list[Standing]:
        return [self.standings[run] for run in self.tasks if run in self.standings]


def _step_of(state: RunState) -> str | None:
    active = (s.node for s in reversed(state.steps.values()) if s.status is NodeStatus.ACTIVE)
    return next(filter(None, active), None)

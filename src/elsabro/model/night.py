"""A night and its tasks. The store holds `Task` and `Night`: add fields, but change none."""

from typing import Literal

from msgspec import Struct

from elsabro.model.agents import Usage
from elsabro.model.events import Source
from elsabro.model.ids import RunId
from elsabro.model.views import RunSummary

Stage = Literal[
    "queued", "working", "interrupted", "asking", "review", "failed", "dropped", "kept", "landed"
]
"""How far a task has come. In `review` it waits to be kept, sent back or dropped."""

DEFAULT_PARALLEL, DEFAULT_MAX_USD = 3, 50.0
OUT_OF_MONEY = "The night's budget is spent. Raise it with `elsabro night --max-usd X`."


class Task(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What makes a run one of a night's tasks. It outlives the run, so a list is not done twice."""

    run: RunId
    key: str
    """What identifies it in a list: its issue's number, or a digest of its text."""
    title: str
    position: int
    """Its place among all the tasks that were ever listed. A retry keeps it."""
    night: int
    """The number of the latest night that had it in its queue."""
    number: int | None = None
    """The number of its issue."""
    after: RunId | None = None
    """Its predecessor: the task from whose result it starts."""
    base: str | None = None
    """The local branch that it is to land on. None if it began from a commit that names none."""
    commit: str | None = None
    """The commit that it starts from. None until its predecessor has a result."""
    remote: bool = False
    """True if it is for the workers of a cluster."""
    waits: str | None = None
    """Why it cannot start or go on, if the reason is its own."""
    spent_before: float = 0
    """The dollars that it had cost when it was carried over from an earlier night."""
    replaced: bool = False
    """True if `--retry` has queued it anew, as another run."""
    landed: str | None = None
    """The commit that holds it on the base branch."""
    left: str | None = None
    """Why `land` last left it out, if its own change was the cause."""
    pull_request: str | None = None
    """The address of its pull request."""


class Night(Struct, frozen=True, kw_only=True):
    """A checkout's latest night: its limits, and who carries it out."""

    number: int
    began: float
    parallel: int = DEFAULT_PARALLEL
    max_usd: float = DEFAULT_MAX_USD
    until: float | None = None
    allow_red: bool = False
    revision: int = 0
    """It grows with each command that adds tasks or changes limits."""
    owner: int | None = None
    """The process that starts its tasks. It may have died."""
    stop: bool = False
    """True once a person has asked it to stop."""
    ended: float | None = None
    """When it had done all that it could."""
    hold: str | None = None
    """Why it starts no task at present."""
    gave_up: bool = False


class Allowance(Struct, frozen=True):
    """What a night has left for a task that is under way."""

    owner: int
    """The process of the night. The allowance holds for as long as that lives."""
    total: float
    """The task's own cost at which the night's budget would be spent."""
    sharers: int
    """How many tasks spend from what is left."""


class NightOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The options of `elsabro night`. None keeps what the night or a queued task already has."""

    flow: str | None = None
    agent: str | None = None
    parallel: int | None = None
    max_usd: float | None = None
    max_usd_each: float | None = None
    until: str | None = None
    base: str | None = None
    accept_verified: bool = False
    remote: bool = False
    sandbox: bool = True
    retry: bool = False
    allow_red: bool = False


class Planned(Struct, frozen=True):
    """A task that a `night` command would work on."""

    status: Literal["new", "retry"] | Stage
    task: Task
    source: Source | None = None
    """Its flow and settings, if it has yet to start."""
    text: str | None = None
    """Its input, if it has no run yet."""
    replaces: RunId | None = None
    after: str | None = None
    """The title of its predecessor."""


class Plan(Struct, frozen=True):
    night: Night
    tasks: list[Planned]
    known: int
    """How many of the list's tasks an earlier night has dealt with."""
    spent: float
    """The dollars that this night has spent already."""
    max_usd_each: float | None
    only_watches: bool
    """True if the night is running and the command gives it nothing, so nothing is changed."""


class DiffSize(Struct, frozen=True):
    files: int
    added: int
    removed: int


class Account(Struct, frozen=True):
    """What a task's agents have said about their work."""

    summary: str = ""
    caveats: list[str] = []
    assumptions: list[str] = []


class Standing(Struct, frozen=True):
    """A run as a night sees it."""

    run: RunSummary
    task: Task | None
    """None for a run that no night started."""
    stage: Stage
    step: str | None = None
    """The node that it is working on."""
    size: DiffSize | None = None
    """The changes on its branch. Only a report has them."""

    @property
    def cost(self) -> float:
        return self.run.usage.cost_usd or 0


class NightReport(Struct, frozen=True):
    """The latest night, and all else that waits for a person."""

    tasks: list[Standing]
    """In the order of their lists."""
    night: Night | None
    is_running: bool
    spent: float
    """The dollars that count toward the night's budget."""

    @property
    def runs(self) -> list[RunSummary]:
        return [standing.run for standing in self.tasks]

    @property
    def usage(self) -> Usage:
        return sum((run.usage for run in self.runs), Usage())

"""One scenario's project, and the model of what has happened in it."""

import asyncio
import os
import shutil
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import elsabro
from elsabro import testing
from model import effects, flows, nodes
from model.invariants import INVARIANTS
from model.observation import Observation, files_in, git, observe, recorded_tokens
from model.processes import Crash, Violation, in_process

DEADLINE_SECONDS = 3600
_SECONDS_PER_ACTION = 2
_SETTINGS = {"interrupts": {"defaultTimeout": DEADLINE_SECONDS * 1000}}


@dataclass
class Setup:
    kind: Literal["file", "python"]
    place: Literal["isolated", "inPlace", "branch"]
    flow: list[nodes.Node]
    unattended: bool = False


@dataclass
class Edit:
    """A line that the person wrote."""

    line: str
    path: str
    place: Literal["checkout", "workspace", "checkpoint"]
    """Where it must be found. A restore may leave some lines in a checkpoint alone."""
    is_the_runs: bool = False
    """True if it counts as the run's work, which a restore takes back."""


@dataclass
class Step:
    """One action, and what came of it."""

    action: Any
    before: Observation
    after: Observation
    executions: list[effects.Execution]
    killed_at: object = None
    refusal: str | None = None
    """The code of the error that it raised."""
    result: Any = None

    @property
    def succeeded(self):
        return not (self.killed_at or self.refusal)

    @cached_property
    def events(self):
        return self.after.log[len(self.before.log) :]

    @cached_property
    def restored(self):
        """The number of the event with which it took the run back, if it did."""
        return max((e["seq"] for e in self.events if e["type"] == "run.restored"), default=None)

    @cached_property
    def recorded(self):
        """The tokens of the calls whose results stand after it."""
        return recorded_tokens(self.after.standing())


@dataclass
class World:
    folder: Any
    setup: Setup
    now: float = 1_800_000_000
    seen: Observation = field(default_factory=Observation)
    script: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    added: list[nodes.Node] = field(default_factory=list)
    """Nodes that the person has added to the flow since it started."""
    edits: list[Edit] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    """The option that the person last gave to each question."""
    permits: set[str] = field(default_factory=set)
    """The labels of calls that the person has allowed, and that have not used that up."""
    happened: set[str] = field(default_factory=set)
    """What may explain a later state: "crash", "stop", "restore", "pull" and the like."""
    abandoned: dict[Any, dict[str, str]] = field(default_factory=dict)
    """The files of each project that the person has left for a fork."""

    def __post_init__(self):
        self.root, self.ledger = self.folder / "project", self.folder / "ledger"
        self.place = self.setup.place
        shutil.copytree(_template(self.folder.parent / "template"), self.root)
        self.seen.checkout = files_in(self.root)
        self.ledger.touch()
        self.write_flow()

    @property
    def restore_is_unfinished(self):
        """True if a kill may have kept a restore from resetting the workspace so far."""
        for step in reversed(self.steps):
            if step.restored or (step.action.moves_run and step.succeeded):
                return bool(step.killed_at)
        return False

    def write_flow(self):
        flow = [*self.setup.flow, *self.added]
        self.flow = flows.write(flow, self.setup.kind, self.folder)
        self.calls = {call.label: call for call in nodes.calls(flow)}

    def open(self, root=None, **options):
        agents = {"writer": effects.write, "mender": effects.mend, "member": effects.take_part}
        script = testing.Script(agents)
        clock = testing.FakeClock(self.now, auto=True)
        return testing.open(root or self.root, script, clock=clock, config=_SETTINGS, **options)

    def ask(self, read):
        """Return `await read(project)`, for a look at the project that starts no run."""

        async def work():
            async with self.open() as project:
                return await read(project)

        try:
            return asyncio.run(work())
        except elsabro.ElsabroError as error:
            raise Violation(f"The project cannot be read: {error}") from error

    def do(self, action, crash=None):
        """Perform an action, and check every invariant."""
        self.script.append(repr(action))
        self.now += _SECONDS_PER_ACTION
        known = len(effects.read_ledger(self.ledger))
        action.prepare(self)
        killed, outcome = False, (None, None)
        if action.perform:
            killed, outcome = in_process(lambda: self._perform(action, crash or Crash()))
        executions = effects.read_ledger(self.ledger)[known:]
        step = Step(action, self.seen, self.ask(observe), executions)
        if killed:
            step.killed_at = outcome
            self.happened.add("crash")
        else:
            step.refusal, step.result = outcome
        self.script[-1] = _describe(step)
        self.seen = step.after
        self.steps.append(step)
        if step.refusal and step.refusal not in action.refusals(self, step):
            raise Violation(f"It was refused: {step.result}")
        if step.restored:
            self._note_restore()
        action.conclude(self, step)
        for check in INVARIANTS:
            check(self, step)
        return step

    async def _perform(self, action, crash):
        os.environ |= {"MODEL_LEDGER": str(self.ledger), "MODEL_PROCESS": str(len(self.script))}
        effects.LISTENERS.append(crash.on_call)
        crash.arm(action.name(self))
        async with self.open(on_event=crash.on_event) as project:
            try:
                return None, await action.perform(project, self)
            except elsabro.ElsabroError as error:
                return error.code, error.message

    def _note_restore(self):
        self.happened.add("restore")
        for edit in self.edits:
            if edit.is_the_runs:
                edit.place = "checkpoint"


def _describe(step):
    ran = " ".join(execution.label for execution in step.executions)
    remarks = [
        ran and f"ran {ran}",
        step.killed_at and f"KILLED {step.killed_at}",
        step.refusal and f"refused with {step.refusal}",
        step.after.status or "no run",
        *(f"asks {step.after.subject(question)}" for question in step.after.questions),
    ]
    return f"{step.action!r:<48} # {', '.join(filter(None, remarks))}"


def _template(root):
    """A repository with one commit, which is made once for all scenarios."""
    if not root.exists():
        (root / ".planning").mkdir(parents=True)
        (root / effects.NOTES).write_text("Notes\n")
        (root / "todo.txt").write_text("To do\n")
        git(root, "init", "--quiet", "--template=", "--initial-branch=main")
        git(root, "add", ".")
        git(root, "commit", "--quiet", "--message=Begin")
    return root

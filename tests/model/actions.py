"""What a person does to a project. To add an action, subclass `Action`: it is then drawn too."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from model import effects, nodes
from model.invariants import expect
from model.observation import git, observe
from model.world import DEADLINE_SECONDS, Edit

TYPES = []
ENDED = ("COMPLETE", "CANCELLED")
_GOING_ON = (
    *("approve", "confirm", "submit", "left", "continue", "retry", "skip"),
    *("both", "apply", "branch"),  # to a merge or a delivery
)
_FIELDS = {"submit": {"token": effects.SECRET}, "modify": {"feedback": "Again."}}
_STOPPING = ("reject", "cancel", "abort")


def _going_on(question):
    return ("modify",) if question.display.title.endswith("-draft") else _GOING_ON


class Action:
    weight = 1
    moves_run = False
    """True if it carries the run on, so that calls may be made."""
    perform = None
    """`async perform(project, world)`, which runs in a process that may be killed."""

    def __init_subclass__(cls):
        TYPES.append(cls)

    @classmethod
    def draw(cls, world, chance):
        """Make a random one, or return None if it makes no sense now."""
        return cls()

    def name(self, world):
        """What sets it apart from the other actions of a scenario."""
        return type(self).__name__

    def prepare(self, world):
        """Do what needs no project, before `perform`."""

    def refusals(self, world, step):
        """The error codes with which it may be refused."""
        return ()

    def conclude(self, world, step):
        """Bring the model up to date, and check what this action alone promises."""


@dataclass
class Start(Action):
    weight = 0
    moves_run = True

    async def perform(self, project, world):
        options = {"branch": "result"} if world.place == "branch" else {"mode": world.place}
        return await project.run(world.flow, unattended=world.setup.unattended, **options)


@dataclass
class Resume(Action):
    weight = 6
    moves_run = True

    @classmethod
    def draw(cls, world, chance):
        idle = world.seen.status == "COMPLETE" or world.seen.questions
        return cls() if not idle or chance.random() < 0.15 else None

    async def perform(self, project, world):
        return await project.resume(world.seen.run.id)

    def refusals(self, world, step):
        return ["RUN_ENDED"] if step.after.status in ENDED else []


@dataclass
class Reload(Resume):
    """Add a writing agent to the end of the flow, and resume with the edit."""

    weight = 1

    @classmethod
    def draw(cls, world, chance):
        return cls() if world.seen.status not in ENDED else None

    def prepare(self, world):
        world.added.append(nodes.Writer(f"n{900 + len(world.added)}"))
        world.write_flow()

    async def perform(self, project, world):
        return await project.resume(world.seen.run.id, reload=True)

    def conclude(self, world, step):
        if step.succeeded and step.after.status == "COMPLETE":
            made = set(map(effects.label_of, step.recorded))
            expect(world.added[-1].id in made, "The run is COMPLETE without its new node.")


@dataclass
class ResumeFrom(Resume):
    node: str
    weight = 1

    @classmethod
    def draw(cls, world, chance):
        reached = {event.get("node") for event in world.seen.standing()}
        ids = [node.id for node in world.setup.flow if node.id in reached]
        return cls(chance.choice(ids)) if ids else None

    async def perform(self, project, world):
        return await project.resume(world.seen.run.id, from_node=self.node)

    def refusals(self, world, step):
        return ["NOT_FOUND", *_conflict(world)]  # a resume forgets the nodes that had failed


@dataclass
class Answer(Action):
    """Answer the open question at `index`, and with `resume` carry the run on."""

    option: str
    index: int = 0
    resume: bool = True
    weight = 10

    @property
    def moves_run(self):
        return self.resume

    @classmethod
    def draw(cls, world, chance):
        if not (questions := world.seen.questions):
            return None
        index = chance.randrange(len(questions))
        offered = [option.id for option in questions[index].options]
        wanted = _STOPPING if chance.random() < 0.1 else _going_on(questions[index])
        if questions[index].trigger == "outcome_unknown":
            offered.remove("skip")
        options = [option for option in offered if option in wanted]
        return cls(chance.choice(options), index, chance.random() < 0.75) if options else None

    @classmethod
    def going_on(cls, world):
        offered = [option.id for option in world.seen.questions[0].options]
        return cls(
            next(option for option in _going_on(world.seen.questions[0]) if option in offered)
        )

    def name(self, world):
        return f"Answer {world.seen.subject(self._question)} {self.option}"

    def prepare(self, world):
        self._question = world.seen.questions[self.index]
        world.answers[self._question.id] = self.option
        world.happened.add("stop" if self.option in _STOPPING else self.option)

    async def perform(self, project, world):
        fields = _FIELDS.get(self.option)
        give = project.respond if self.resume else project.interrupts.answer
        return await give(self._question.id, self.option, fields)

    def conclude(self, world, step):
        stored = next(q for q in step.after.history if q.id == self._question.id)
        expect(stored.response == self.option or not step.succeeded, "The answer was not kept.")
        if stored.response in ("approve", "confirm", "retry"):
            world.permits.add(step.after.subject(stored))


@dataclass
class MissDeadlines(Action):
    """Come back after every deadline, and try to answer all the same."""

    weight = 1

    @classmethod
    def draw(cls, world, chance):
        return cls() if any(question.expires_at for question in world.seen.questions) else None

    def prepare(self, world):
        world.now += DEADLINE_SECONDS
        world.happened.add("stop")

    async def perform(self, project, world):
        late = next(question for question in world.seen.questions if question.expires_at)
        fields = {"token": effects.SECRET} if late.type == "input" else None
        await project.interrupts.answer(late.id, late.options[0].id, fields)

    def refusals(self, world, step):
        return ["INTERRUPT_EXPIRED"]

    def conclude(self, world, step):
        expect(not step.succeeded, "An answer was accepted after its deadline.")


@dataclass
class Cancel(Action):
    weight = 0.7

    @classmethod
    def draw(cls, world, chance):
        return cls() if world.seen.status not in ENDED else None

    def prepare(self, world):
        world.happened.add("stop")

    async def perform(self, project, world):
        return await project.cancel(world.seen.run.id)

    def conclude(self, world, step):
        if step.succeeded:
            expect(step.after.status == "CANCELLED", "The run was not cancelled.")


@dataclass
class Save(Action):
    async def perform(self, project, world):
        await project.checkpoints.save(run=world.seen.run.id)


@dataclass
class Restore(Action):
    """Restore the run's checkpoint at `index`, counted from the oldest."""

    index: int
    weight = 3

    @classmethod
    def draw(cls, world, chance):
        indexes = _whole_checkpoints(world)
        return cls(chance.choice(indexes)) if indexes else None

    async def perform(self, project, world):
        return await project.checkpoints.restore(world.seen.checkpoints[self.index].checkpoint_id)

    def refusals(self, world, step):
        return _conflict(world)

    def conclude(self, world, step):
        if step.refusal:
            expect(step.after.checkout == step.before.checkout, "A refused restore wrote files.")
        elif step.succeeded and step.before.checkpoints[self.index].event != "ROLLBACK":
            expect(step.after.status == "PAUSED", "A restored run is not PAUSED.")


@dataclass
class Undo(Action):
    """Undo the restore that was the last action."""

    weight = 10

    @classmethod
    def draw(cls, world, chance):
        last = world.steps[-1]
        return cls() if isinstance(last.action, Restore | Undo) and last.succeeded else None

    def prepare(self, world):
        self._undone = world.steps[-1]

    async def perform(self, project, world):
        return await project.checkpoints.restore(self._undone.result.undo_checkpoint_id)

    def conclude(self, world, step):
        if step.succeeded:
            then, now = self._undone.before, step.after
            expect(now.status == then.status, f"The run was {then.status} before the restore.")
            expect(now.questions == then.questions, "The open questions are not those of before.")
            expect(now.checkout == then.checkout, f"The checkout was {then.checkout}.")


@dataclass
class Fork(Action):
    """Fork the checkpoint at `index`, and go on in the fork."""

    index: int
    weight = 0.7

    @classmethod
    def draw(cls, world, chance):
        indexes = _whole_checkpoints(world)
        return cls(chance.choice(indexes)) if indexes else None

    async def perform(self, project, world):
        checkpoint = world.seen.checkpoints[self.index].checkpoint_id
        return await project.checkpoints.fork(checkpoint, world.folder / f"fork{len(world.script)}")

    def conclude(self, world, step):
        expect(step.after.log == step.before.log, "A fork changed the run that it came from.")
        if step.succeeded:
            world.abandoned[world.root] = step.before.checkout
            world.root, world.place, world.edits = Path(step.result.directory), "inPlace", []
            world.happened.add("restore")
            world.seen = step.before = step.after = world.ask(observe)
            expect(world.seen.status == "PAUSED", "The fork's run is not PAUSED.")


@dataclass
class Pull(Action):
    weight = 1.5

    @classmethod
    def draw(cls, world, chance):
        return cls() if world.place != "inPlace" else None

    def prepare(self, world):
        world.happened.add("pull")

    async def perform(self, project, world):
        await project.pull(world.seen.run.id)
        return await project.pull(world.seen.run.id)

    def refusals(self, world, step):
        return _conflict(world)

    def conclude(self, world, step):
        if step.refusal:
            expect(step.after.checkout == step.before.checkout, "A refused pull wrote files.")
        elif step.succeeded:
            expect(not step.result.files, "A second pull changed files again.")


@dataclass
class HandEdit(Action):
    """Add a line to a file, in the checkout or in the run's workspace."""

    place: Literal["checkout", "workspace"]
    path: str
    weight = 4

    @classmethod
    def draw(cls, world, chance):
        run, new = world.seen.run, f"mine{len(world.edits)}.txt"
        folder = run and world.place != "inPlace" and run.workspace.path
        if folder and Path(folder, effects.NOTES).exists() and chance.random() < 0.5:
            return cls("workspace", chance.choice([new, effects.NOTES]))
        return cls("checkout", chance.choice([new, "todo.txt", effects.NOTES]))

    def prepare(self, world):
        seen, line = world.seen, f"by hand {len(world.script)}.\n"
        folder = world.root if self.place == "checkout" else seen.run.workspace.path
        with Path(folder, self.path).open("a") as file:
            file.write(line)
        # In place, nothing can tell a person's edit from that of a call which a crash cut short.
        unclear = world.place == "inPlace" and _call_was_cut_short(seen)
        edit = Edit(line, self.path, self.place, self.place == "workspace" or unclear)
        if self.place == "workspace" and world.restore_is_unfinished:
            edit.place = "checkpoint"
        world.edits.append(edit)


@dataclass
class CommitByHand(Action):
    """Commit all that the checkout holds, perhaps on a new branch."""

    switch: bool

    @classmethod
    def draw(cls, world, chance):
        if not world.abandoned:  # a fork has no repository
            return cls(world.place != "inPlace" and chance.random() < 0.5)
        return None

    def prepare(self, world):
        if self.switch:
            git(world.root, "switch", "--quiet", "--create", f"other{len(world.script)}")
        git(world.root, "add", "--all")
        git(world.root, "commit", "--quiet", "--allow-empty", "--message=By hand")


def _call_was_cut_short(seen):
    events = seen.standing()
    ended = {event["key"] for event in events if event["type"] == "step.finished"}
    return seen.status == "INTERRUPTED" or any(
        event["type"] == "step.started" and "digest" in event and event["key"] not in ended
        for event in events
    )


def _whole_checkpoints(world):
    """The indexes of those that hold the run's files, and not a parallel branch's."""
    return [i for i, found in enumerate(world.seen.checkpoints) if found.event != "UNMERGED"]


def _conflict(world):
    shared = any(edit.path == effects.NOTES or edit.is_the_runs for edit in world.edits)
    return ["MERGE_CONFLICT"] if shared else []

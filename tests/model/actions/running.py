"""Actions that start a run, carry it on or stop it."""

from dataclasses import dataclass

from model import effects, nodes
from model.actions.base import ENDED, Action, conflict_codes
from model.invariants import expect
from model.world import DEADLINE_SECONDS

_GOING_ON = (
    *("approve", "confirm", "submit", "left", "continue", "retry", "skip"),
    *("both", "apply", "branch"),  # to a merge or a delivery
)
_FIELDS = {"submit": {"token": effects.SECRET}, "modify": {"feedback": "Again."}}
_STOPPING = ("reject", "cancel", "abort")


def _going_on(question):
    return ("modify",) if question.display.title.endswith("-draft") else _GOING_ON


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
        return ["NOT_FOUND", *conflict_codes(world)]  # a resume forgets the nodes that had failed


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

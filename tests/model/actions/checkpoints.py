"""Actions on checkpoints."""

from dataclasses import dataclass
from pathlib import Path

from model.actions.base import Action, conflict_codes
from model.invariants import expect
from model.observation import observe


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
        return conflict_codes(world)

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


def _whole_checkpoints(world):
    """The indexes of those that hold the run's files, and not a parallel branch's."""
    return [i for i, found in enumerate(world.seen.checkpoints) if found.event != "UNMERGED"]

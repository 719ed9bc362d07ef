"""Actions on the checkout's and the workspace's files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from model import effects
from model.actions.base import Action, conflict_codes
from model.invariants import expect
from model.observation import git
from model.world import Edit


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
        return conflict_codes(world)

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

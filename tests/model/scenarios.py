"""The scenarios: random ones, a restore of every checkpoint, and a crash at every commit."""

import itertools
import random
import shutil
import textwrap
from contextlib import contextmanager

from model import actions, flows
from model.actions import ENDED, Answer, HandEdit, Restore, Resume, Start, Undo
from model.effects import NOTES
from model.invariants import expect
from model.processes import AfterSeconds, AtCommit, AtNamedPoint, InCall, Violation
from model.world import Setup, World

KINDS = ("file", "python")
PLACES = ("isolated", "inPlace", "branch")
_MAX_ACTIONS = 500


class Failure(Exception):
    """A violation, with the script that led to it."""


@contextmanager
def scenario(folder, setup, figures):
    """Give a world to act in. Its folder stays only if a promise was broken."""
    world = World(folder, setup)
    try:
        yield world
    except Violation as violation:
        flow = "".join(f"  {node!r}\n" for node in setup.flow)
        script = textwrap.indent("\n".join(_shortened(world.script)), "  ")
        raise Failure(
            f"{violation}\nThe flow ({setup.kind}, {setup.place}), in {folder}:\n{flow}"
            f"What was done:\n{script}"
        ) from None
    finally:
        figures["scenarios"] += 1
        figures["actions"] += len(world.steps)
        figures["kills"] += sum(bool(step.killed_at) for step in world.steps)
        figures["calls"] += sum(len(step.executions) for step in world.steps)
    shutil.rmtree(folder)


def _shortened(script, most=40):
    return script if len(script) <= most else [f"({len(script) - most} more)", *script[-most:]]


def play_random(folder, seed, figures, *, length, timed):
    """Do random things to a random flow, and then take it to its end."""
    chance = random.Random(seed)
    setup = Setup(KINDS[seed % 2], PLACES[seed // 2 % 3], flows.generate(chance), seed % 5 == 4)
    with scenario(folder / f"seed{seed}", setup, figures) as world:
        for _ in range(length):
            action = _draw_action(world, chance)
            world.do(action, _draw_crash(chance, timed) if chance.random() < 0.35 else None)
        finish(world)


def restore_every_checkpoint(folder, kind, place, figures):
    """Go back to each checkpoint of a complete run, undo that, go back again, and finish."""
    setup = Setup(kind, place, flows.FIXED["gates"])
    with scenario(folder / f"{kind}-{place}", setup, figures) as world:
        finish(world)
        for index in reversed(range(len(world.seen.checkpoints))):
            for action in (HandEdit("checkout", "todo.txt"), Restore(index), Undo(), Undo()):
                world.do(action)
            finish(world)
            expect(world.seen.status == "COMPLETE", "The run did not complete.")


def _draw_action(world, chance):
    if not world.seen.run:
        return Start() if chance.random() < 0.8 else HandEdit.draw(world, chance)
    possible = [action for kind in actions.TYPES if (action := kind.draw(world, chance))]
    return chance.choices(possible, [action.weight for action in possible])[0]


def _draw_crash(chance, timed):
    if timed and chance.random() < 0.5:
        return AfterSeconds(round(chance.expovariate(1 / 0.05), 4))
    if chance.random() < 0.2:
        return InCall(chance.randint(1, 3))
    return AtCommit(chance.choice(["before", "after"]), 1 + int(chance.expovariate(1 / 7)))


def finish(world, crash=None):
    """Resume and answer until the run has ended, or fails because a gate was refused."""
    for _ in range(_MAX_ACTIONS):
        seen = world.seen
        if seen.status in ENDED:
            return
        if seen.status == "FAILED" and seen.run.error.details.get("exception") == "Refused":
            return
        action = Answer.going_on(world) if seen.questions else Resume() if seen.run else Start()
        if point := world.do(action, crash).killed_at:
            crash.wanted.remove(point)
    expect(False, "The run does not come to an end.")


def crash_at_every_commit(folder, flow, kind, place, side, figures):
    """List the commits and calls of an undisturbed run, and then kill a process at each of them.

    One run takes many crashes. A crash hides the commits just behind it, so more runs follow, until
    none is left or an undisturbed run meets none: branches do not always interleave the same way.
    """
    name, setup = f"{flow}-{kind}-{place}-{side}", Setup(kind, place, flows.FIXED[flow])
    crash = AtNamedPoint(side, folder / f"{name}.points")

    def play(number):
        with scenario(folder / f"{name}-{number}", setup, figures) as world:
            world.do(HandEdit("checkout", NOTES))
            finish(world, crash)
            expect(world.seen.status == "COMPLETE", "The run did not complete.")
        return "crash" in world.happened

    play(0)
    crash.wanted = set(crash.journal.read_text().splitlines())
    figures["points"] += len(crash.wanted)
    for number in itertools.count(1):
        if not (crash.wanted and play(number)):
            break
    figures["pointsNotMetAgain"] += len(crash.wanted)

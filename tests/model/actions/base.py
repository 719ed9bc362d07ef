"""What every action has."""

from model import effects

TYPES = []
ENDED = ("COMPLETE", "CANCELLED")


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


def conflict_codes(world):
    """The codes with which a merge into the checkout may be refused, given the person's edits."""
    shared = any(edit.path == effects.NOTES or edit.is_the_runs for edit in world.edits)
    return ["MERGE_CONFLICT"] if shared else []

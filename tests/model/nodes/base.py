"""What every node type has, and functions over a list of nodes."""

from dataclasses import dataclass
from typing import Literal

from model import effects

TYPES = []


@dataclass(frozen=True)
class Call:
    """A call that a flow must make, and what holds for it."""

    label: str
    lane: tuple[str, ...]
    """The branches that it is in. Calls follow one another if one's lane begins the other's."""
    gate: Literal["approval", "destructive"] | None = None
    writes: bool = False
    fails: Literal["once", "always"] | None = None
    discarded: bool = False
    """True if it writes a file that must not be delivered."""


class Refused(Exception):
    """How a Python flow stops at a gate that was not passed."""


@dataclass
class Node:
    id: str
    weight = 1
    has_children = False

    def __init_subclass__(cls):
        if not cls.__name__.startswith("_"):
            TYPES.append(cls)

    @classmethod
    def draw(cls, id, chance, children):
        """Make a random one. Each call of `children` makes a list of nodes."""
        return cls(id, children()) if cls.has_children else cls(id)

    def written(self, at, files):
        """Return it as nodes of a flow file, and add to `files` the sub-flows that they need."""
        raise NotImplementedError

    async def run(self, ctx, at):
        raise NotImplementedError

    def calls(self, at, lane):
        yield Call(self.id + at, lane)

    def command(self, at, how="succeed"):
        return ["sh", effects.SCRIPT, self.id + at, how]

    def shell_node(self, at, how="succeed", **keys):
        return {"id": self.id, "type": "shell", "run": self.command(at, how), **keys}

    def python_node(self, at, **keys):
        call = {"call": "model.effects:step", "with": {"label": self.id + at}}
        return {"id": self.id, "type": "python", **call, **keys}

    async def python_step(self, ctx, at, **options):
        await ctx.call(effects.step, [self.id + at], name=self.id, **options)


def written(nodes, at, files):
    return [entry for node in nodes for entry in node.written(at, files)]


async def run(nodes, ctx, at):
    for node in nodes:
        await node.run(ctx, at)


def calls(nodes, at="", lane=()):
    return [call for node in nodes for call in node.calls(at, lane)]

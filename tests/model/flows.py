"""Generating a flow, and writing it as a flow file or as Python."""

import itertools
import json

from model import nodes
from model.effects import NOTES

_MAX_CALLS = 12
_PYTHON = """\
from model.nodes import *


async def flow(ctx):
    await run({flow!r}, ctx, "")
"""

FIXED = {
    "every-type": [
        nodes.Secret("n1"),
        nodes.Phase("n2", [nodes.Command("n3", "retry"), nodes.Command("n4", "linger")]),
        nodes.Foreach("n5", [nodes.Writer("n6", NOTES)]),
        nodes.Parallel("n7", [nodes.Gate("n8"), nodes.Question("n9", "decision")]),
        nodes.Loop("n10", [nodes.Subflow("n11", [nodes.Function("n12")])]),
        nodes.Route("n13"),
        nodes.Consensus("n14"),
        nodes.Gate("n15", "confirmation"),
        nodes.Question("n16", "error_recovery"),
        nodes.Question("n17", "checkpoint"),
        nodes.Destructive("n18"),
        nodes.Verify("n19"),
    ],
    "gates": [nodes.Gate("n1"), nodes.Writer("n2", NOTES), nodes.Destructive("n3")],
    "sent-back": [nodes.MustPass("n1"), nodes.Modify("n2"), nodes.Discard("n3")],
    "one-agent": [nodes.Writer("n1")],
}
"""The flows of the scenarios that are not random. Those that write NOTES meet merge conflicts."""


def generate(chance):
    """Return a random list of nodes, two groups deep at most."""
    ids = (f"n{number}" for number in itertools.count(1))

    def draw(depth, count):
        types = [kind for kind in nodes.TYPES if depth < 2 or not kind.has_children]
        chosen = chance.choices(types, [kind.weight for kind in types], k=count)
        return [
            kind.draw(next(ids), chance, lambda: draw(depth + 1, chance.randint(1, 2)))
            for kind in chosen
        ]

    flow = draw(0, chance.randint(2, 4))
    return flow if len(nodes.calls(flow)) <= _MAX_CALLS else generate(chance)


def write(flow, kind, folder):
    """Write the flow into `folder`, and return what `Project.run` is to be given."""
    if kind == "python":
        (folder / "flow.py").write_text(_PYTHON.format(flow=flow))
        return f"{folder / 'flow.py'}:flow"
    files = {}
    files["flow.json"] = {"nodes": nodes.written(flow, "", files)}
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=1))
    return str(folder / "flow.json")

"""The shape of a flow file: as an outline, and as a Mermaid chart."""

import re
from collections.abc import Iterator
from itertools import pairwise

from elsabro.engine.groups import waves
from elsabro.flows.schema import (
    DISCARD,
    Agent,
    Ask,
    Block,
    Flow,
    Loop,
    Node,
    Parallel,
    routes_of,
    walk,
)
from elsabro.flows.schema import END as _END
from elsabro.model.events import NodeOutline, Outline


def outline_of(flow: Flow) -> Outline:
    ids = {node.id for node in walk(flow.nodes)} - {_END}
    edges = dict.fromkeys((source, to) for source, _, to in _edges(flow) if to in ids)
    return Outline(list(_outlines(flow.nodes, None)), list(edges))


def _outlines(nodes: list[Node], parent: Block | None) -> Iterator[NodeOutline]:
    depths = waves(len(nodes), parent.need_indexes) if isinstance(parent, Parallel) else None
    for index, node in enumerate(nodes):
        agent = node.agent if isinstance(node, Agent) else None
        wave = depths[index] if depths else None
        yield NodeOutline(node.id, node.type, agent, parent.id if parent else None, wave)
        if isinstance(node, Block):
            yield from _outlines(node.nodes, node)


def _edges(flow: Flow) -> Iterator[tuple[str, str, str]]:
    """From, what for, and to."""
    yield from _downward(flow.nodes)
    for node in walk(flow.nodes):
        if isinstance(node, Block) and not isinstance(node, Parallel):
            yield from _downward(node.nodes)
        yield from ((need, "", node.id) for need in node.needs)
        yield from ((node.id, label, to) for label, to in routes_of(node))


def _downward(nodes: list[Node]) -> Iterator[tuple[str, str, str]]:
    for node, following in pairwise(nodes):
        if not isinstance(node.next, str) or node.condition is not None:
            yield node.id, "", following.id


def mermaid(flow: Flow) -> str:
    """Nodes are numbered, so no id has to be a word of Mermaid's."""
    names = {_END: "finish", DISCARD: "discard"}
    names |= {node.id: f"n{n}" for n, node in enumerate(walk(flow.nodes), 1)}
    edges = list(dict.fromkeys(_edges(flow)))
    lines = ["flowchart TD", *_shapes(flow.nodes, names, "  ")]
    ends = dict.fromkeys(to for _, _, to in edges if names[to] in ("finish", "discard"))
    lines += [f'  {names[to]}(["{to}"])' for to in ends]
    for source, label, to in edges:
        arrow = f"-.->|{_quoted(label)}|" if label else "-->"
        lines.append(f"  {names[source]} {arrow} {names[to]}")
    return "\n".join(lines)


def _shapes(nodes: list[Node], names: dict[str, str], indent: str) -> Iterator[str]:
    for node in nodes:
        kind = node.agent if isinstance(node, Agent) else node.type
        if isinstance(node, Loop) and node.until is not None:
            kind = f"loop until {node.until}"
        when = "" if node.condition is None else f", if {node.condition}"
        name, label = names[node.id], _quoted(f"{node.id}: {kind}{when}")
        if isinstance(node, Block):
            yield f"{indent}subgraph {name} [{label}]"
            yield from _shapes(node.nodes, names, indent + "  ")
            yield f"{indent}end"
        else:
            yield indent + name + (f"{{{{{label}}}}}" if isinstance(node, Ask) else f"[{label}]")


def _quoted(text: str) -> str:
    """All that Mermaid could read as markup is written as a character's number."""
    spelt = re.sub(r"[^\w .,:=!'()-]", lambda found: f"#{ord(found[0])};", " ".join(text.split()))
    return f'"{spelt}"'

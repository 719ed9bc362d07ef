"""A run's own copy of a flow file and its sub-flows."""

from functools import cached_property
from itertools import pairwise

import msgspec
from msgspec import Struct

from elsabro.flows.facts import facts_in
from elsabro.flows.schema import (
    DISCARD,
    Agent,
    Block,
    Concurrent,
    Flow,
    Node,
    Parallel,
    routes_of,
    walk,
)
from elsabro.model.events import Source
from elsabro.model.values import Json, convert


class Part(Struct, dict=True):
    """One flow file."""

    written: Json
    links: dict[str, str] = {}
    """What each `flow` and `call` in it was found to mean."""
    writers: list[str] = []
    """The nodes that can have an agent write files, at any depth."""

    @cached_property
    def flow(self) -> Flow:
        return convert(self.written, Flow)

    @cached_property
    def nodes(self) -> dict[str, Node]:
        return {node.id: node for node in walk(self.flow.nodes)}

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each node's index in the list that it runs in. A parallel branch is a list of one."""
        blocks = [node for node in self.nodes.values() if isinstance(node, Block)]
        lists = [self.flow.nodes, *(b.nodes for b in blocks if not isinstance(b, Parallel))]
        indexes = {node.id: index for nodes in lists for index, node in enumerate(nodes)}
        return dict.fromkeys(self.nodes, 0) | indexes

    @cached_property
    def parents(self) -> dict[str, str]:
        blocks = (node for node in self.nodes.values() if isinstance(node, Block))
        return {child.id: block.id for block in blocks for child in block.nodes}

    def way_to(self, name: str) -> list[str]:
        """The ids of a node and of the blocks around it, from the inside out."""
        way = [name]
        while parent := self.parents.get(way[-1]):
            way.append(parent)
        return way

    @cached_property
    def discarding(self) -> frozenset[str]:
        """The branches of `parallel` nodes, and the `foreach` nodes, that a route can discard."""
        found = set()
        for node in () if DISCARD in self.nodes else self.nodes.values():
            if any(to == DISCARD for _, to in routes_of(node)):
                way = self.way_to(node.id)
                inner, group = next(
                    p for p in pairwise(way) if isinstance(self.nodes[p[1]], Concurrent)
                )
                found.add(inner if isinstance(self.nodes[group], Parallel) else group)
        return frozenset(found)

    @cached_property
    def writing(self) -> frozenset[str]:
        return frozenset(self.writers)

    @cached_property
    def reads_facts(self) -> bool:
        return bool(facts_in(msgspec.json.encode(self.written).decode()))

    @cached_property
    def conversations(self) -> dict[str, str]:
        """For each node that shares a conversation, the node that names that conversation."""
        agents = (node for node in self.nodes.values() if isinstance(node, Agent))
        follows = {node.id: node.continue_ for node in agents if node.continue_}

        def first(name: str) -> str:
            way = [name]
            while (earlier := follows.get(way[-1])) and earlier not in way:
                way.append(earlier)
            return min(way[way.index(earlier) :]) if earlier else way[-1]

        return {name: first(name) for name in (*follows, *follows.values())}


class Body(Struct):
    """What `Source.body` holds. This is a stored format."""

    parts: dict[str, Part]
    """By their refs. That of the main flow is the source's."""
    files: dict[str, str | None]
    """The digest of each file that went into it, and None for a settings file that was absent."""
    edition: str
    """Differs when a flow or an agent does."""


def body_of(source: Source) -> Body:
    return convert(source.body, Body)

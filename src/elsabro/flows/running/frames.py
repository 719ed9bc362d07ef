"""What a node can see."""

from collections import ChainMap
from collections.abc import Callable, MutableMapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from elsabro import callables
from elsabro.engine.run import LiveRun
from elsabro.flows.body import Body, Part
from elsabro.flows.facts import FACTS, facts_in
from elsabro.model.interrupts import Question
from elsabro.model.keys import is_inside, lineage
from elsabro.model.status import SETTLED, SUCCEEDED
from elsabro.model.values import Json, plain

SUB_FLOW = "subflow"
"""The kind of the step around one run of a sub-flow."""


class Program:
    """What all frames of one run share."""

    def __init__(self, run: LiveRun, body: Body) -> None:
        self.run, self.body = run, body
        self._functions: dict[str, Callable[..., Any]] = {}
        self.variables: dict[str, dict[str, Json]] = {"": run.variables}
        """Of the main flow, and by its key of each run of a sub-flow."""
        steps = run.state.steps
        for step in steps.values():
            if step.kind == "set" and step.status in SUCCEEDED and step.output:
                around = (k for k in lineage(step.key) if k in steps and steps[k].kind == SUB_FLOW)
                self.variables.setdefault(next(around, ""), {}).update(step.output)

    def function(self, ref: str) -> Callable[..., Any]:
        if ref not in self._functions:
            self._functions[ref] = callables.load(ref, self.run.runtime.definitions)
        return self._functions[ref]


class Approval(NamedTuple):
    """A gate that was passed, with the edition of the flow that it was passed for."""

    node: str
    key: str
    edition: str


class Entry(NamedTuple):
    """A node inside a block, and the feedback that it is to get."""

    node: str
    feedback: tuple[str, ...]


@dataclass(slots=True)
class Frame:
    """One line of execution. Nodes in a row share a frame, and each branch has its own."""

    program: Program
    ref: str
    part: Part
    names: dict[str, Any]
    """All that templates read, but for the bare names of variables."""
    shared: dict[str, Json]
    """The flow's variables. In `names`, an item's own lie over them."""
    automatic: dict[str, tuple[Question | bool, "Frame"]]
    """The flow's say on automatic interrupts, each with the frame of the flow that has it."""
    key: str = ""
    """The key of this run of the flow. A sub-flow has one for each."""
    branched: bool = False
    """True inside a branch, from which no route leads to the top of the flow."""
    racing: bool = False
    """True if other branches may change variables and nodes meanwhile."""
    risk: Json = None
    """The `riskScore` of this node, or of the nearest one around it that has one."""
    feedback: tuple[str, ...] = ()
    """What a person wants changed in the node that is being run again."""
    insist: set[str] = field(default_factory=set)
    """Nodes whose next visit no condition can skip, since a `modify` is to come back to them."""
    last_agent: str | None = None
    """The node that last had an agent work on this line, and so the one that `modify` goes to."""
    entry: Entry | None = None
    """Where a `modify` enters the block that is about to run."""
    outdated: Approval | None = None
    """The approval under which this line runs, if the flow was edited after it was given."""

    def __getitem__(self, name: str) -> Any:
        if name in self.names:
            return self.names[name]
        if name == "riskScore":
            return self.names["vars"].get(name, 0) if self.risk is None else self.risk
        return self.names["vars"][name]

    @property
    def nodes(self) -> MutableMapping[str, Json]:
        nodes: MutableMapping[str, Json] = self.names["nodes"]
        return nodes

    def seeing(self, **names: Any) -> "Frame":
        return replace(self, names=self.names | names)

    def branch(self, **names: Any) -> "Frame":
        own: dict[str, Any] = {"insist": set(), "last_agent": None, "entry": None}
        return replace(self, names=self.names | names, branched=True, racing=True, **own)

    def for_item(self, index: int, item: Json) -> "Frame":
        nodes, variables = ChainMap({}, self.nodes), ChainMap({}, self.names["vars"])
        return self.branch(index=index, item=item, nodes=nodes, vars=variables)

    def store(self, values: dict[str, Json], *, replayed: bool) -> None:
        layer = self.names["vars"]
        while isinstance(layer, ChainMap):
            own, layer = layer.maps
            own.update(values)
        if not replayed:
            self.shared.update(values)

    def recall(self, key: str) -> None:
        """Take from the journal how the nodes inside the step `key` ended."""
        for step in self.program.run.state.steps.values():
            inside = is_inside(step.key, key) and step.listed
            if inside and step.node in self.part.nodes and step.status in SETTLED:
                error = step.error and plain(step.error)
                known = {"status": step.status.value, "output": step.output, "error": error}
                self.nodes[step.node] = self.nodes[step.node] | known

    async def fetch(self, source: Json) -> None:
        """Make the keys of `run` current that `source` names."""
        for name in facts_in(repr(source)) if self.part.reads_facts else ():
            self.names["run"] = {**self.names["run"], name: await FACTS[name]()}

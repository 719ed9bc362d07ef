"""A run on the real engine that starts no agent or command, and changes no file and no store."""

import asyncio
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct, structs

from elsabro.api.driving import Driving
from elsabro.api.programs import Flow, Programs
from elsabro.api.stubs import Stubs, read_stubs
from elsabro.config import read_document
from elsabro.engine.runtime import Runtime
from elsabro.flows.body import body_of
from elsabro.flows.schema import Agent, Ask, Block, Collab, Set, SubFlow, options_of
from elsabro.model.errors import did_you_mean
from elsabro.model.events import Autonomy, Source
from elsabro.model.keys import lineage
from elsabro.model.policies import Simplified
from elsabro.model.problems import Document, Report, suggest
from elsabro.model.samples import sample_of
from elsabro.model.settings import merge
from elsabro.model.state import RunState
from elsabro.model.status import NodeStatus
from elsabro.model.time import Clock
from elsabro.model.values import Json, to_json
from elsabro.model.views import Run, describe
from elsabro.store import in_memory

_CODE = "INVALID_STUBS"
_QUIET = {
    "checkpointing": {"enabled": False},
    "workspace": {"setup": None, "link": []},
    "interrupts": {"notifications": {"webhook": None}},
}


class Opened(Protocol):
    """A project, of which only the root and the settings are used."""

    runtime: Runtime


class Passage(Struct, frozen=True):
    """One visit to a node."""

    node: str
    type: str
    status: NodeStatus
    depth: int
    answers: list[str]


class DryRun(Struct, frozen=True):
    run: Run
    path: list[Passage]
    """Each node is followed by those inside it."""


async def dry_run(
    project: Opened,
    flow: Flow,
    inputs: Mapping[str, Any] | None = None,
    stubs: Mapping[str, Any] | str | os.PathLike[str] | None = None,
    *,
    agent: str | None = None,
    config: Mapping[str, Any] | None = None,
    autonomy: Autonomy | None = None,
) -> DryRun:
    """`stubs` is a map by node id, or a YAML or JSON file that holds one."""
    async with _scratch_runtime(project.runtime) as runtime:
        source = runtime.part(Programs).load(flow, agent, config, autonomy)
        state = await _play(runtime, source, inputs or {}, _document(stubs))
        return DryRun(describe(state), _path(state))


async def rehearse(real: Runtime, source: Source, inputs: Mapping[str, Any]) -> RunState:
    """The state that a loaded flow ends in, after a dry run with no stubs."""
    async with _scratch_runtime(real) as runtime:
        return await _play(runtime, source, inputs, _document(None))


@asynccontextmanager
async def _scratch_runtime(real: Runtime) -> AsyncIterator[Runtime]:
    with tempfile.TemporaryDirectory(prefix="elsabro-dry-run-") as empty:
        store, workspace = in_memory(), Path(empty).resolve()
        runtime = Runtime(store, real.root, real.config, workspace=workspace, clock=_InstantClock())
        try:
            yield runtime
        finally:
            await runtime.close()
            await store.close()


async def _play(
    runtime: Runtime, source: Source, inputs: Mapping[str, Any], stubs: Document
) -> RunState:
    source = structs.replace(source, config=merge(source.config, _QUIET))
    runtime.test_double = _test_double(source, stubs)
    driving = Driving(runtime, runtime.part(Programs))
    try:
        started = await driving.begin(source, inputs)
        await driving.drive(started)
        return started.run.state
    finally:
        await driving.close()


class _InstantClock(Clock):
    """A wait is over at once, and the time is then as if it had taken place."""

    def __init__(self) -> None:
        self._ahead = 0.0

    def now(self) -> float:
        return super().now() + self._ahead

    async def sleep(self, seconds: float) -> None:
        self._ahead += seconds
        await asyncio.sleep(0)


def _document(stubs: Mapping[str, Any] | str | os.PathLike[str] | None) -> Document:
    if stubs is None or isinstance(stubs, Mapping):
        return Document("stubs", to_json(dict(stubs or {}), "stubs"))
    return read_document(Path(stubs), os.fspath(stubs), _CODE)


def _test_double(source: Source, document: Document) -> Stubs:
    parts = body_of(source).parts.values() if source.kind == "file" else ()
    nodes = {name: node for part in parts for name, node in part.nodes.items()}
    report = Report(_CODE)
    place, given = report.open(document), document.value or {}
    if not isinstance(given, dict):
        place.wrong("Stubs are a map, by node id.")
        report.close()
    # A Python flow's steps and a pattern's seats have names that are not known beforehand.
    open_ended = not nodes or any(isinstance(node, Collab) for node in nodes.values())
    for name in given:
        if isinstance(nodes.get(name), Block | SubFlow | Set) and not _asks(given[name]):
            (place / name).wrong(f"{name} runs for real.", "Stub the nodes that do its work.")
        elif name not in nodes and (not open_ended or did_you_mean(name, nodes)):
            (place / name).wrong(f"There is no node {name!r}.", suggest(name, nodes))
    stubs = {n: read_stubs(v, isinstance(nodes.get(n), Ask), place / n) for n, v in given.items()}
    for name, node in nodes.items():
        if name in stubs and isinstance(node, Ask) and isinstance(node.options, list):
            ids = [option.id for option in options_of(node.question)]
            for answer in {stub.answer for stub in stubs[name]} - {None, *ids}:
                (place / name).wrong(f"{name} has no option {answer!r}.", suggest(str(answer), ids))
    report.close()
    rescues = {
        strategy.call: sample_of(node.output)
        for node in nodes.values()
        if isinstance(node, Agent) and node.output and node.fallback_policy
        for strategy in node.fallback_policy.strategies
        if isinstance(strategy, Simplified) and strategy.call
    }
    return Stubs(stubs, rescues)


def _asks(stub: Json) -> bool:
    turns = stub if isinstance(stub, list) else [stub]
    return all(isinstance(turn, dict) and turn.keys() <= {"answer", "fields"} for turn in turns)


def _path(state: RunState) -> list[Passage]:
    answers: dict[str, list[str]] = {}
    for key, asking in state.questions.items():
        if asking.interrupt.response and (step := state.node_around(key)):
            answers.setdefault(step.key, []).append(asking.interrupt.response)
    named = {key: step for key, step in state.steps.items() if step.node}
    first: dict[str, int] = {}
    for key, step in named.items():
        for outer in lineage(key):
            first.setdefault(outer, step.seq)
    ordered = sorted(named, key=lambda key: [first[outer] for outer in lineage(key)][::-1])
    return [
        Passage(
            str(named[key].node),
            named[key].kind,
            named[key].status,
            sum(outer in named for outer in lineage(key)) - 1,
            answers.get(key, []),
        )
        for key in ordered
    ]

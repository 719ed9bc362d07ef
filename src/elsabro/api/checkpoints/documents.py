"""The document of a checkpoint: making one, and comparing two."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import structs

from elsabro.api.checkpoints.points import Point
from elsabro.engine.runtime import Runtime
from elsabro.model import checkpoints as model
from elsabro.model.checkpoints import CheckpointDocument, Difference
from elsabro.model.events import RunRestored, RunStarted
from elsabro.model.progress import current_node, execution_of
from elsabro.model.state import RunState, Step
from elsabro.model.status import SUCCEEDED, NodeStatus
from elsabro.model.text import question_title
from elsabro.model.time import moment
from elsabro.model.values import Json, plain
from elsabro.model.views import nodes_of, shown_status, waiting_keys
from elsabro.store import checkpoints, events
from elsabro.store.database import Sql
from elsabro.workspace.trees import file_delta, shown

_RECENT_REPLIES = 10


async def document_of(runtime: Runtime, point: Point) -> CheckpointDocument:
    stored, label, state = point.stored, point.label, point.state
    if label.document:
        return msgspec.json.decode(label.document, type=CheckpointDocument)
    storage = runtime.storage
    snapshot = await storage.in_thread(storage.trees.snapshot, point.files())
    start = (state and state.first_tree) or label.tree
    artifacts = await storage.in_thread(storage.trees.changed_files, start, label.tree)
    execution = execution_of(state) if state else model.Execution(stored.status, None, 0, 0)
    excluded = [model.LeftOut(shown(path), reason) for path, reason in snapshot.excluded]
    return CheckpointDocument(
        version=model.VERSION,
        checkpoint_id=label.id,
        session_id=label.run,
        name=label.name,
        event=label.event,
        created_at=moment(label.created),
        updated_at=moment(stored.rolled_back or label.created),
        execution=structs.replace(execution, status=stored.status, current_phase=label.phase),
        graph=_graph(state) if state else model.Graph(),
        state=_state(state, artifacts),
        history=runtime.store.read(lambda db: _history(db, point)),
        interrupts=_questions(state) if state else model.Questions(),
        workspace=model.Covered(snapshot.root.size, excluded),
    )


def _graph(state: RunState) -> model.Graph:
    latest = {step.node: step for step in state.steps.values() if step.node}
    waiting = waiting_keys(state)
    if outline := state.source.outline:
        shapes, edges = [(n.id, n.type, n.agent) for n in outline.nodes], outline.edges
    else:  # all that is known of a Python flow is the way that it has come
        shapes = [(name, step.kind, step.agent) for name, step in latest.items()]
        edges = list(zip(latest, list(latest)[1:], strict=False))

    def status(step: Step | None) -> str:
        return (shown_status(state, step, waiting) if step else NodeStatus.PENDING).value

    return model.Graph(
        [
            {"id": name, "type": kind, "agent": agent, "status": status(latest.get(name))}
            for name, kind, agent in shapes
        ],
        [{"from": start, "to": end} for start, end in edges],
        current_node(state),
    )


def _state(state: RunState | None, artifacts: list[str]) -> model.State:
    if state is None:
        return model.State(memory={"shortTerm": [], "decisions": [], "artifacts": []})
    done = [step for step in state.steps.values() if step.node and step.status in SUCCEEDED]
    replies = [{"node": s.node, "agent": s.agent, "reply": s.output} for s in done if s.agent]
    memory = {
        "shortTerm": replies[-_RECENT_REPLIES:],
        "decisions": list(_decisions(state, done)),
        "artifacts": artifacts,
    }
    outputs = {name: n.output for name, n in nodes_of(state).items() if n.output is not None}
    return model.State(dict(state.variables), outputs, memory)


def _decisions(state: RunState, done: list[Step]) -> Iterator[dict[str, Json]]:
    for question in (asking.interrupt for asking in state.questions.values()):
        if question.response is not None:
            about = {"node": question.node_id, "question": question_title(question)}
            yield {**about, "decision": question.response, "by": question.answered_by}
    for step in done:
        if step.kind == "collab" and isinstance(step.output, dict):
            decision, pattern = step.output.get("result"), step.output.get("pattern")
            yield {"node": step.node, "decision": decision, "by": pattern}


def _questions(state: RunState) -> model.Questions:
    past = [asking.interrupt for asking in state.questions.values() if asking.closed_seq]
    return model.Questions(plain(list(state.open_questions().values())), plain(past))


def _history(db: Sql, point: Point) -> list[dict[str, Json]]:
    """The run's checkpoints up to this one, and its resumes and restores."""
    run, number = point.label.run, point.stored.number
    labels = checkpoints.up_to(db, run, number) if run else [point.stored]
    entries = [
        (s.label.seq, s.label.id, s.label.created, s.label.event, s.label.phase, s.hash)
        for s in labels
    ]
    starts = 0
    for seq, event in enumerate(point.history):
        starts += isinstance(event, RunStarted)
        if isinstance(event, RunRestored) or (isinstance(event, RunStarted) and starts > 1):
            kind = "RESUME" if isinstance(event, RunStarted) else "ROLLBACK_TARGET"
            digest = sha256(events.encode(event)).hexdigest()
            target: Any = getattr(event, "checkpoint", None)
            entries.append((seq, target, event.at, kind, None, digest))
    return [
        {"checkpointId": id, "at": plain(moment(at)), "event": kind, "phase": phase, "hash": hash}
        for _, id, at, kind, phase, hash in sorted(entries, key=lambda entry: entry[0])
    ]


async def difference(runtime: Runtime, first: Point, second: Point) -> Difference:
    old, new = await document_of(runtime, first), await document_of(runtime, second)
    storage, changes = runtime.storage, []
    if first.label.tree and second.label.tree:
        changes = await storage.in_thread(storage.trees.diff, first.label.tree, second.label.tree)
    return Difference(
        model.delta(plain(old.execution), plain(new.execution)),
        model.delta(_flat(plain(old.state)), _flat(plain(new.state))),
        model.delta(_flat_graph(old.graph), _flat_graph(new.graph)),
        file_delta(changes),
        model.TimeSpan(old.created_at, new.created_at),
    )


def _flat(sections: dict[str, dict[str, Json]]) -> dict[str, Json]:
    return {f"{name}.{key}": v for name, part in sections.items() for key, v in part.items()}


def _flat_graph(graph: model.Graph) -> dict[str, Json]:
    nodes = {str(node.get("id")): node for node in graph.nodes}
    edges = {f"{edge.get('from')}->{edge.get('to')}": edge for edge in graph.edges}
    return {**_flat({"nodes": nodes, "edges": edges}), "currentNode": graph.current_node}

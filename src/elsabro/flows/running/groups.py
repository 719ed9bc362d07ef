"""The nodes that run branches at once: `parallel` and `foreach`."""

from collections.abc import Callable
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from elsabro.contracts.aggregate import Policy
from elsabro.durable import Container, note_once
from elsabro.engine.groups import Discarded, Group, chains, run_group, waves
from elsabro.engine.scope import current
from elsabro.flows.running.frames import Frame
from elsabro.flows.running.visits import RunList, Visit, check_resolved, expect, failure
from elsabro.flows.schema import (
    DISCARD,
    Concurrent,
    Foreach,
    Node,
    Parallel,
)
from elsabro.model import templates
from elsabro.model.errors import ElsabroError
from elsabro.model.templates_sandbox import MAX_ITEMS, as_text
from elsabro.model.values import Json, digest

_CANCELLED = {"status": "CANCELLED", **dict.fromkeys(["output", "error", "response", "data"])}


async def parallel(node: Parallel, visit: Visit, run: RunList) -> Json:
    ids, needs = [child.id for child in node.nodes], node.need_indexes
    writes = [name in visit.frame.part.writing for name in ids]

    unended = set(ids)

    async def branch(index: int) -> Json:
        try:
            output = await _branch(visit, [node.nodes[index]], visit.frame.branch(), run)
        except ElsabroError:
            unended.discard(ids[index])
            raise
        unended.discard(ids[index])
        return output

    group = Group(len(ids), branch, ids, needs, mark_waves=True, label=lambda i: (ids[i], None))
    critical = {index for index, child in enumerate(node.nodes) if child.critical}
    # If `needs` puts all the writers in one row, no two can overlap.
    overlap = max(chains(writes, needs)) < sum(writes)
    try:
        return await _fan_out(
            node,
            visit,
            group,
            critical,
            lambda index: overlap and writes[index],
            lambda index: ids[index] in visit.frame.part.discarding,
            lambda outputs: dict(zip(ids, outputs, strict=True)),
        )
    finally:  # or they would seem yet to come, or still have the result of an earlier pass
        visit.frame.nodes.update(dict.fromkeys(unended, _CANCELLED))


async def foreach(node: Foreach, visit: Visit, run: RunList) -> Json:
    items, names = await _items(node, visit)

    needs = _needs_of(node, items) if node.item_needs else {}
    outputs: dict[int, Json] = {}

    async def branch(index: int) -> Json:
        frame = visit.frame.for_item(index, items[index])
        if node.item_needs:
            needed = {as_text(items[need]["id"]): outputs[need] for need in needs[index]}
            frame.names["needed"] = needed
        outputs[index] = await _branch(visit, node.nodes, frame, run)
        return outputs[index]

    def label(index: int) -> tuple[str, str]:
        return node.id, as_text(items[index]["id"] if node.item_needs else items[index])

    in_one_row = max(waves(len(items), needs), default=0) == len(items)
    overlap = not in_one_row and node.id in visit.frame.part.writing
    discards = node.id in visit.frame.part.discarding
    scope = current()
    outer, scope.options = scope.options, replace(scope.options, listed=False)
    try:
        group = Group(len(items), branch, names, needs, label=label)
        return await _fan_out(
            node, visit, group, set(), lambda _: overlap, lambda _: discards, list
        )
    finally:
        scope.options = outer


def _needs_of(node: Foreach, items: list[Json]) -> dict[int, list[int]]:
    """Return the indexes that each item needs.

    The items usually come from a model. If their needs cannot be met, each waits for the one before.
    """
    for item in items:
        if not (isinstance(item, dict) and "id" in item and type(item.get("needs", [])) is list):
            message = f"{node.id}: with `itemNeeds` an item is a map with `id` and a list `needs`."
            raise failure("TEMPLATE_ERROR", message, "Correct `items`, and `resume --reload`.")
    index_of = {as_text(item["id"]): index for index, item in enumerate(items)}
    with suppress(KeyError, CycleError):
        needs = {
            index: [index_of[as_text(name)] for name in item.get("needs", [])]
            for index, item in enumerate(items)
        }
        TopologicalSorter(needs).prepare()
        if len(index_of) == len(items):
            return needs
    note_once("items.in_order")
    return {index: [index - 1] if index else [] for index in range(len(items))}


async def _items(node: Foreach, visit: Visit) -> tuple[list[Json], list[str] | None]:
    """Return the items, and names for their branches if an edit has changed the items."""

    def evaluate(source: Json, frame: Frame) -> Json:
        items = expect(templates.render(source, frame), list, "`items`", "a list")
        if len(items) > MAX_ITEMS:
            message = f"{len(items):,} items are above the limit of {MAX_ITEMS:,}."
            raise failure("TOO_MANY_ITEMS", message, "Give each branch a batch of them.")
        return [digest(source), items]

    source = node.items.strip() if isinstance(node.items, str) else node.items
    first_source, first = await visit.decide("items", source, evaluate, final=True)
    if first_source == digest(source) and not visit.finished:
        return first, None
    _, items = await visit.decide("edited-items", source, evaluate, otherwise=(None, first))
    same = [old == new for old, new in zip(first, items, strict=False)]
    return items, [
        str(index) if index < len(same) and same[index] else f"{index}-{digest(item)}"
        for index, item in enumerate(items)
    ]


async def _branch(visit: Visit, nodes: list[Node], frame: Frame, run: RunList) -> Json:
    try:
        output, jump, last = await run(nodes, frame)
    finally:
        if frame.last_agent:
            visit.frame.last_agent = visit.node.id
    if last and jump and jump.to == DISCARD and DISCARD not in frame.part.nodes:
        raise Discarded(_why_discarded(last))
    check_resolved(jump)
    visit.frame.outdated = visit.frame.outdated or frame.outdated
    return output


def _why_discarded(visit: Visit) -> str:
    name = visit.node.id
    if visit.response:
        return f"The answer at {name} was `{visit.response}`."
    error = visit.frame.nodes[name].get("error")
    return error["message"] if error else f"A route of {name} discarded it."


async def _fan_out(
    node: Concurrent,
    visit: Visit,
    group: Group,
    critical: set[int],
    collides: Callable[[int], bool],
    discards: Callable[[int], bool],
    gather: Callable[[list[Json]], Json],
) -> Json:
    limit = node.max_concurrent
    group.limit = await visit.count("maxConcurrent", limit) if isinstance(limit, str) else limit
    group.policy = Policy(node.policy, 0.5 if node.quorum is None else node.quorum, critical)
    if node.isolation == "worktree":
        at_once = group.limit != 1
        group.isolation = lambda i: "copy" if discards(i) or (at_once and collides(i)) else "shared"
    # A scope of its own, so that a second attempt does not find the steps of the first.
    with Container("@branches", "branches") as step:
        results = await run_group(group)
        step.output = gather(results.outputs)
        if results.error and results.failed:
            results.error.output = step.output
            raise results.error
    visit.step.error = results.error.info if results.error else None
    return step.output

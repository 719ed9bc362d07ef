"""The nodes that run branches at once: `parallel` and `foreach`."""

from collections.abc import Awaitable, Callable

from msgspec.structs import replace

from elsabro.contracts.aggregate import Policy
from elsabro.durable import Container
from elsabro.engine.groups import Group, chains, run_group
from elsabro.engine.scope import current
from elsabro.flows.running.frames import Frame
from elsabro.flows.running.visits import RunList, Visit, check_resolved, expect, failure
from elsabro.flows.schema import (
    Fan,
    Foreach,
    Node,
    Parallel,
)
from elsabro.model import templates
from elsabro.model.errors import ElsabroError
from elsabro.model.templates_sandbox import MAX_ITEMS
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

    group = Group(len(ids), branch, ids, needs, mark_waves=True)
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
            lambda outputs: dict(zip(ids, outputs, strict=True)),
        )
    finally:  # or they would seem yet to come, or still have the result of an earlier pass
        visit.frame.nodes.update(dict.fromkeys(unended, _CANCELLED))


async def foreach(node: Foreach, visit: Visit, run: RunList) -> Json:
    items, names = await _items(node, visit)

    def branch(index: int) -> Awaitable[Json]:
        return _branch(visit, node.nodes, visit.frame.for_item(index, items[index]), run)

    overlap = len(items) > 1 and node.id in visit.frame.part.writing
    scope = current()
    outer, scope.options = scope.options, replace(scope.options, listed=False)
    try:
        group = Group(len(items), branch, names)
        return await _fan_out(node, visit, group, set(), lambda _: overlap, list)
    finally:
        scope.options = outer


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
    output, jump = await run(nodes, frame)
    check_resolved(jump)
    visit.frame.outdated = visit.frame.outdated or frame.outdated
    return output


async def _fan_out(
    node: Fan,
    visit: Visit,
    group: Group,
    critical: set[int],
    collides: Callable[[int], bool],
    gather: Callable[[list[Json]], Json],
) -> Json:
    limit = node.max_concurrent
    group.limit = await visit.count("maxConcurrent", limit) if isinstance(limit, str) else limit
    group.policy = Policy(node.policy, 0.5 if node.quorum is None else node.quorum, critical)
    if node.isolation == "worktree" and group.limit != 1:
        group.isolation = lambda index: "copy" if collides(index) else "shared"
    # A scope of its own, so that a second attempt does not find the steps of the first.
    with Container("@branches", "branches") as step:
        results = await run_group(group)
        step.output = gather(results.outputs)
        if results.error and results.failed:
            results.error.output = step.output
            raise results.error
    visit.step.error = results.error.info if results.error else None
    return step.output

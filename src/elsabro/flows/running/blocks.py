"""The nodes that hold others. They are entered again on a replay."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from msgspec.structs import replace

from elsabro.durable import Container
from elsabro.engine import excerpts
from elsabro.engine.scope import current
from elsabro.engine.steps.phases import phase
from elsabro.flows import inputs
from elsabro.flows.running import asking, automatic, groups
from elsabro.flows.running.frames import SUB_FLOW, Frame, Program
from elsabro.flows.running.visits import RunList, Visit, check_resolved, expect, failure
from elsabro.flows.schema import (
    Foreach,
    Loop,
    Parallel,
    Phase,
    SubFlow,
    routes_of,
    walk,
    written,
)
from elsabro.model import templates
from elsabro.model.errors import ElsabroError
from elsabro.model.excerpts import SAVE
from elsabro.model.interrupts import Display, Question
from elsabro.model.status import SUCCEEDED, NodeStatus
from elsabro.model.values import Json, plain

_PASSES_PER_YIELD = 256


def enter(
    node: Phase | Loop | Parallel | Foreach | SubFlow, visit: Visit, run: RunList
) -> Awaitable[Json]:
    match node:
        case Phase():
            return _phase(node, visit, run)
        case Loop():
            return _loop(node, visit, run)
        case Parallel():
            return groups.parallel(node, visit, run)
        case Foreach():
            return groups.foreach(node, visit, run)
        case SubFlow():
            return _sub_flow(node, visit, run)


async def run_flow(
    program: Program, ref: str, given: dict[str, Json], run: RunList, caller: Frame | None = None
) -> Json:
    """One flow file, from its top to its `outputs`."""
    scope, part = current(), program.body.parts[ref]
    variables = program.variables.setdefault(scope.key, {})
    nodes = dict.fromkeys(part.nodes, {"status": NodeStatus.PENDING.value})  # noqa: RUF024 (never changed)
    names: dict[str, Json] = {
        "inputs": given,
        "nodes": nodes,
        "vars": variables,
        "run": {"id": program.run.id},
    }
    names[SAVE] = excerpts.save
    automatic_interrupts = dict(caller.automatic if caller else {})
    frame = Frame(program, ref, part, names, variables, automatic_interrupts, scope.key)
    if caller:
        frame.racing, frame.feedback, frame.outdated = (
            caller.racing,
            caller.feedback,
            caller.outdated,
        )
        frame.risk = caller["riskScore"] or None
    for name, choice in written(part.flow.auto_interrupts).items():
        if choice is not None:
            frame.automatic[name] = (choice, frame)
    if frame.automatic:
        scope.options = replace(scope.options, automatic=partial(automatic.reword, frame))
    check_resolved((await run(part.flow.nodes, frame)).jump)
    if caller:
        caller.outdated = caller.outdated or frame.outdated
        caller.last_agent = scope.node if frame.last_agent else caller.last_agent
    await frame.fetch(part.flow.outputs)
    if caller and (before := program.run.state.steps[scope.key]).status in SUCCEEDED:
        return before.output
    try:
        return templates.render(part.flow.outputs, frame)
    except ElsabroError as error:
        raise failure(error.code, f"outputs: {error.message}", error.hint) from error


async def _sub_flow(node: SubFlow, visit: Visit, run: RunList) -> Json:
    frame = visit.frame
    ref = frame.part.links[node.flow]
    part = frame.program.body.parts[ref]

    def bind(source: Json, names: Frame) -> Json:
        given = expect(templates.render(source["with"], names), dict, "`with`", "a map")
        return inputs.bind(source["inputs"], given)

    given = await visit.decide("with", {"with": node.with_, "inputs": part.flow.inputs}, bind)
    options = current().options
    if not frame.part.nodes.keys().isdisjoint(part.nodes):  # they would hide the caller's nodes
        options = replace(options, listed=False)
    with Container("@flow", SUB_FLOW, options=options) as step:
        step.output = await run_flow(frame.program, ref, given, run, frame)
    return step.output


async def _phase(node: Phase, visit: Visit, run: RunList) -> Json:
    async with phase(node.id):
        output, visit.jump, _ = await run(node.nodes, visit.frame, nested=True)
    return output


async def _loop(node: Loop, visit: Visit, run: RunList) -> Json:
    names = visit.frame.names
    outer = names.get("iteration")
    limit = await visit.count("maxIterations", node.max_iterations)
    try:
        while True:
            for iteration in range(1, limit + 1):
                names["iteration"] = iteration
                output, visit.jump, _ = await run(node.nodes, visit.frame, nested=True)
                if visit.jump or await _is_over(node, visit):
                    return output
                if iteration % _PASSES_PER_YIELD == 0:  # a pass may await nothing at all
                    await asyncio.sleep(0)
            if _only_counts(node) or not await _try_again(node, visit, limit, output):
                return output
    finally:
        names.pop("iteration", None)
        if outer is not None:
            names["iteration"] = outer


async def _is_over(node: Loop, visit: Visit) -> bool:
    if node.until is None and not visit.finished:
        return False
    until = node.until or False
    return bool(await visit.decide("until", until, templates.holds, final=True, otherwise=False))


def _only_counts(node: Loop) -> bool:
    """With no `until` and no route out of it, a loop has no goal that it could miss."""
    inside = {child.id: child for child in walk(node.nodes)}
    routes = (to for child in inside.values() for _, to in routes_of(child))
    return node.until is None and all(to in inside for to in routes)


async def _try_again(node: Loop, visit: Visit, limit: int, output: Json) -> bool:
    goal = "" if node.until is None else f", and `{node.until}` is still false"
    message = f"{node.id} has used up its {limit} pass{'es' * (limit > 1)}{goal}."
    error = failure("MAX_ITERATIONS", message, "Fix the cause, or raise `maxIterations`.")
    error.output = output
    visit.frame.names["error"] = plain(error.info)
    shown = Display(
        title=f"{node.id} did not succeed", errors=[message], attempts=limit, data=output
    )
    own = node.interrupt and node.interrupt.on_max_iterations
    definition = replace(own or Question("error_recovery"), trigger="on_max_iterations")
    reply = await asking.ask(visit, "on_max_iterations", definition, shown=shown)
    if reply is None:
        if visit.finished and visit.finished.status in SUCCEEDED:  # edited since it ended
            return False
        raise error
    asking.recover(visit, reply, error)
    return True

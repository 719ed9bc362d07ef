"""One node: its condition, the questions around it, its work, and what a failure comes to."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec import Struct, structs

from elsabro.durable import Container
from elsabro.engine.steps import gates
from elsabro.engine.steps.guarded import Action, run_guarded, run_leaf
from elsabro.engine.steps.limits import within
from elsabro.flows.running import approvals, asking, automatic, blocks, leaves
from elsabro.flows.running.automatic import NodeGatekeeper
from elsabro.flows.running.frames import Frame
from elsabro.flows.running.visits import Jump, RunList, Visit, expect
from elsabro.flows.schema import (
    CONTINUE,
    Agent,
    Ask,
    Collab,
    Interrupts,
    Leaf,
    Node,
    Phase,
    Work,
)
from elsabro.model import templates
from elsabro.model.answers import GATES
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.interrupts import Question
from elsabro.model.state import Step
from elsabro.model.status import NodeStatus
from elsabro.model.values import Json, plain

_NO_INTERRUPTS = Interrupts()


async def visit_node(node: Node, frame: Frame, run: RunList) -> Visit:
    """Run a node. Its error is raised, unless its `onError` or an answer says where to go."""
    agent = node.agent if isinstance(node, Agent) else None
    step = Container(node.id, node.type, node=node.id, agent=agent)
    visit = Visit(node, frame, step, step.recorded, node.id in frame.insist)
    frame.insist.discard(node.id)
    risk = frame.risk
    try:
        with step:
            try:
                await (_ask(node, visit) if isinstance(node, Ask) else _work(node, visit, run))
            except gates.Skipped:
                step.status, step.output = NodeStatus.SKIPPED, None
    except ElsabroError as error:
        visit.publish(NodeStatus.FAILED, error.output, error.info)
        handler = node.on_error if isinstance(node, Work) else None
        if isinstance(error, StoreError) or not (visit.jump or handler):
            raise
        _note_agent(visit)
        frame.names["error"], step.output, visit.ran = plain(error.info), error.output, True
        if visit.jump is None and handler != CONTINUE:
            visit.jump = Jump(handler)
        return visit
    finally:
        frame.risk = risk
    if (
        frame.program.run.secrets.values
    ):  # later nodes see what a replay would, with secrets redacted
        step.output = frame.program.run.secrets.redact(step.output)
    visit.publish(step.status, step.output, step.error)
    visit.jump = visit.jump or visit.onward
    return visit


async def _ask(node: Ask, visit: Visit) -> None:
    if not await asking.applies(visit, node.condition):
        raise gates.Skipped
    visit.ran = True
    computed = node.options if isinstance(node.options, str) else None
    reply = await asking.ask(visit, "ask", node.question, about=computed)
    if reply is None or reply.route:
        visit.jump = reply.route if reply else None
    elif reply.response == "modify":
        visit.jump = reply.back
    elif node.type == "error_recovery" and reply.response in ("retry", "manual"):
        visit.jump = Jump(None, "route" if reply.automatic else "retry")
    elif node.type == "error_recovery" and reply.response == "skip":
        raise gates.Skipped


async def _work(node: Work, visit: Visit, run: RunList) -> None:
    frame, step = visit.frame, visit.step
    if visit.finished or (node.condition is not None and not visit.insisted):
        condition = True if node.condition is None else node.condition
        if not await visit.decide("if", condition, templates.holds, otherwise=True):
            raise gates.Skipped
    visit.ran = True
    if node.risk_score is not None:
        score = await visit.decide("riskScore", node.risk_score, otherwise=0)
        frame.risk = expect(score, int | float, f"{node.id}: `riskScore`", "a number")
    if node.interrupt is None and isinstance(node, Leaf) and not _began_with_gates(visit):
        step.output = await _leaf(node, visit, step)
        _note_agent(visit)
        return
    interrupts = node.interrupt or _NO_INTERRUPTS
    if interrupts.before:
        await _before(visit, interrupts.before)
    while True:
        step.output = await _attempts(visit, interrupts.on_error, run)
        visit.publish(step.status, step.output, step.error)
        _note_agent(visit)
        if not await _after(visit, interrupts.after):
            return


def _note_agent(visit: Visit) -> None:
    if isinstance(visit.node, Agent | Collab) and visit.step.status is not NodeStatus.SKIPPED:
        visit.frame.last_agent = visit.node.id


def _began_with_gates(visit: Visit) -> bool:
    """True if the node had an `interrupt` when it began, so its work is under that key."""
    return f"{visit.step.key}/@try#1" in visit.frame.program.run.state.steps


async def _before(visit: Visit, definition: Question) -> None:
    node, frame = visit.node, visit.frame
    about = approvals.fingerprint(frame.program, node)
    definition = structs.replace(definition, trigger="before")
    if reply := await asking.ask(visit, "before", definition, about=about):
        visit.confirmed = definition.type in GATES or not reply.automatic
        answer = {"status": NodeStatus.ACTIVE.value, "response": visit.response, "data": visit.data}
        frame.nodes[node.id] = frame.nodes[node.id] | answer
        asking.admit(visit, reply)


async def _after(visit: Visit, definition: Question | None) -> bool:
    """Ask the questions that follow a node, also on a route out of it. True means run it again."""
    if visit.jump and visit.jump.to is None:  # a `modify` is on its way back, and will return
        return False
    reply = None
    if definition is not None:
        reply = await asking.ask(visit, "after", structs.replace(definition, trigger="after"))
    if isinstance(visit.node, Phase) and not (reply and (reply.route or reply.again)):
        reply = await automatic.after_phase(visit) or reply
    if reply is None:
        return False
    if reply.again and reply.response == "modify" and reply.agent not in (None, visit.node.id):
        visit.jump = reply.back
        return False
    if reply.again:
        visit.frame.feedback += reply.notes
        visit.jump, visit.step.status, visit.step.fallback = None, NodeStatus.COMPLETE, None
        return True
    visit.jump = reply.route or visit.jump or reply.onward
    if reply.response == "skip":
        raise gates.Skipped
    return False


async def _attempts(visit: Visit, on_error: Question | None, run: RunList) -> Json:
    while True:
        try:
            return await _attempt(visit, run)
        except ElsabroError as error:
            if on_error is None or visit.jump or isinstance(error, StoreError):
                raise
            visit.publish(NodeStatus.FAILED, error.output, error.info)
            visit.frame.names["error"] = plain(error.info)
            definition = structs.replace(on_error, trigger="on_error")
            shown = gates.failure_question(error).display
            if (reply := await asking.ask(visit, "on_error", definition, shown=shown)) is None:
                raise
            asking.recover(visit, reply, error)


async def _attempt(visit: Visit, run: RunList) -> Json:
    node = visit.node
    assert not isinstance(node, Ask)
    if not isinstance(node, Leaf):
        work = partial(blocks.enter, node, visit, run)
        limited = partial(_within, visit, node.timeout, work) if node.timeout else work
        action = Action(limited, node.description or node.id, is_leaf=False)
        return await run_guarded(_configured(action, node), NodeGatekeeper(visit))
    with Container("@try", node.type) as step:
        step.output = await _leaf(node, visit, step)
    if step.status is NodeStatus.SKIPPED:
        raise gates.Skipped
    visit.step.status, visit.step.fallback = step.status, step.fallback
    return step.output


async def _within(visit: Visit, seconds: float, work: Callable[[], Awaitable[Json]]) -> Json:
    try:
        return await within(seconds, work)
    except ElsabroError as error:
        if error.code == "TIMEOUT":  # a replay does not enter what ran out of time
            visit.frame.recall(visit.step.key)
        raise


class _LeafMemo(Struct, array_like=True):
    """What a replay needs of a leaf's attempt, beyond the outcome of its step."""

    origins: tuple[str, ...] = ()
    """The keys of the steps behind its failure."""
    jump: Jump | None = None
    onward: Jump | None = None
    response: str | None = None
    data: dict[str, Json] | None = None


async def _leaf(node: Leaf, visit: Visit, step: Container) -> Json:
    """Make one attempt at a leaf inside `step`, or replay the one that was made."""
    if recorded := visit.finished if step is visit.step else step.recorded or visit.finished:
        return _replay(recorded, visit, step)
    origins: tuple[str, ...] = ()
    try:
        action = await leaves.prepare(node, visit, step)
        return await run_leaf(step, _configured(action, node), NodeGatekeeper(visit))
    except ElsabroError as error:
        origins = error.origins
        raise
    finally:
        if origins or visit.jump or visit.onward or visit.response:
            memo = _LeafMemo(origins, visit.jump, visit.onward, visit.response, visit.data)
            step.scope.run.memo(f"{step.key}/@outcome", _LeafMemo).set(memo)


def _replay(recorded: Step, visit: Visit, step: Container) -> Json:
    memo = _LeafMemo()
    if stored := step.scope.run.state.memo(f"{recorded.key}/@outcome", _LeafMemo):
        memo = stored
        visit.jump, visit.onward = memo.jump, memo.onward
        visit.response, visit.data = memo.response, memo.data
    if recorded.status is NodeStatus.FAILED and recorded.error:
        error = ElsabroError.from_info(recorded.error, recorded.output)
        error.origins = memo.origins
        raise error
    step.status, step.fallback = recorded.status, recorded.fallback
    if recorded.kind == "set" and recorded.output:
        visit.frame.store(recorded.output, replayed=True)
    return recorded.output


def _configured(action: Action, node: Work) -> Action:
    """Apply the node's options. An agent's `retry` is left to the call pipeline."""
    retry = None if node.retry is None or isinstance(node, Agent) else node.retry_policy
    return action.configured(node.destructive, retry)

"""One agent call: `fallback( retry( recorded( breaker( bulkhead( timeout( call ))))))`.

fallback    other ways to an answer; `cache` and `edits` serve it
retry       what follows each attempt: another, a wait (`waits`), or the end
attempt     one recorded step, and so the only place where shared state may decide anything
admission   the provider's wait (`holds`), the breaker and the slot, in one write to the `board`
budget      counts the call before it starts, and asks at a limit
invoke      the time limits and the back end; `tools` holds what is destructive, `replies` checks

`call` is what is asked for, `job` one agent's part in it, and `agents` finds that agent.

Outside `attempt`, every decision follows from recorded outcomes, so a replay takes the same path
and counts nothing twice. A call that goes well costs two commits: its slot and its count share
one, and its result and the slot's release the other.
"""

from elsabro.engine.calls.agents import agent_spec
from elsabro.engine.calls.budget import set_budget
from elsabro.engine.calls.call import Call, Outcome
from elsabro.engine.calls.fallback import with_fallback
from elsabro.engine.guarded import Action
from elsabro.engine.scope import CURRENT, Scope, current
from elsabro.engine.steps import Container
from elsabro.model.errors import ElsabroError
from elsabro.model.status import NodeStatus
from elsabro.model.values import Json

__all__ = ["Call", "Outcome", "agent_action", "agent_spec", "call_agent", "set_budget"]


def agent_action(call: Call, step: Container) -> Action:
    """A call as an action that gives the reply. If a fallback gave it, `step` is DEGRADED."""

    async def work() -> Json:
        outcome = await call_agent(call)
        step.fallback = outcome.fallback
        step.status = NodeStatus.DEGRADED if outcome.fallback else NodeStatus.COMPLETE
        return outcome.output

    return Action(work, f"{call.agent}: {call.prompt}", call)


async def call_agent(call: Call) -> Outcome:
    """Runs in the caller's container. Raises `ElsabroError` (the caller wraps this in
    `gates.recovering` for CRITICAL ones), or `gates.Skipped` when a person chose `skip`."""
    outer = current()
    scope = Scope(outer.run, outer.next_key("call"), outer.setting, outer.node, outer.in_step)
    token = CURRENT.set(scope)
    try:
        outcome = await with_fallback(call)
    except ElsabroError as error:
        error.origins = (scope.key,)  # `resume` forgets every attempt, and so has fresh limits
        raise
    finally:
        CURRENT.reset(token)
    outer.last = scope.last
    return outcome

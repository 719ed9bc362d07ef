"""The pipeline that every agent call passes through.

Each layer is a function `layer(job, proceed)`. It does one thing around `await proceed(job)`, which
runs the layers beneath it. `_LAYERS` lists them from the outside in.

The layers above `with_record` run again on a replay, so they decide from recorded outcomes alone,
and count nothing twice. The layers beneath it run only for an attempt that has no recorded
outcome, so only they may look at what other runs and processes share.
"""

from functools import partial

from elsabro import durable
from elsabro.engine.calls import replies
from elsabro.engine.calls.admission import with_admission
from elsabro.engine.calls.agents import agent_spec
from elsabro.engine.calls.attempt import with_record, with_time_limit, with_workspace
from elsabro.engine.calls.backend import call_backend
from elsabro.engine.calls.budget import set_budget, with_budget, with_metering
from elsabro.engine.calls.call import Call, Outcome
from elsabro.engine.calls.edits import Edits
from elsabro.engine.calls.fallback import with_fallback
from elsabro.engine.calls.job import Job, Layer, Proceed
from elsabro.engine.calls.outages import with_address
from elsabro.engine.calls.rate_limits import with_rate_limit
from elsabro.engine.calls.retry import with_retry
from elsabro.model.errors import ElsabroError

__all__ = ["Call", "Outcome", "agent_spec", "call_agent", "set_budget"]

_LAYERS: tuple[Layer, ...] = (
    with_fallback,  # finds another way to an answer when the agent has failed for good
    with_retry,  # makes attempts, and waits between them
    with_budget,  # asks a person when the run is at a limit
    with_record,  # makes the attempt a recorded step
    with_admission,  # passes the circuit breaker and takes a slot
    with_workspace,  # takes a turn in the folder, and snapshots its files
    with_metering,  # counts the call on disk
    with_rate_limit,  # obeys and stores the provider's waits
    with_address,  # tells an outage from a mistyped address
    with_time_limit,  # stops a call that is slow or silent
)


def _compose(layers: tuple[Layer, ...], proceed: Proceed) -> Proceed:
    for layer in reversed(layers):
        proceed = partial(layer, proceed=proceed)
    return proceed


_pipeline = _compose(_LAYERS, call_backend)


async def call_agent(call: Call) -> Outcome:
    """Make one agent call, inside the caller's container.

    Raises `ElsabroError` if it fails, or `gates.Skipped` if a person chose to go on without it.
    """
    if call.schema is not None:
        replies.validator_of(call.schema)  # a bad schema is refused before anything is spent
    with durable.nested("call") as key:
        try:
            return await _pipeline(Job(call, Edits()))
        except ElsabroError as error:
            error.origins = (key,)  # `resume` forgets every attempt, and so has fresh limits
            raise

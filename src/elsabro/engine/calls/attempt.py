"""The layers that give one attempt its record, its files and its time limits."""

from typing import Any

from msgspec import structs

from elsabro import durable
from elsabro.engine.calls.agents import backend_of
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.job import Job, Proceed
from elsabro.engine.scope import current
from elsabro.engine.steps.limits import TimeLimit
from elsabro.model.errors import ElsabroError
from elsabro.model.values import Json

_CALL_TIMEOUT_SECONDS = 30 * 60
_IDLE_TIMEOUT_SECONDS = 10 * 60


async def with_record(job: Job, proceed: Proceed) -> Outcome:
    """Run the attempt as one recorded step. A refusal is recorded like any other failure."""
    run, attempt, agent = job.run, job.attempt, job.call.agent
    held = run.memo(f"{attempt.key}/held", dict[str, Any])

    async def action() -> Json:
        if error := attempt.given_up:
            details = {**error.details, "gaveUp": True}
            raise ElsabroError.from_info(structs.replace(error.info, details=details))
        attempt.backend = backend_of(agent, job.spec)
        try:
            outcome = await proceed(job)
        except ElsabroError as error:
            if attempt.progressed:
                error.details = {**error.details, "progressed": True}
            raise
        if outcome.held or held.exists:
            held.set(run.secrets.redact(outcome.held))
        return outcome.output

    if job.spec.access != "read":
        current().options.folder.isolate()
    if attempt.earlier is not None:
        job.edits.lose_track()
    output = await durable.step(
        "attempt", attempt.request, action, kind="agent", agent=agent, key=attempt.key
    )
    return Outcome(output, held=held.get())


async def with_workspace(job: Job, proceed: Proceed) -> Outcome:
    """Wait for a turn in the folder, and record what the attempt does to its files."""
    async with job.edits.watching(job.call.agent, job.spec):
        return await proceed(job)


async def with_time_limit(job: Job, proceed: Proceed) -> Outcome:
    """Stop the attempt when it has taken too long, or has been silent for too long."""
    spec, attempt = job.spec, job.attempt
    total = next(
        t for t in (job.call.timeout, spec.timeout, _CALL_TIMEOUT_SECONDS) if t is not None
    )
    default_idle = _IDLE_TIMEOUT_SECONDS if attempt.backend.streams else None
    idle = default_idle if spec.idle_timeout is None else spec.idle_timeout
    attempt.timeout = total or None
    with TimeLimit(total, idle) as attempt.limit:
        return await proceed(job)

"""The layer that tells an outage, which is waited out, from an address that is probably wrong."""

from functools import partial

from msgspec import structs

from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.job import Job, Proceed
from elsabro.model.errors import ElsabroError
from elsabro.model.values import digest
from elsabro.store import shared

_ANSWERED = "answered-addresses"
_HINT = "Nothing has ever answered there. Check the address, and that the server is running."


async def with_address(job: Job, proceed: Proceed) -> Outcome:
    """Remember the addresses that have answered, and mark a failure to reach any other."""
    run, attempt = job.run, job.attempt
    if (address := attempt.backend.address(job.spec)) is None:
        return await proceed(job)
    name = digest(address)  # it may hold a password
    if run.store.read(lambda db: shared.get(db, _ANSWERED, name, bool)):
        return await proceed(job)

    def remember() -> None:
        if attempt.on_first_answer:
            attempt.on_first_answer = None
            run.attach(partial(shared.put, kind=_ANSWERED, name=name, value=True))

    attempt.on_first_answer = remember
    try:
        outcome = await proceed(job)
    except ElsabroError as error:
        if error.code != "UNAVAILABLE":
            raise
        if error.details.get("unreachable") and attempt.on_first_answer is not None:
            info = structs.replace(error.info, hint=_HINT, details={"neverAnswered": True})
            raise ElsabroError.from_info(info) from error
        remember()
        raise
    remember()
    return outcome

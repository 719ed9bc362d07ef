"""The layer that takes an attempt past the circuit breaker and gives it a slot."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count

from elsabro.contracts import bulkhead
from elsabro.contracts.breaker import counts_as_failure
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.dispatch import Decisions, Release, active_in, dispatch
from elsabro.engine.calls.guard_state import read_guards, read_with_leases
from elsabro.engine.calls.job import Job, Proceed
from elsabro.engine.runtime import Runtime
from elsabro.engine.scope import Scope, current
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.events import Note
from elsabro.model.time import Timer
from elsabro.store import leases
from elsabro.store.database import Op, Sql
from elsabro.store.leases import Lease

_POLL_SECONDS = 0.05
_RETRY_SECONDS = 1
_REPORT_AFTER_SECONDS = 10


async def with_admission(job: Job, proceed: Proceed) -> Outcome:
    """Hold a lease for the attempt, and tell the agent's circuit how the attempt ended."""
    controller = job.run.runtime.part(AdmissionController)
    claim, success = controller.enqueue(job), None
    try:
        await claim.admitted
        outcome = await proceed(job)
        success = True
        return outcome
    except Exception as error:
        invalid = isinstance(error, ElsabroError) and error.code == "INVALID_OUTPUT"
        if job.attempt.started and counts_as_failure(error) and not (invalid and job.may_ask_again):
            success = False
        raise
    finally:
        controller.release(claim, None if job.run.stopping else success)


@dataclass(slots=True)
class _Claim:
    """A lease of this process, with the call that wants it."""

    lease: Lease
    scope: Scope
    admitted: asyncio.Future[None]
    """Done when the call may start. It raises the reason if the call may not."""
    timers: tuple[Timer, ...] = ()
    timed_out: bool = False

    def note(self, name: str, data: dict[str, object]) -> None:
        if not self.scope.run.stopping:
            self.scope.run.emit(Note(name, self.scope.key, data))

    def refuse(self, error: Exception) -> None:
        if not self.admitted.done():
            self.admitted.set_exception(error)


class AdmissionController:
    """Keeps this process's leases in the store.

    It is a job of the store's writer: all that arrived or ended since the last commit goes into
    one `dispatch`. While a call waits, it polls for a slot that another process has freed.
    """

    def __init__(self, runtime: Runtime) -> None:
        self._store, self._clock = runtime.store, runtime.clock
        self._numbers = count()
        self._claims: dict[int, _Claim] = {}
        """By number, until the release is on disk."""
        self._arrivals: dict[int, Lease] = {}
        self._releases: list[Release] = []
        self._sent: tuple[list[Lease], list[Release]] = ([], [])
        """The arrivals and releases of the transaction under way."""
        self._reported: set[tuple[str, str]] = set()
        """The runs and partitions whose long wait has been logged."""
        self._submitted = self._closed = False
        self._timer: asyncio.TimerHandle | None = None

    def enqueue(self, job: Job) -> _Claim:
        """Ask for a lease. The caller must `release` the claim, whatever becomes of it."""
        scope, policy = current(), job.run.settings.resilience
        partition = job.spec.partition or job.call.agent
        lease = Lease(
            owner=self._store.owner,
            number=next(self._numbers),
            run=job.run.id,
            node=scope.node,
            agent=job.call.agent,
            provider=job.provider,
            partition=partition,
            limit=policy.bulkhead.limit_of(partition),
            global_limit=policy.bulkhead.global_limit,
            max_queue=policy.bulkhead.max_queue,
            monitor_interval=float(policy.circuit_breaker.monitor_interval),
            priority=job.call.priority,
            arrived=self._clock.now(),
        )
        claim = _Claim(lease, scope, asyncio.get_running_loop().create_future())
        self._claims[lease.number], self._arrivals[lease.number] = claim, lease
        self._submit()
        return claim

    def release(self, claim: _Claim, success: bool | None) -> None:
        """End a lease. This shares the commit that records the attempt's outcome."""
        for timer in claim.timers:
            timer.cancel()
        breaker = claim.scope.run.settings.resilience.circuit_breaker
        self._releases.append(Release(claim.lease, breaker, success, claim.timed_out))
        self._arrivals.pop(claim.lease.number, None)
        self._submit()

    def _submit(self) -> None:
        if not self._submitted:
            self._submitted = True
            self._store.writer.submit(self)

    def seal(self) -> Op[Decisions]:
        arrivals, releases = self._sent = list(self._arrivals.values()), self._releases
        self._arrivals, self._releases, self._submitted = {}, [], False
        self._cancel_timer()
        owner, now = self._store.owner, self._clock.now()
        return lambda db: dispatch(db, owner, now, arrivals, releases)

    def on_commit(self, result: Decisions, error: Exception | None) -> None:
        arrivals, releases = self._sent
        if error:
            for claim in self._claims.values():
                claim.refuse(error)
            self._releases += releases
            self._later(_RETRY_SECONDS, self._submit)
            return
        for number, change in result.circuit_changes:
            self._claims[number].note("circuit.changed", change)
        for number, outcome in result.outcomes.items():
            claim = self._claims[number]
            if isinstance(outcome, ElsabroError):
                claim.refuse(outcome)
            elif not claim.admitted.done():
                claim.lease = outcome
                claim.admitted.set_result(None)
        for lease in arrivals:
            self._start_timers(self._claims[lease.number])
        for release in releases:
            del self._claims[release.lease.number]
        self._later(_POLL_SECONDS, self._poll)

    def _poll(self) -> None:
        """Dispatch if another process has granted a slot to this one, or has died with one."""
        waiter = next((c.lease for c in self._claims.values() if not c.admitted.done()), None)
        if waiter is None:
            self._reported.clear()
        if waiter is None or self._submitted:
            return
        try:
            (held, dead), stored = self._store.read(
                lambda db: (leases.holders(db), leases.exists(db, waiter))
            )
        except StoreError:
            self._submit()  # the write fails too, and that tells the waiting calls
            return
        if not stored:  # this process was frozen or cut off, and was taken for dead
            self._arrivals = {number: claim.lease for number, claim in self._claims.items()}
        granted = any(lease.owner == waiter.owner and lease.started is None for lease in held)
        if granted or dead or not stored:
            self._submit()
        else:
            self._later(_POLL_SECONDS, self._poll)

    def _start_timers(self, claim: _Claim) -> None:
        if claim.admitted.done() or claim.timers:
            return
        call_later = self._clock.call_later
        claim.timers = (call_later(_REPORT_AFTER_SECONDS, partial(self._report_wait, claim)),)
        if (timeout := claim.scope.run.settings.resilience.bulkhead.queue_timeout) is not None:
            claim.timers += (call_later(timeout, partial(self._time_out, claim, timeout)),)

    def _time_out(self, claim: _Claim, waited: float) -> None:
        if claim.admitted.done():
            return
        lease, name = claim.lease, claim.lease.partition
        _, held, queued = self._store.read(read_with_leases)
        others = max(queued[name] - 1, 0)
        claim.timed_out = True
        claim.refuse(bulkhead.refusal(name, active_in(name, held), lease.limit, others, waited))

    def _report_wait(self, claim: _Claim) -> None:
        """Log a long wait, once for each run and partition."""
        place = (claim.lease.run, claim.lease.partition)
        if not claim.admitted.done() and place not in self._reported:
            self._reported.add(place)
            claim.note("bulkhead.waiting", self._store.read(partial(_outlook, claim.lease)))

    def _later(self, seconds: float, callback: Callable[[], None]) -> None:
        if not self._closed:
            self._timer = asyncio.get_running_loop().call_later(seconds, callback)

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    async def close(self) -> None:
        self._closed = True
        self._cancel_timer()


def _outlook(lease: Lease, db: Sql) -> dict[str, object]:
    """A waiting lease's place, with a rough estimate once calls of its partition have been timed."""
    before, typical = leases.waiting_before(db, lease), read_guards(db).stats(lease).typical
    return {
        "agent": lease.agent,
        "partition": lease.partition,
        "position": before + 1,
        "activeSlots": active_in(lease.partition, leases.holders(db)[0]),
        "limit": lease.limit,
        "estimateMs": typical and round(typical * 1000 * (before // lease.limit + 1)),
    }

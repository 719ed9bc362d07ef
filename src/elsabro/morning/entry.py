"""What `project.land` and `project.revise` do. One of them runs at a time in a checkout."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from elsabro.api.driving import Driving
from elsabro.api.interrupts import refuse_agents
from elsabro.api.programs import Programs
from elsabro.engine.runtime import Runtime
from elsabro.evidence.slots import lock
from elsabro.model.ids import RunId
from elsabro.model.interrupts import Interrupt
from elsabro.model.landing import Landing
from elsabro.morning.landing import Lander, settle


@asynccontextmanager
async def _alone(runtime: Runtime, what: str) -> AsyncIterator[None]:
    refuse_agents(what)
    async with lock((runtime.store.folder or runtime.sites.folder) / "land.lock"):
        await settle(runtime)
        yield


async def land(
    runtime: Runtime,
    programs: Programs,
    driving: Driving,
    named: Sequence[RunId],
    *,
    pr: bool,
    say: Callable[[str], object],
) -> Landing:
    async with _alone(runtime, "land work"):
        if pr:
            from elsabro.morning.pull_requests import open_pull_requests

            return await open_pull_requests(runtime, driving, named, say)
        return await Lander(runtime, programs, driving, say).land(named)


async def prepare_revision(
    runtime: Runtime, driving: Driving, run: RunId, text: str | None
) -> tuple[Interrupt, str]:
    from elsabro.morning.revising import Revision

    async with _alone(runtime, "send work back"):
        return await Revision(runtime, driving, run).prepare(text)

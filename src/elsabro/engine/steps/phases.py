"""A named stretch of a run, with a checkpoint at each end."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from elsabro.engine import checkpoints
from elsabro.engine.scope import current


@asynccontextmanager
async def phase(name: str) -> AsyncIterator[None]:
    """Mark the start and the end of a phase. Use it inside the phase's own `Container`."""
    scope = current()
    scope.options = replace(scope.options, phase=name)
    await checkpoints.mark("PHASE_START")
    yield
    await checkpoints.mark("PHASE_COMPLETE")

"""The machine is held awake while a run is at work, and let go while it only waits for a person."""

import asyncio
import threading
from contextlib import contextmanager

import wakepy

import elsabro
from elsabro.processes import awake
from support import eventually


async def test_a_run_at_work_keeps_the_machine_awake(project, monkeypatch):
    held = threading.Event()

    @contextmanager
    def running(on_fail):
        """Stands in for the system, which a test must not keep awake."""
        held.set()
        yield
        held.clear()

    monkeypatch.setattr(wakepy.keep, "running", running)
    monkeypatch.setattr(awake, "_POLL_SECONDS", 0.01)

    async def flow(ctx):
        await ctx.step(lambda: eventually(held.is_set))
        await ctx.ask(elsabro.Approval())

    run = await project.start(flow, wait=True)
    assert (await project.join(run)).status == "PAUSED"
    await asyncio.to_thread(eventually, lambda: not held.is_set())

"""Time limits count the time in which the owner was awake, and say what their numbers mean."""

import asyncio
import signal
import time
from datetime import timedelta

import pytest

from elsabro.model.time import Clock
from elsabro.testing import FakeClock, Script
from support import eventually
from support.calls import Gate, calling, staged, until

NIGHT = 8 * 3600


class Laptop(Clock):
    """A clock whose readings a test can make jump."""

    slept = suspended = 0

    def now(self):
        return super().now() + self.slept + self.suspended

    def monotonic(self):
        return super().monotonic() + self.suspended


@pytest.fixture(params=["python", "file"])
def kind(request):
    return request.param


@pytest.fixture
def agent_flow(kind, workspace):
    def make(timeout):
        if kind == "python":
            return calling("a", timeout=timeout, retry=1)
        node = {"type": "agent", "agent": "a", "prompt": "work", "timeout": timeout, "retry": 1}
        return workspace.write("flow.json", {"nodes": [{"id": "a", **node}]})

    return make


@pytest.mark.parametrize("away", ["slept", "suspended"])
async def test_a_night_away_is_neither_work_nor_silence(workspace, agent_flow, away):
    clock = Laptop()
    clock.tick = 0.01

    async def agent(request):
        setattr(clock, away, NIGHT)
        await asyncio.sleep(5 * clock.tick)
        return "ok"

    agents = {"a": {"idleTimeout": "1m"}}
    async with staged(workspace, Script({"a": agent}), clock, agents=agents) as project:
        run = await project.run(agent_flow("5m"))
    assert (run.status, run.usage.calls) == ("COMPLETE", 1)


async def test_a_result_that_waits_when_the_owner_wakes_counts(workspace, agent_flow):
    clock = Laptop()

    async def agent(request):
        clock.suspended = NIGHT
        await asyncio.sleep(0.1)  # the limit looks first
        return "ok"

    async with staged(workspace, Script({"a": agent}), clock) as project:
        assert (await project.run(agent_flow("50ms"))).status == "COMPLETE"


async def test_a_call_that_hangs_is_still_stopped_after_the_owner_wakes(workspace, agent_flow):
    clock, gate = Laptop(), Gate()
    clock.tick = 0.01

    def agent(request):
        clock.suspended = NIGHT
        return gate(request)

    async with staged(workspace, Script({"a": agent}), clock) as project:
        assert (await project.run(agent_flow("15ms"))).error.code == "TIMEOUT"


def test_a_command_that_ended_while_its_owner_was_stopped_counts(workspace, ledger, kind):
    command = f"kill -STOP $PPID; echo ran >> {ledger}"
    if kind == "python":
        source = f"async def flow(ctx):\n    await ctx.shell({command!r}, timeout='1s')\n"
        flow = f"{workspace.write('night.py', source)}:flow"
    else:
        node = {"id": "work", "type": "shell", "run": command, "timeout": "1s"}
        flow = workspace.write("flow.json", {"nodes": [node]})
    workspace.write(
        "main.py", f"import elsabro\nexit(elsabro.run({str(flow)!r}).status != 'COMPLETE')"
    )
    owner = workspace.python("main.py")
    eventually(lambda: ledger.lines)
    time.sleep(1.1)  # the limit passes
    owner.send_signal(signal.SIGCONT)
    assert (owner.wait(), ledger.lines) == (0, ["ran"])


async def test_the_error_says_that_a_bare_number_is_milliseconds(workspace, project, kind):
    async def flow(ctx):
        await ctx.shell("sleep 60", timeout=30)

    node = {"id": "work", "type": "shell", "run": "sleep 60", "timeout": 30}
    given = flow if kind == "python" else workspace.write("flow.json", {"nodes": [node]})
    error = (await project.run(given)).error
    assert (error.code, error.details["limit"]) == ("TIMEOUT", 30)
    assert "bare number is milliseconds" in error.hint


async def test_a_timedelta_means_the_same_to_a_sleep_and_to_a_limit(workspace):
    async def flow(ctx):
        await ctx.sleep(timedelta(seconds=30))
        await ctx.shell("echo > started; sleep 60", timeout=timedelta(seconds=30))

    clock = FakeClock(0, auto=True)
    async with staged(workspace, Script(), clock) as project:
        run_id = await project.start(flow)
        await until((workspace / "started").exists)
        assert clock.now() == 30
        await clock.advance(30)
        error = (await project.join(run_id)).error
    assert (error.code, error.details["limit"]) == ("TIMEOUT", 30_000)

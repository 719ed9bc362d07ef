"""A server that gives each run a process of its own, as `elsabro serve` does."""

import json
import os
import signal

import httpx2
import psutil
import pytest

import elsabro
from elsabro.web import serving
from support import eventually
from support.web import Api, reaches, soon

FLOWS = """
import asyncio, os, time
import elsabro
import helper

def note(ledger):
    with open(ledger, "a") as file:
        print(os.getpid(), file=file)

async def hang(ledger, blocking):
    note(ledger)
    time.sleep(600) if blocking else await asyncio.sleep(600)

async def stuck(ctx, ledger: str, blocking: bool = False):
    await ctx.step(hang, ledger, blocking)

async def gated(ctx):
    await ctx.ask(elsabro.Approval())
    return helper.VALUE, os.getcwd() == str(ctx.cwd)

def flaky(request):
    if not os.path.exists(request.prompt):
        raise elsabro.ElsabroError("TRANSIENT", "It is down.")
    return "up"

async def calling(ctx, gate: str):
    return await ctx.agent("flaky", gate)
"""


@pytest.fixture
async def real_project(workspace):
    workspace.write("flows.py", FLOWS)
    workspace.write("helper.py", "VALUE = 'old'")
    breaker = {"failureThreshold": 1, "timeout": "1h", "monitorInterval": "1h"}
    config = {
        "agents": {"flaky": {"call": "flows.py:flaky", "access": "read"}},
        "resilience": {"circuitBreaker": breaker},
    }
    async with elsabro.open(workspace.root, config=config) as opened:
        yield opened


async def pid_number(ledger, count):
    async def noted():
        return ledger.lines[count - 1 :]

    return int((await soon(noted))[0])


async def test_a_run_that_blocks_stalls_no_other_and_is_resumed_when_killed(
    real_project, workspace, ledger
):
    project = real_project
    async with serving(project, 0, process_per_run=True) as server, (api := Api(server)).http:
        inputs = {"ledger": str(ledger), "blocking": True}
        stuck = await api.post("runs", flow="flows.py:stuck", inputs=inputs)
        blocked = await pid_number(ledger, 1)

        refused = await api.http.post("/api/runs", json={"flow": "flows.py:stuck"})
        assert (refused.status_code, refused.json()["error"]["code"]) == (400, "INVALID_INPUT")
        busy = await api.http.post(f"/api/runs/{stuck['id']}/resume", json={})
        assert (busy.status_code, busy.json()["error"]["code"]) == (409, "RUN_BUSY")

        gated = await api.post("runs", flow="flows.py:gated", mode="isolated")
        [question] = (await reaches(project, gated["id"], "PAUSED")).interrupts
        workspace.write("helper.py", "VALUE = 'new'\nEXTRA = 1")
        workspace.write("other.py", "from helper import EXTRA\nasync def flow(ctx, n: int): ...")
        [declared] = await api.post("flows/validate", flow="other.py:flow")
        assert declared["name"] == "n"
        await api.post(f"interrupts/{question.id}/respond", option="approve")
        assert (await reaches(project, gated["id"], "COMPLETE")).output == ["new", True]

        workspace.write("flows.py", FLOWS.replace("time.sleep(600) if blocking else ", ""))
        os.kill(blocked, signal.SIGKILL)
        resumed = await pid_number(ledger, 2)
    assert not psutil.pid_exists(resumed)
    run = await project.status(stuck["id"])
    assert (run.status, run.reason) == ("INTERRUPTED", "Its process was told to stop.")


async def test_resetting_a_breaker_wakes_the_call_that_waits_for_it(real_project, tmp_path):
    project, gate = real_project, tmp_path / "gate"
    async with serving(project, 0, process_per_run=True) as server, (api := Api(server)).http:
        run = await api.post("runs", flow="flows.py:calling", inputs={"gate": str(gate)})
        async for event in project.events(run["id"], follow=True):
            if event["type"] == "circuit.waiting":
                gate.touch()
                await api.post("guards/reset", agent="flaky")
        assert (await project.status(run["id"])).output == "up"


async def test_a_scripted_project_starts_no_process_that_would_call_real_agents(project):
    with pytest.raises(elsabro.BadInput, match="script"):
        async with serving(project, 0, process_per_run=True):
            pass


def test_a_run_is_interrupted_when_its_server_is_killed(workspace, ledger):
    workspace.write("flows.py", FLOWS)
    workspace.write("helper.py", "")
    server = workspace.spawn("serve", "--port", "0", "--json")
    url = httpx2.URL(json.loads(server.stdout.readline())["url"])
    with httpx2.Client(verify=False, trust_env=False, timeout=60) as http:
        headers = {"authorization": f"Bearer {url.params['token']}"}
        body = {"flow": "flows.py:stuck", "inputs": {"ledger": str(ledger)}}
        http.post(url.join("/api/runs"), json=body, headers=headers).raise_for_status()
    eventually(lambda: ledger.lines)
    server.kill()
    eventually(lambda: workspace.json("status", code=None)["status"] == "INTERRUPTED")

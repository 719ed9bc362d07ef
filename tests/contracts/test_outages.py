"""Outages, limits on one model, and attempts that made progress."""

import pytest

import elsabro
from elsabro.agents.failures import failure as refusal
from elsabro.testing import FakeClock, InTurn, Script, failure
from support.calls import calling, staged
from support.scripted_api import ScriptedAPI, say


async def notes(project, run, kind):
    return [entry async for entry in project.events(run.id) if entry["type"] == kind]


async def test_an_outage_is_waited_out_with_no_attempt_fallback_or_open_circuit(workspace):
    script = Script({"elsabro-executor": InTurn(*[failure("unavailable")] * 10, "ok")})
    async with staged(workspace, script, FakeClock(auto=True)) as project:
        run = await project.run(calling("elsabro-executor"), max_calls=1)
        waits = [note["retryAfter"] / 1000 for note in await notes(project, run, "outage.waiting")]
    assert (run.output, run.degraded, run.usage.calls) == ("ok", [], 1)
    assert waits == [1, 2, 4, 8, 16, 32, 64, 120, 120, 120]
    assert {request.attempt for request in script.requests} == {1}


async def test_an_outage_is_not_waited_out_beyond_max_wait(workspace):
    script, clock = Script({"a": failure("unavailable")}), FakeClock(auto=True)
    async with staged(workspace, script, clock, resilience={"maxWait": "10s"}) as project:
        run = await project.run(calling("a"))
    assert (run.error.code, len(script.requests)) == ("UNAVAILABLE", 4)


async def test_only_an_address_that_has_answered_is_waited_for(workspace):
    clock, patience = FakeClock(auto=True), {"maxWait": "20s"}
    with ScriptedAPI([say("ok")]) as api:
        agents = {"a": {"model": "m", "baseUrl": f"{api.url}/v1"}}
        config = {"agents": agents, "resilience": patience}
        async with elsabro.open(workspace.root, clock=clock, config=config) as project:
            with api.outage():
                never = await project.run(calling("a"))
            assert (await project.run(calling("a"))).output == "ok"
            with api.outage():
                later = await project.run(calling("a"))
            waits = [len(await notes(project, run, "outage.waiting")) for run in (never, later)]
    assert waits == [0, 4] and "Check the address" in never.error.hint


@pytest.mark.parametrize(("kind", "attempts"), [("transient", 13), ("timeout", 3)])
async def test_progress_starts_the_count_of_attempts_anew_but_not_for_ever(
    workspace, kind, attempts
):
    def works_and_fails(request, session):
        session.activity("tool", "Bash make")
        return failure(kind)

    script, lenient = Script({"a": works_and_fails}), {"circuitBreaker": {"failureThreshold": 99}}
    async with staged(workspace, script, FakeClock(auto=True), resilience=lenient) as project:
        run = await project.run(calling("a"))
    assert (run.status, len(script.requests)) == ("FAILED", attempts)


async def test_a_running_tool_is_not_silence(workspace):
    async def builds(request, session):
        session.tool_running(True)
        await clock.sleep(300)
        session.tool_running(False)
        return "ok"

    clock, agents = FakeClock(auto=True), {"a": {"idleTimeout": "1m"}}
    config, script = {"agents": agents}, Script({"a": builds})
    async with elsabro.open(workspace.root, clock=clock, config=config, stand_in=script) as project:
        assert (await project.run(calling("a", retry=1))).output == "ok"


async def test_a_limit_on_one_model_holds_back_only_that_model(workspace):
    limit = refusal("big", "RATE_LIMIT", "You have hit your Opus limit.", 3_600_000)
    script = Script({"big": limit, "bigger": "ok", "small": "ok"})
    agents = {"big": {"model": "opus"}, "bigger": {"model": "opus"}, "small": {"model": "sonnet"}}
    config = {"agents": agents, "resilience": {"maxWait": "1m"}}
    async with elsabro.open(workspace.root, config=config, stand_in=script) as project:
        ended = [(await project.run(calling(agent))).status for agent in agents]
    assert ended == ["FAILED", "FAILED", "COMPLETE"]
    assert [request.agent for request in script.requests] == ["big", "small"]

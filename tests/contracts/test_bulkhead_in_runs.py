import asyncio

import pytest

from elsabro import Conflict
from elsabro.model.time import Clock
from elsabro.store import leases
from elsabro.testing import FakeClock, InTurn, Script, failure
from support import eventually
from support.calls import Gate, calling, fanning, logged, queued, staged, until


def slots(**settings):
    return {"resilience": {"bulkhead": settings}}


async def test_a_wide_fan_out_waits_its_turn(workspace):
    gate = Gate()
    async with staged(workspace, Script({"a": gate})) as project:
        run_id = await project.start(fanning("a", 12))
        await queued(project, "a", 9)
        status = await project.guards.bulkhead()
        for number in range(12):
            await gate.finish(str(number))
        run = await project.join(run_id)
    assert (run.output, run.usage.calls, gate.most) == (["done"] * 12, 12, 3)
    assert (status["globalActive"], status["globalLimit"]) == (3, 10)
    assert status["partitions"]["a"] == {
        "active": 3, "limit": 3, "queued": 9, "total": 3, "rejected": 0, "utilization": 1,
    }  # fmt: skip
    assert status["partitions"]["verification"]["limit"] == 2
    assert [(call["runId"], call["agent"]) for call in status["running"]] == [(run_id, "a")] * 3


async def test_waiters_go_by_priority_then_arrival_across_processes(workspace):
    gate, clock = Gate(), FakeClock()
    script, waiters = Script({"a": gate}), {"early": 0, "late": 0, "urgent": 5, "last": -1}
    async with (
        staged(workspace, script, clock, **slots(defaultLimit=1)) as one,
        staged(workspace, script, clock, **slots(defaultLimit=1)) as other,
    ):
        await one.start(calling("a", "holder"))
        await until(lambda: gate.running)
        for number, (name, priority) in enumerate(waiters.items()):
            await (other, one)[number % 2].start(calling("a", name, priority=priority))
            await queued(one, "a", number + 1)
            await clock.advance(1)
        for name in ("holder", "urgent", "early", "late", "last"):
            assert list(await until(lambda: gate.running)) == [name]
            await gate.finish(name)


async def test_prioritize_moves_a_run_ahead(workspace):
    gate = Gate()
    async with (
        staged(workspace, Script({"a": gate}), **slots(defaultLimit=1)) as project,
        staged(workspace, Script()) as elsewhere,
    ):
        wide = await project.start(fanning("a", 5, priority=9))
        await queued(project, "a", 4)
        mine = await project.start(calling("a", "mine"))
        await queued(project, "a", 5)
        await elsewhere.guards.prioritize(mine[:10])
        await gate.finish("0")
        assert list(await until(lambda: gate.running)) == ["mine"]
        await project.cancel(wide)
        with pytest.raises(Conflict):
            await project.guards.prioritize(wide)


async def test_a_call_at_the_global_limit_starts_when_any_partition_frees_a_slot(workspace):
    gate = Gate()
    async with staged(workspace, Script({"a": gate, "b": gate}), **slots(globalLimit=2)) as project:
        await project.start(fanning("a", 2))
        await until(lambda: len(gate.running) == 2)
        run_id = await project.start(calling("b", "idle partition"))
        await queued(project, "b", 1)
        await gate.finish("0")
        await gate.finish("idle partition")
        assert (await project.join(run_id)).usage.calls == 1
    assert gate.most == 2


async def test_a_full_partition_does_not_hold_up_another(workspace):
    async with staged(workspace, Script({"a": Gate(), "b": "ok"})) as project:
        await project.start(fanning("a", 5, priority=9))
        await queued(project, "a", 2)
        assert (await project.run(calling("b"))).output == "ok"


async def test_max_queue_and_queue_timeout_refuse_and_are_no_failure_of_the_agent(workspace):
    gate, clock = Gate(), FakeClock()
    limits = slots(defaultLimit=1, maxQueue=1, queueTimeout="5s")
    async with staged(workspace, Script({"a": gate}), clock, **limits) as project:
        await project.start(calling("a", "holder"))
        await until(lambda: gate.running)
        waiter = await project.start(calling("a", retry=1))
        await queued(project, "a", 1)
        rejected = (await project.run(calling("a", retry=1))).error
        await clock.advance(5)
        late = await project.join(waiter)
        assert (await project.guards.bulkhead())["partitions"]["a"]["rejected"] == 2
        assert (await project.guards.circuits())["a"]["failures"] == 0
    assert (rejected.code, rejected.severity) == ("BULKHEAD_REJECTED", "MEDIUM")
    assert rejected.details == {"queueLength": 1, "activeSlots": 1, "limit": 1}
    assert (late.error.code, late.error.details["waitedMs"]) == ("BULKHEAD_TIMEOUT", 5000)
    assert late.usage.calls == 0


async def test_a_long_wait_is_reported_once_with_an_estimate(workspace):
    gate, clock = Gate(), FakeClock()
    async with staged(workspace, Script({"a": gate}), clock, **slots(defaultLimit=1)) as project:
        run_id = await project.start(fanning("a", 4))
        await until(lambda: gate.running)
        await clock.advance(8)
        await gate.finish("0")
        await until(lambda: gate.running)
        await clock.advance(60)
        await project.cancel(run_id)
        (note,) = await logged(project, run_id, "bulkhead.waiting")
    assert (note["position"], note["estimateMs"], note["limit"]) == (1, 8000, 1)


async def test_no_slot_is_held_while_waiting_for_a_retry_or_a_person(workspace):
    clock = FakeClock()
    script = Script({"a": InTurn(failure(), failure("invalid"), "ok")})
    async with staged(workspace, script, clock, **slots(defaultLimit=1)) as project:
        await project.start(calling("a"))
        await until(lambda: clock.sleepers)
        await project.start(calling("a", fallback=[{"type": "manual"}]), wait=True)
        await project.interrupts.wait()
        assert (await project.run(calling("a"))).output == "ok"


@pytest.mark.parametrize("how", ["cancelled", "timed out"])
async def test_every_slot_is_free_after_fifty_calls_are_stopped(workspace, how):
    gate, clock = Gate(), FakeClock()
    limits = slots(defaultLimit=10, queueTimeout="1m")
    async with staged(workspace, Script({"a": gate}), clock, **limits) as project:
        run_id = await project.start(fanning("a", 50, retry=1, timeout="2m"))
        await queued(project, "a", 40)
        await until(lambda: len(gate.running) == 10)
        await (project.cancel(run_id) if how == "cancelled" else clock.advance(120))
        await project.join(run_id)
        status = await project.guards.bulkhead()
    assert (status["globalActive"], status["partitions"]["a"]["queued"]) == (0, 0)


async def test_the_slots_and_the_probe_of_a_killed_process_are_free_again(workspace, ledger):
    workspace.write(
        "night.py",
        f"""
        import asyncio, elsabro

        async def hangs(request):
            if request.prompt == "trip":
                raise OSError("down")
            print(request.agent, file=open({str(ledger)!r}, "a"), flush=True)
            await asyncio.Event().wait()

        async def flow(ctx):
            await ctx.agent("b", "trip", retry=1, fallback=[{{"type": "skip"}}])
            await asyncio.gather(ctx.agent("b", "probe"), *(ctx.agent("a", "x") for _ in range(49)))

        if __name__ == "__main__":
            elsabro.run(flow)
        """,
    )
    agent = {"call": "night.py:hangs", "access": "read"}
    breaker = {"circuitBreaker": {"failureThreshold": 1, "timeout": 0}}
    workspace.configure(agents={"a": agent, "b": agent}, resilience=breaker)
    process = workspace.python("night.py")
    await asyncio.to_thread(eventually, lambda: len(ledger.lines) == 4)
    async with staged(workspace, Script({"a": "ok", "b": "ok"}), FakeClock(4e9)) as project:
        assert (await project.run(calling("b", retry=1))).error.code == "CIRCUIT_OPEN"
        waiter = await project.start(calling("a"))
        await queued(project, "a", 47)
        process.kill()
        assert (await project.join(waiter)).output == "ok"
        assert (await project.run(calling("b", retry=1))).output == "ok"
        status = await project.guards.bulkhead()
        killed = (await project.runs())[-1]
    assert (status["globalActive"], status["partitions"]["a"]["queued"]) == (0, 0)
    assert (killed.usage.calls, killed.usage.cost_usd) == (5, None)


@pytest.mark.parametrize("priority", ["high", float("nan"), float("inf")])
async def test_a_priority_that_is_no_number_is_refused(workspace, priority):
    async with staged(workspace, Script({"a": "ok"})) as project:
        assert (await project.run(calling("a", priority=priority))).error.code == "INVALID_ARGUMENT"


async def test_a_queue_timeout_of_zero_lets_a_call_take_a_free_slot(workspace):
    async with staged(workspace, Script({"a": "ok"}), Clock(), **slots(queueTimeout=0)) as project:
        assert (await project.run(calling("a", retry=1))).output == "ok"


async def test_a_run_with_a_higher_limit_does_not_wait_behind_one_with_a_lower(workspace):
    async with (
        staged(workspace, Script({"a": Gate()}), **slots(defaultLimit=1)) as narrow,
        staged(workspace, Script({"a": "ok"}), **slots(defaultLimit=2)) as wide,
    ):
        await narrow.start(fanning("a", 3, priority=9))
        await queued(narrow, "a", 2)
        assert (await wide.run(calling("a"))).output == "ok"


async def test_a_process_that_was_taken_for_dead_gets_its_slots_and_its_queue_back(workspace):
    gate = Gate()
    async with staged(workspace, Script({"a": gate}), **slots(defaultLimit=1)) as project:
        run_id = await project.start(fanning("a", 3))
        await queued(project, "a", 2)
        owner = project.runtime.store.owner
        await project.runtime.store.write(lambda db: leases.remove_owners(db, [owner]))
        await queued(project, "a", 2)
        for number in range(3):
            await gate.finish(str(number))
        assert ((await project.join(run_id)).output, gate.most) == (["done"] * 3, 1)


async def test_the_guards_of_the_first_store_format_still_hold(workspace):
    board = b"""{
        "desks": {"7": [[[[0, "a", 3, 10, 0, 1.0, 0], "run_1", "a", "a", 1.0, 0]], [], {"a": 2}]},
        "circuits": {"a": [{"totalCalls": 5, "totalFailures": 5, "totalSuccesses": 0, "tripped": 1},
                           "OPEN", 1, 5, 0, 1.0, 4e9]},
        "holds": {"acme": [4e9, 1, "b", "Quota used up."]},
        "tallies": {"a": [3, 5, 2, 1.5]},
        "ahead": {"run_1": 1}
    }"""
    async with staged(workspace, Script({"a": "ok"})) as project:
        insert = "INSERT INTO shared VALUES ('guards', 'board', ?)"
        await project.runtime.store.write(lambda db: db.rows(insert, board))
        assert (await project.run(calling("a", retry=1))).error.code == "CIRCUIT_OPEN"
        assert (await project.guards.provider_waits())["acme"]["agent"] == "b"
        partition = (await project.guards.bulkhead())["partitions"]["a"]
    assert [partition[key] for key in ("active", "queued", "total", "rejected")] == [0, 0, 5, 2]

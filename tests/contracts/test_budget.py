import asyncio

import pytest

from elsabro.testing import FakeClock, InTurn, Priced, Script, failure
from support.calls import Gate, calling, fanning, staged, until


def in_a_row(count):
    async def flow(ctx):
        return [await ctx.agent("a", str(number)) for number in range(count)]

    return flow


async def test_parallel_calls_cannot_pass_max_calls_and_share_one_question(workspace):
    script = Script({"a": "ok"})
    async with staged(workspace, script) as project:
        run = await project.run(fanning("a", 20), max_calls=7)
        (question,) = run.interrupts
        assert (run.status, run.usage.calls, len(script.requests)) == ("PAUSED", 7, 7)
        assert (question.type, question.trigger, question.expires_at) == (
            "decision",
            "budget",
            None,
        )
        assert [option.id for option in question.options] == ["raise", "abort"]
        run = await project.respond(question.id, "raise")
        assert (run.status, len(script.requests)) == ("PAUSED", 14)
        run = await project.respond(run.interrupts[0].id, "raise", {"limit": "20"})
    assert (run.output, run.usage.calls) == (["ok"] * 20, 20)


async def test_a_limit_that_is_too_low_is_asked_about_again_and_abort_ends_the_run(workspace):
    script = Script({"a": "ok"}, answers={"budget": InTurn(("raise", {"limit": 1}), "abort")})
    async with staged(workspace, script) as project:
        run = await project.run(in_a_row(3), max_calls=1)
    assert (run.status, run.usage.calls, len(script.asked)) == ("CANCELLED", 1, 2)


@pytest.mark.parametrize(
    ("budget", "calls", "words"),
    [
        ({"maxUsd": 1}, 3, "$1.20 of $1.00"),
        ({"maxTokens": 60}, 2, "60 of 60 tokens"),
        ({"maxCalls": 0}, 0, "0 of 0 calls"),
    ],
)
async def test_each_limit_pauses_the_run(workspace, budget, calls, words):
    async with staged(
        workspace, Script({"a": Priced("ok", 0.4, 20, 10)}), budget=budget
    ) as project:
        run = await project.run(in_a_row(4))
        assert (run.status, run.usage.calls) == ("PAUSED", calls)
        assert words in run.interrupts[0].display.title
        assert (await project.respond(run.interrupts[0].id, "raise")).usage.calls > calls


async def test_resume_with_a_new_total_answers_the_question(workspace):
    async with staged(workspace, Script({"a": Priced("ok", 1)})) as project:
        await project.run(in_a_row(5), max_calls=1, max_usd=3)
        assert (await project.resume()).usage.calls == 1
        assert (await project.resume(max_calls=9)).usage.calls == 3
        assert (await project.resume(max_usd=9)).status == "COMPLETE"
        history = await project.interrupts.history()
    assert [(q.response, q.data) for q in history] == [("raise", {"limit": 9})] * 2


async def test_what_was_spent_and_raised_survives_a_restore(workspace):
    async def flow(ctx):
        for name in "xyz":
            await ctx.agent("a", name, name=name)

    async with staged(workspace, Script({"a": Priced("ok", 1)})) as project:
        run = await project.run(flow, max_calls=2)
        await project.respond(run.interrupts[0].id, "raise")
        run = await project.resume(run.id, from_node="y")
    assert (run.status, run.usage.calls, run.usage.cost_usd) == ("PAUSED", 4, 4)


async def test_a_call_is_on_disk_before_it_starts(workspace):
    async def looks(request):
        async with staged(workspace, Script()) as elsewhere:
            return (await elsewhere.status()).usage.calls

    script = Script({"a": looks, "w": looks})
    async with staged(workspace, script, agents={"w": {"access": "write"}}) as project:
        assert (await project.run(calling("w"))).output == 1
    async with staged(workspace, script, FakeClock(2e9)) as project:
        assert (await project.run(calling("a"))).output == 1


async def test_queued_calls_do_not_start_once_the_dollars_are_gone(workspace):
    one_slot = {"bulkhead": {"defaultLimit": 1}}
    async with staged(workspace, Script({"a": Priced("ok", 1)}), resilience=one_slot) as project:
        run = await project.run(fanning("a", 9), max_usd=2)
    assert (run.status, run.usage.cost_usd, len(run.interrupts)) == ("PAUSED", 2, 1)


async def test_calls_in_flight_get_shares_that_add_up_to_no_more_than_is_left(workspace):
    gate, caps = Gate(), []

    def agent(request, session):
        caps.append(request.max_usd)
        return gate(request)

    async def flow(ctx):
        await ctx.agent("b", "first")
        await asyncio.gather(*(ctx.agent("a", name) for name in "xyz"))

    async with staged(workspace, Script({"a": agent, "b": Priced("ok", 2)})) as project:
        await project.start(flow, max_usd=10)
        await until(lambda: len(gate.running) == 3)
    assert caps == pytest.approx([2, 2, 2])


@pytest.mark.parametrize("budget", [{"maxUsd": 4}, {"maxTokens": 400}])
async def test_near_a_limit_no_more_calls_start_than_would_one_by_one(workspace, budget):
    async def slow(request):
        await clock.sleep(60)
        return Priced("ok", 1, 100)

    async def flow(ctx):
        await ctx.agent("a", "first")
        await fanning("a", 9)(ctx)

    clock, wide = FakeClock(auto=True), {"bulkhead": {"defaultLimit": 9}}
    async with staged(workspace, Script({"a": slow}), clock, budget=budget, resilience=wide) as p:
        run = await p.run(flow)
        assert (run.status, run.usage.calls, len(run.interrupts)) == ("PAUSED", 4, 1)
        run = await p.respond(run.interrupts[0].id, "raise", {"limit": 5000})
    assert (run.status, run.usage.calls) == ("COMPLETE", 10)


async def test_a_call_that_uses_up_its_share_goes_on_with_another(workspace):
    def spends_its_share(request, session):
        session.remember("talk")
        return Priced(failure("BUDGET_EXCEEDED"), request.max_usd)

    script = Script({"a": InTurn(spends_its_share, spends_its_share, "ok")})
    async with staged(workspace, script) as project:
        run = await project.run(calling("a", retry=1), max_usd=8)
    assert (run.output, run.usage.cost_usd, script.requests[-1].conversation) == ("ok", 6, "talk")


async def test_a_cost_that_was_not_reported_is_unknown(workspace):
    async with staged(workspace, Script({"a": InTurn("ok", "ok", Priced("ok", 0))})) as project:
        unknown = (await project.run(in_a_row(1))).usage
        mixed = (await project.run(in_a_row(2))).usage
    assert (unknown.cost_usd, unknown.unpriced_calls) == (None, 1)
    assert (mixed.cost_usd, mixed.unpriced_calls) == (0, 1)


async def test_a_destructive_call_that_waits_for_the_budget_has_no_unknown_outcome(workspace):
    async with staged(workspace, Script({"a": "ok"}, answers={"confirmation": "confirm"})) as p:
        await p.run(calling("a", destructive=True), max_calls=0)
        assert (await p.resume(max_calls=1)).output == "ok"


async def test_a_cost_that_is_no_amount_of_money_is_unknown(workspace):
    costs = InTurn(*(Priced("ok", cost) for cost in (float("nan"), -5, 1)))
    async with staged(workspace, Script({"a": costs})) as project:
        run = await project.run(in_a_row(4), max_usd=1)
    assert (run.status, run.usage.cost_usd, run.usage.unpriced_calls) == ("PAUSED", 1, 2)


@pytest.mark.parametrize("edited", [9, None])
async def test_a_limit_that_is_edited_and_reloaded_wins_over_one_that_was_raised(workspace, edited):
    def write(limit):
        nodes = [{"id": name, "type": "agent", "agent": "a"} for name in "wxyz"]
        return workspace.write(
            "f.json", {"config": {"budget": {"maxCalls": limit}}, "nodes": nodes}
        )

    async with staged(workspace, Script({"a": "ok"})) as project:
        run = await project.run(write(1))
        await project.respond(run.interrupts[0].id, "raise")
        assert (await project.resume(reload=True)).usage.calls == 2
        write(edited)
        assert (await project.resume(reload=True)).status == "COMPLETE"

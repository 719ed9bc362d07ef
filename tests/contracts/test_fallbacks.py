import pytest

from elsabro.testing import FakeClock, InTurn, Script, failure
from support.calls import calling, logged, staged, until

BROKEN = failure("invalid", "It broke.")


def to(agent, **more):
    return {"type": "alternative_agent", "agent": agent, **more}


def default(value):
    return {"type": "default", "defaultValue": value}


async def test_a_fallback_is_never_silent(workspace):
    async def flow(ctx):
        await ctx.agent("a", "x", name="build", model="big", fallback=[to("b")])
        await ctx.ask({"type": "approval"})

    script = Script({"a": BROKEN, "b": "saved"})
    async with staged(workspace, script) as project:
        run = await project.run(flow)
        (note,) = await logged(project, run, "fallback.started")
        stats = await project.guards.fallback_stats()
    node = run.nodes["build"]
    assert (node.status, node.output) == ("DEGRADED", "saved")
    assert (node.fallback["type"], node.fallback["agent"]) == ("alternative_agent", "b")
    assert node.fallback["originalError"]["message"] == note["error"]["message"] == "It broke."
    assert (note["agent"], note["strategy"]) == ("a", "alternative_agent")
    assert run.degraded == run.interrupts[0].degraded == ["build"]
    assert stats == {"totalFallbacks": 1, "byStrategy": {"alternative_agent": 1}}
    assert [(r.is_fallback, r.model) for r in script.requests] == [(False, "big"), (True, None)]


@pytest.mark.parametrize(
    ("simplify", "left"),
    [(False, ["task", "advanced", "extra"]), (True, ["task"]), (["task"], ["advanced", "extra"])],
)
async def test_an_alternative_may_be_given_fewer_inputs(workspace, simplify, left):
    script = Script({"a": BROKEN, "b": lambda request: list(request.inputs)})
    inputs = dict.fromkeys(["task", "advanced", "extra"], 1)
    async with staged(workspace, script) as project:
        flow = calling("a", inputs=inputs, fallback=[to("b", simplifyInputs=simplify)])
        assert (await project.run(flow)).output == left


async def test_an_alternative_has_retries_and_a_breaker_of_its_own(workspace):
    async with staged(workspace, Script({"a": BROKEN, "b": InTurn(failure(), "ok")})) as project:
        assert (await project.run(calling("a", fallback=[to("b")]))).output == "ok"
        assert (await project.guards.circuits())["b"]["stats"]["totalFailures"] == 1


async def test_simplified_uses_its_prompt_its_function_or_asks_for_less(workspace):
    workspace.write("small.py", "def answer(request): return 'small ' + request.prompt")
    script = Script({"a": lambda request: request.prompt if request.is_fallback else BROKEN})
    async with staged(workspace, script) as project:
        own, function, briefer = [
            (await project.run(calling("a", fallback=[{"type": "simplified", **keys}]))).output
            for keys in ({"prompt": "less"}, {"call": "small.py:answer"}, {})
        ]
    assert (own, function) == ("less", "small work")
    assert briefer.startswith("work\n\n") and "brief" in briefer


async def test_default_and_skip_give_their_values_and_mark_the_node(workspace):
    async with staged(workspace, Script({"a": BROKEN})) as project:
        zero = await project.run(calling("a", fallback=[default(0)]))
        skipped = await project.run(calling("a", fallback=[{"type": "skip", "reason": "optional"}]))
    assert (zero.output, zero.nodes["a"].status) == (0, "DEGRADED")
    assert (skipped.output, skipped.nodes["a"].fallback["reason"]) == (None, "optional")


async def test_cached_gives_only_a_recent_result_of_the_same_request_and_files(workspace):
    clock, policy = FakeClock(), {"strategies": [{"type": "cached"}], "cacheTTL": "1m"}
    script = Script({"a": InTurn("for one", "for two", BROKEN), "b": BROKEN})

    async def reply(prompt, agent="a"):
        run = await project.run(calling(agent, prompt, fallback=policy))
        return run.error.code if run.error else run.output

    async with staged(workspace, script, clock) as project:
        assert [await reply(p) for p in ("one", "two", "one", "two")] == ["for one", "for two"] * 2
        assert await reply("three") == await reply("one", "b") == "ALL_FALLBACKS_FAILED"
        edit = workspace.write("new.txt", "edit")
        assert await reply("one") == "ALL_FALLBACKS_FAILED"
        edit.unlink()
        assert await reply("one") == "for one"
        await clock.advance(61)
        assert await reply("one") == "ALL_FALLBACKS_FAILED"


async def test_nothing_is_cached_of_a_call_that_changed_files_or_when_told_not_to(workspace):
    script = Script(
        {
            "w": InTurn(lambda _, session: (session.cwd / "made").write_text("x"), BROKEN),
            "a": InTurn("ok", BROKEN),
        }
    )
    cached = {"strategies": [{"type": "cached"}]}
    async with staged(workspace, script, agents={"w": {"access": "write"}}) as project:
        for agent, policy in (("w", cached), ("a", {**cached, "cacheResults": False})):
            assert (await project.run(calling(agent, fallback=policy))).status == "COMPLETE"
            (workspace / "made").unlink(missing_ok=True)
            assert (await project.run(calling(agent, fallback=policy))).status == "FAILED"


@pytest.mark.parametrize(
    ("answer", "status", "node"),
    [("retry", "COMPLETE", "COMPLETE"), ("skip", "COMPLETE", "SKIPPED"), ("abort", "CANCELLED", "CANCELLED")],
)  # fmt: skip
async def test_manual_is_a_real_question(workspace, answer, status, node):
    async with staged(workspace, Script({"a": InTurn(BROKEN, "ok")})) as project:
        run = await project.run(calling("a", fallback=[{"type": "manual", "title": "Now what?"}]))
        (question,) = run.interrupts
        run = await project.respond(question.id, answer)
    assert (question.type, question.display.title) == ("error_recovery", "Now what?")
    assert [option.id for option in question.options] == ["retry", "skip", "abort"]
    assert (run.status, run.nodes["a"].status) == (status, node)


async def test_when_all_fail_the_error_has_the_first_and_each_strategys(workspace):
    script = Script({name: failure("invalid", f"{name} broke") for name in "abcd"})
    policy = {
        "strategies": [to("a"), to("b"), to("c"), to("d"), {"type": "cached"}],
        "maxAttempts": 2,
    }
    async with staged(workspace, script) as project:
        error = (await project.run(calling("a", fallback=policy))).error
    assert (error.code, error.severity) == ("ALL_FALLBACKS_FAILED", "HIGH")
    assert error.details["primaryError"]["message"] == "a broke"
    assert [(t["agent"], t["error"]["code"]) for t in error.details["attemptedFallbacks"]] == [
        ("b", "INVALID_REQUEST"),
        ("c", "INVALID_REQUEST"),
        ("a", "CACHE_MISS"),
    ]


async def test_a_nodes_fallback_wins_and_settings_go_by_node_agent_and_partition(workspace):
    fallbacks = {name: {"strategies": [default(name)]} for name in ("node", "a", "pool")}
    agents = {name: {"partition": "pool"} for name in "ab"}
    script = Script({"a": BROKEN, "b": BROKEN})
    flows = [
        calling("a", name="node", fallback=[default("own")]),
        calling("a", name="node"),
        calling("a", name="other"),
        calling("b"),
        calling("b", fallback=[]),
    ]
    async with staged(workspace, script, agents=agents, resilience={"fallbacks": fallbacks}) as p:
        assert [(await p.run(flow)).output for flow in flows] == ["own", "node", "a", "pool", None]


@pytest.mark.parametrize(
    ("agent", "then"),
    [
        ("elsabro-executor", ["elsabro-quick-dev"]),
        ("elsabro-analyst", ["elsabro-analyst"]),
        ("elsabro-qa", ["elsabro-verifier"]),
        ("elsabro-verifier", []),
    ],
)
async def test_by_default_nothing_is_invented_and_no_check_is_skipped(workspace, agent, then):
    script = Script({"*": BROKEN})
    async with staged(workspace, script, agents={}) as project:
        run = await project.run(calling(agent))
    assert [request.agent for request in script.requests] == [agent, *then]
    assert (run.status, run.interrupts[0].type) == ("PAUSED", "error_recovery")
    assert len(run.interrupts[0].display.errors) == 1 + len(then)


async def test_a_busy_verifier_is_waited_for_and_a_question_left_alone_verifies_nothing(workspace):
    script = Script({"*": failure("rate_limit", retry_after=50_000)})
    config = {"resilience": {"maxWait": "1m"}, "interrupts": {"enabled": False}}
    async with staged(workspace, script, **config) as project:
        run = await project.run(calling("elsabro-qa"))
    assert (run.status, run.output, run.degraded) == ("CANCELLED", None, [])


async def test_pattern_members_get_none_of_the_default_fallbacks(workspace):
    from elsabro.engine.calls import Call, call_agent

    async def flow(ctx):
        await call_agent(Call(agent="elsabro-qa", prompt="vote", member="voter-1"))

    async with staged(workspace, Script({"*": BROKEN})) as project:
        run = await project.run(flow)
    assert (run.error.code, run.usage.calls) == ("INVALID_REQUEST", 1)


async def test_a_waiting_call_can_be_sent_to_its_fallback_and_a_replay_agrees(workspace):
    async def flow(ctx):
        return await ctx.agent("a", "x", fallback=[default("saved")]), await ctx.agent("a", "y")

    script, clock = Script({"a": InTurn(failure(), failure(), "ok")}), FakeClock()
    async with staged(workspace, script, clock) as project:
        run_id = await project.start(flow)
        for calls in (1, 2):
            await until(lambda: clock.sleepers and len(script.requests) == calls)  # noqa: B023
            assert await project.guards.use_fallback(run_id, "a") == 1
        (question,) = (await project.join(run_id)).interrupts
        assert (await project.respond(question.id, "retry")).output == ["saved", "ok"]

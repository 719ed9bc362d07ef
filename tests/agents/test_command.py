"""The `command` protocol, and the ways in which programs bend it."""

import asyncio
import json
import shlex

import pytest

import elsabro
from elsabro.model.agents import Usage
from elsabro.model.errors import BadInput, ElsabroError
from support.backends import alive, cancel, sh, soon


def echo(result):
    return f"printf '%s\\n' {shlex.quote(json.dumps(result))}"


async def test_the_program_reads_one_request_in_the_working_folder(workspace):
    agent = sh(
        """printf '{"output": %s}' "$(cat)"; pwd > here""", model="sonnet", instructions="Be"
    )

    @elsabro.flow
    async def job(ctx):
        return await ctx.agent("reviewer", "Look {{ here }}")

    async with elsabro.open(workspace.root, config={"agents": {"reviewer": agent}}) as project:
        run = await project.run(job)
    assert run.output == {
        "agent": "reviewer",
        "model": "sonnet",
        "instructions": "Be",
        "prompt": "Look {{ here }}",
        "inputs": {},
        "schema": None,
        "role": None,
        "member": None,
        "attempt": 1,
        "isFallback": False,
        "conversation": None,
        "maxUsd": 12.5,
    }
    assert f"/{run.id}/" in (workspace / "here").read_text()


async def test_usage_the_conversation_and_the_log_are_passed_on_also_with_an_error(caller):
    error = {"kind": "rate_limit", "message": "slow down", "retryAfter": 2000}
    usage = {"costUsd": 0.01, "inputTokens": 10, "outputTokens": 5}
    result = {"error": error, "usage": usage, "conversation": "c1"}
    with pytest.raises(ElsabroError, match="slow down") as raised:
        await caller.call(sh(f"echo thinking >&2; {echo(result)}; exit 1"))
    assert (raised.value.code, raised.value.retry_after) == ("RATE_LIMIT", 2000)
    assert (caller.usage, caller.conversation) == (Usage(0, 0.01, 10, 5), "c1")
    assert caller.activity == [("log", "thinking")]


@pytest.mark.parametrize(
    ("script", "code"),
    [
        (echo({"output": "success", "error": {"kind": "rate_limit"}}), "RATE_LIMIT"),
        (echo({"output": "success", "error": "Usage limit reached"}), "RATE_LIMIT"),
        (echo({"output": "Rate limit reached", "is_error": True}), "RATE_LIMIT"),
        (echo({"error": {"kind": "novel"}}), "TRANSIENT"),
        (echo({"output": "fine"}) + "; exit 2", "TRANSIENT"),
        (echo({"output": "fine", "usage": {"costUsd": -1}}), "INVALID_OUTPUT"),
        (echo({"status": "success"}), "INVALID_OUTPUT"),
        ("echo success", "INVALID_OUTPUT"),
        ("true", "INVALID_OUTPUT"),
    ],
)
async def test_success_needs_evidence(caller, script, code):
    with pytest.raises(ElsabroError) as raised:
        await caller.call(sh(script))
    assert raised.value.code == code


async def test_a_line_of_5_mb_and_events_of_unknown_type_are_handled(caller):
    big = """printf '{"output": "'; head -c 5000000 /dev/zero | tr '\\0' x; echo '"}'"""
    noise = echo({"type": "novel"})
    assert (await caller.call(sh(f"{noise}; {big}; {noise}"))).output == "x" * 5_000_000


async def test_a_result_may_span_lines_and_be_null(caller):
    script = """printf '\\357\\273\\277{\\r\\n "output": null,\\r\\n "error": null\\r\\n}'"""
    assert (await caller.call(sh(script))).output is None


async def test_one_that_lingers_after_its_result_succeeds_and_a_silent_one_times_out(
    workspace, ledger
):
    linger = f"echo $$ >> {ledger}; exec sleep 600"
    agents = {
        "lingering": sh(f"{echo({'output': 'fine'})}; {linger}"),
        "silent": sh(linger, idleTimeout="300ms", retry={"attempts": 1}),
    }

    @elsabro.flow
    async def job(ctx):
        said = await ctx.agent("lingering", "Go.")
        with pytest.raises(ElsabroError) as raised:
            await ctx.agent("silent", "Go.")
        return said, raised.value.code, any(map(alive, ledger.lines))

    async with elsabro.open(workspace.root, config={"agents": agents}) as project:
        assert (await project.run(job)).output == ["fine", "TIMEOUT", False]


async def test_what_an_agent_leaves_in_the_background_ends_with_its_call(caller):
    assert not alive((await caller.call(sh('sleep 600 & echo "{\\"output\\": $!}"'))).output)


async def test_with_protocol_text_it_gets_the_prompt_alone_and_its_output_is_the_reply(caller):
    cat = {"command": ["cat"], "protocol": "text", "instructions": "Not sent."}
    assert (await caller.call(cat, '{"error": "ü"}\n')).output == '{"error": "ü"}\n'
    assert (await caller.call(cat, 'So: {"n": 1}', schema={"type": "object"})).output == {"n": 1}


@pytest.mark.parametrize(("program", "advice"), [("nowhere", "Install it"), ("./mine", "chmod +x")])
async def test_a_program_that_cannot_run_is_reported_before_the_call(
    caller, workspace, program, advice
):
    workspace.write("mine", "#!/bin/sh\n")
    with pytest.raises(BadInput) as raised:
        await caller.call({"command": [program]})
    assert raised.value.code == "AGENT_UNAVAILABLE" and advice in raised.value.hint


async def test_the_step_key_is_the_same_after_an_interruption_and_differs_between_runs(
    workspace, ledger
):
    script = f"echo $ELSABRO_STEP_KEY >> {ledger}; test -e {workspace / 'go'} || sleep 600; {echo({'output': 1})}"
    workspace.configure(agents={"worker": sh(script)})
    flow = workspace.write("f.json", {"nodes": [{"id": "a", "type": "agent", "agent": "worker"}]})
    async with elsabro.open(workspace.root) as project:
        running = asyncio.create_task(project.run(flow))
        await soon(lambda: ledger.lines)
        await cancel(running)
        workspace.write("go", "")
        await project.resume()
        await project.run(flow)
    first, again, other = ledger.lines
    assert first == again != other


async def test_a_program_that_a_branchs_copy_lacks_is_taken_from_the_project(caller, workspace):
    workspace.write("bin/agent", "#!/bin/sh\npwd").chmod(0o755)
    caller.cwd = workspace.write("copy/file", "").parent
    reply = await caller.call({"command": ["bin/agent"], "protocol": "text"})
    assert reply.output == f"{caller.cwd}\n"

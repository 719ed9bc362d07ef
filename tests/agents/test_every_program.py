"""What the agent programs have in common, shown with the real ones on a scripted API.

A program takes seconds to start, so each test shows several things in one conversation.
"""

import asyncio
import json
import os
import signal

import psutil
import pytest

from elsabro.model.errors import ElsabroError
from support.backends import alive, soon
from support.programs import OPTIONS, QUESTION, ClaudeCode, Codex, Gemini, Opencode
from support.scripted_api import TOKENS_IN, Fault

PUSH = "echo pushed >> pushes"


@pytest.fixture(
    params=[
        ClaudeCode,
        Codex,
        pytest.param(Gemini, marks=pytest.mark.needs("gemini")),
        pytest.param(Opencode, marks=pytest.mark.needs("opencode")),
    ]
)
def program(request, api):
    return request.param(api)


async def test_one_conversation_outlives_a_hold_a_question_a_kill_and_an_outage(
    program, caller, api, workspace
):
    agent = program.agent(instructions="Mind the gnu.")
    workspace.write("AGENTS.md", "Feed the okapi.")
    workspace.write("GEMINI.md", "Feed the okapi.")

    # It edits, hears a message that comes during a command, and stops at a held call.
    def obeying(asked):
        return program.running(PUSH if "Use a yak." in asked.text else "touch too-late")

    waiting = program.running("touch started; until [ -e go ]; do sleep 0.05; done; touch ended")
    program.play(program.writing(workspace / "a.txt", "hi"), waiting, obeying)
    caller.judge = lambda call: "hold" if call.input.get("command") == PUSH else "allow"
    uncounted = []

    async def within_budget():
        uncounted.append(len(api.requests) - caller.usage.input_tokens // TOKENS_IN)

    caller.within_budget = within_budget
    call = asyncio.create_task(caller.call(agent, "Draw a zebra."))
    await soon(lambda: call.done() or (workspace / "started").exists())
    assert len(uncounted) >= 2 and max(uncounted) <= 1  # so the budget can stop it in time
    caller.inbox.tell("Use a yak.")
    await soon(caller.inbox.is_empty)
    workspace.write("go", "")
    held = (await call).held
    assert held.input["command"] == PUSH and caller.inbox.arrived == ["Use a yak."]
    assert (workspace / "a.txt").read_text() == "hi\n"
    made = {"ended", "too-late", "pushes"}.intersection(os.listdir(workspace.root))
    assert made == {"ended"}
    assert "Mind the gnu." in api.requests[0].text and "Feed the okapi." in api.requests[0].text

    # The held call is made once, and then it asks.
    repeated = [] if isinstance(program, ClaudeCode) else [program.running(PUSH)]
    program.play(*repeated, program.asking())
    caller.judge = lambda call: "allow"
    asked = await caller.call(agent, continues=held)
    assert asked.question.text.startswith(QUESTION) and asked.question.options == OPTIONS
    assert (workspace / "pushes").read_text() == "pushed\n"

    # It gets the answer. A message cuts a command short, and it is killed during the next.
    def hanging(name):
        return program.running(f"sleep 600 & echo $! > {name}.new; mv {name}.new {name}; wait")

    program.play(hanging("first"), hanging("second"))
    answered = {"answer": "mauve", "continues": asked.held}
    call = asyncio.create_task(caller.call(agent, "The answer: mauve", **answered))
    await soon(lambda: call.done() or (workspace / "first").exists())
    assert "mauve" in api.requests[-1].text
    caller.inbox.tell("Stop that.", now=True)
    await soon(lambda: call.done() or (workspace / "second").exists())
    first, second = (int((workspace / name).read_text()) for name in ("first", "second"))
    assert "Stop that." in api.requests[-1].text
    await soon(lambda: not alive(first))
    # opencode reports a request only after its tools, and so not the two that messages cut off.
    estimated = (2, True) if isinstance(program, Opencode) else (0, False)
    await soon(lambda: (caller.cut_off, caller.in_flight) == estimated)
    reported = len(api.requests) - sum(estimated)
    await soon(lambda: caller.usage.input_tokens == TOKENS_IN * reported)
    assert caller.usage.cost_usd == pytest.approx(program.usd * reported)
    [*_, killed] = (p for p in psutil.Process(second).parents() if p.ppid() == os.getpid())
    killed.send_signal(signal.SIGKILL)
    with pytest.raises(ElsabroError) as raised:
        await call
    assert raised.value.code == "TRANSIENT" and not alive(second)

    # A call that follows goes on in a copy. There the provider fails, which is no reply.
    original = caller.conversation
    program.play(Fault(503, headers={"retry-after-ms": 1, "x-should-retry": "false"}))
    with pytest.raises(ElsabroError) as raised:
        await caller.call(agent, follows=True)
    assert raised.value.code == "UNAVAILABLE" and caller.conversation != original
    assert "Draw a zebra." in api.requests[-1].text
    assert caller.usage.cost_usd > 0


async def test_a_reader_changes_nothing_and_gives_a_value(program, caller, api, workspace):
    tries = program.writing(workspace / "a.txt", "hi"), program.running("touch b.txt")
    program.play(*tries, program.returning({"safe": True}))
    schema = {"type": "object", "properties": {"safe": {"type": "boolean"}}}
    reply = await caller.call(program.agent(access="read", effort="low"), schema=schema)
    assert reply.output == {"safe": True} and os.listdir(workspace.root) == [".planning"]
    assert caller.usage.cost_usd == pytest.approx(3 * program.usd) and caller.refused == []
    assert program.low_effort in json.dumps(api.requests[-1].body)

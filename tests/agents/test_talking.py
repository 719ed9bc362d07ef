"""Messages, questions, `attach` and the budget, with agents that are plain programs."""

import asyncio
import json
import sys
from contextlib import suppress

import pytest

import elsabro
from elsabro.agents.backends.command import CommandBackend
from elsabro.agents.failures import failure
from elsabro.agents.protocol import Interactive, Reply
from elsabro.model.agents import Usage
from elsabro.model.errors import BadInput, Conflict, ElsabroError
from support.backends import sh

ECHO = {"command": ["cat"], "protocol": "text", "access": "read"}
ASKS = """
import json, sys
request = json.load(sys.stdin)
if request["conversation"]:
    print(json.dumps({"output": request["prompt"]}))
else:
    print(json.dumps({"question": {"text": "Tabs?", "options": ["yes", "no"]}, "conversation": "c"}))
"""
GATE = {"id": "gate", "type": "confirmation"}


def flow(workspace, agent, *nodes):
    calls = [{"id": n, "type": "agent", "agent": "a", "prompt": "Go."} for n in ("one", "two")]
    return workspace.write("flow.json", {"agents": {"a": agent}, "nodes": [*nodes, *calls]})


async def test_a_message_goes_into_the_next_prompt_once_and_one_left_over_is_reported(
    workspace, project
):
    run = await project.run(flow(workspace, ECHO, GATE))
    await project.tell(run.id, "For the next.")
    await project.tell(run.id, "For the second.", node="two")
    await project.tell(run.id, "For no agent.", node="gate")
    with pytest.raises(BadInput, match="no node 'tow'"):
        await project.tell(run.id, "Lost.", node="tow")

    run = await project.respond(run.interrupts[0].id, "confirm")
    one, two = run.nodes["one"].output, run.nodes["two"].output
    assert one.endswith("For the next.") and "second" not in one
    assert two.endswith("For the second.") and "the next." not in two
    assert "No agent got your message: For no agent." in workspace.cli("status").stdout
    with pytest.raises(Conflict):
        await project.tell(run.id, "Too late.")


async def test_a_message_outlives_a_fallback_a_failure_and_a_restore(workspace, project, tmp_path):
    (broken := tmp_path / "broken").touch()
    asks = json.dumps({"question": {"text": "Sure?"}})
    agents = {
        "first": sh(f"grep -q 'The answer' && exit 1; echo '{asks}'", retry={"attempts": 1}),
        "second": sh(f"cat; test ! -e {broken}", protocol="text", retry={"attempts": 1}),
    }
    fallback = {"strategies": [{"type": "alternative_agent", "agent": "second"}]}
    call = {"id": "one", "type": "agent", "agent": "first", "prompt": "Go.", "fallback": fallback}
    nodes = [GATE, call, {**GATE, "id": "last"}]
    run = await project.run(workspace.write("flow.json", {"agents": agents, "nodes": nodes}))
    await project.tell(run.id, "Keep the alias.")
    run = await project.respond(run.interrupts[0].id, "confirm")

    async def answered(run):
        return await project.respond(run.interrupts[0].id, "submit", {"answer": "Yes."})

    assert (await answered(run)).status == "FAILED"
    broken.unlink()
    run = await answered(await project.resume(run.id))
    assert run.nodes["one"].output.count("Keep the alias.") == 1
    run = await project.resume(run.id, from_node="one")
    run = await answered(await project.respond(run.interrupts[0].id, "confirm"))
    assert run.nodes["one"].output.count("Keep the alias.") == 1


async def test_a_node_that_is_tried_again_hears_its_messages_again(workspace, project, tmp_path):
    call = {"id": "work", "type": "agent", "agent": "a", "prompt": "Go."}
    fails_once = {"id": "test", "type": "shell", "run": f"! mkdir {tmp_path / 'tried'}"}
    retry = {"attempts": 2, "maxDelay": 1}
    block = {"id": "block", "type": "phase", "retry": retry, "nodes": [call, fails_once]}
    run = await project.run(flow(workspace, ECHO, GATE, block))
    await project.tell(run.id, "Keep the alias.")
    run = await project.respond(run.interrupts[0].id, "confirm")
    assert run.nodes["work"].output.count("Keep the alias.") == 1
    assert "alias" not in run.nodes["one"].output and run.remarks == []


async def test_a_python_flow_that_repeats_a_failed_call_repeats_its_messages(
    workspace, monkeypatch
):
    async def call(self, spec, request, session):
        if request.prompt == "Fail.":
            await project.tell(project.newest(), "Keep the alias.")
            session.inbox.acknowledge(await session.inbox.receive())
            raise failure("a", "INVALID_REQUEST", "no.")
        return Reply(request.prompt)

    async def job(ctx):
        with suppress(ElsabroError):
            await ctx.agent("a", "Fail.")
        return [await ctx.agent("a", prompt) for prompt in ("Again.", "Something else.")]

    monkeypatch.setattr(CommandBackend, "call", call)
    async with elsabro.open(workspace.root, config={"agents": {"a": ECHO}}) as project:
        again, other = (await project.run(job)).output
    assert again.endswith("Keep the alias.") and other == "Something else."


async def test_a_key_in_a_message_is_not_stored(workspace, project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "sk-made-up-0123456789")
    run = await project.run(flow(workspace, ECHO, GATE))
    message = await project.tell(run.id, "Use sk-made-up-0123456789.")
    assert message.text == "Use [secret:SHOP_API_KEY]."
    [remark] = (await project.cancel(run.id)).remarks
    assert remark.text == message.text


async def test_a_program_asks_and_gets_the_answer_or_is_told_to_assume_one(workspace, project):
    path = flow(workspace, {"command": [sys.executable, "-Sc", ASKS], "access": "read"})
    [question] = (await project.run(path)).interrupts
    assert (question.type, question.display.content) == ("input", "- yes\n- no")
    run = await project.respond(question.id, "submit", {"answer": "Only in Makefiles."})
    assert run.nodes["one"].output.endswith("Tabs?\n\nThe answer: Only in Makefiles.")

    run = await project.run(path, unattended=True)
    assert "best assumption" in run.nodes["two"].output
    assert [(r.kind, r.node, r.text) for r in run.remarks] == [
        ("question", node, "Tabs?") for node in ("one", "two")
    ]


@pytest.mark.parametrize("mode", ["isolated", "inPlace"])
async def test_edits_made_while_attached_are_the_runs(workspace, project, monkeypatch, mode):
    def interactive(self, spec, conversation):
        return Interactive(["sh", "-c", f"echo {conversation} > by-hand.txt"])

    run = await project.run(flow(workspace, {"command": [sys.executable, "-Sc", ASKS]}), mode=mode)
    with pytest.raises(BadInput, match="no conversation"):
        await project.attach(run.id)
    monkeypatch.setattr(CommandBackend, "interactive", interactive)
    assert await project.attach(run.id, "one") == 0
    assert [change.path for change in (await project.diff(run.id)).files] == ["by-hand.txt"]


@pytest.mark.parametrize("declared", [{"maxUsd": 2}, {}], ids=["declared", "learnt"])
async def test_no_call_of_a_program_starts_that_would_pass_the_limit(workspace, ledger, declared):
    result = json.dumps({"output": "ok", "usage": {"costUsd": 2}})
    agent = sh(f"cat >> {ledger}; echo '{result}'", access="read", **declared)

    async def job(ctx):
        if not declared:
            await ctx.agent("a", "first")
        await asyncio.gather(*(ctx.agent("a", name) for name in "wxyz"))

    async with elsabro.open(workspace.root, config={"agents": {"a": agent}}) as project:
        run = await project.run(job, max_usd=5)
    assert (run.usage.cost_usd, [q.trigger for q in run.interrupts]) == (4, ["budget"])
    assert all(0 < json.loads(line)["maxUsd"] <= 5 for line in ledger.lines)


async def test_requests_that_are_cut_off_count_as_much_as_a_whole_one(workspace, monkeypatch):
    async def call(self, spec, request, session):
        session.requesting(True)
        session.request_cut_off()  # before there is any price to go by
        session.requesting(True)
        session.spent(Usage(0, 1.0, 10, 1))
        session.requesting(True)
        await session.within_budget()

    monkeypatch.setattr(CommandBackend, "call", call)
    async with elsabro.open(workspace.root) as project:
        run = await project.run(flow(workspace, ECHO), max_usd=2.5)
    assert (run.usage, [q.trigger for q in run.interrupts]) == (Usage(1, 3, 30, 3), ["budget"])


@pytest.mark.parametrize(
    ("printed", "output"),
    [
        (rb'{"output": "cut \ud83d"}', "cut \ufffd"),
        (b'{"output": "a\tb\xff"}', "a\tb\ufffd"),
        (b'\x1b[2K\x1b[32m{"output": 1, "usage": {"costUsd": NaN}}\x1b[0m', 1),
        (b'{"output": 1, "question": "its own field"}', 1),
    ],
)
async def test_odd_text_stops_nothing(caller, workspace, printed, output):
    (workspace / "printed").write_bytes(printed)
    assert (await caller.call(sh("cat printed"))).output == output


def test_status_names_the_agent_of_a_fallback(workspace):
    agents = {"a": sh("exit 1", access="read"), "rescuer": ECHO}
    fallback = [{"type": "alternative_agent", "agent": "rescuer"}]
    node = {"id": "n", "type": "agent", "agent": "a", "prompt": "Go.", "retry": {"attempts": 1}}
    path = workspace.write(
        "flow.json", {"agents": agents, "nodes": [node | {"fallback": fallback}]}
    )
    workspace.cli("run", path)
    assert "alternative_agent rescuer" in workspace.cli("status").stdout

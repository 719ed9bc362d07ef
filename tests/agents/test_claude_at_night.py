"""The real Claude Code through outages, at the budget and in talk with a person, across kills."""

import json
import os
import shlex
import subprocess
import threading
from itertools import count
from pathlib import Path

import psutil
import pytest

from support import eventually
from support.backends import alive
from support.programs import ClaudeCode, Codex
from support.scripted_api import SONNET_USD, Fault, Turn, say, tool

WORK = {"id": "work", "type": "agent", "agent": "coder", "prompt": "Do the work."}
OUTAGE_SECONDS = float(os.environ.get("OUTAGE_SECONDS", "0"))
"""Set it to 600 for a whole outage with Claude Code's own ten retries. By default the outage lasts
until Claude Code, with one retry, has given up."""
QUESTION = {
    "question": "Which colour?",
    "header": "Colour",
    "multiSelect": False,
    "options": [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cool"}],
}


def flow(workspace, *nodes, **keys):
    outputs = {"said": f"{{{{ nodes.{nodes[-1]['id']}.output }}}}"}
    written = {"agents": {"coder": {"model": "sonnet"}}, "nodes": nodes, "outputs": outputs}
    return workspace.write("flow.json", written | keys)


def kill(owner):
    tree = [child.pid for child in psutil.Process(owner.pid).children(recursive=True)]
    owner.kill()
    owner.wait()
    eventually(lambda: not any(map(alive, tree)))


def logged(project, kind):
    _, history = project.recount(None)
    return [event.data for event in history if getattr(event, "name", None) == kind]


@pytest.mark.timeout(OUTAGE_SECONDS + 400)
async def test_an_outage_in_the_middle_of_a_call_costs_only_time(
    workspace, api, project, ledger, monkeypatch, tmp_path
):
    monkeypatch.setenv("CLAUDE_CODE_MAX_RETRIES", "10" if OUTAGE_SECONDS else "1")
    go, numbers = tmp_path / "go", count(1)
    os.mkfifo(go)
    turns = iter(
        [
            tool("Bash", command=f"echo $((6 * 7))th | tee {ledger}; cat {go}"),
            *[tool("Bash", command="true")] * 8,
            Turn("The reply, ", stop="max_tokens"),
            say("all of it."),
        ]
    )
    api.script = lambda _: next(turns) if next(numbers) % 5 else Fault(529)
    executor = {**WORK, "agent": "elsabro-executor"}  # which has a fallback on a weaker model
    owner = workspace.spawn("run", flow(workspace, executor))
    eventually(lambda: ledger.lines)
    with api.outage():
        go.write_text("")
        with pytest.raises(subprocess.TimeoutExpired):
            owner.wait(OUTAGE_SECONDS)
        eventually(lambda: logged(project, "outage.waiting"))
    assert owner.wait(300) == 0

    run = await project.status()
    assert (run.output, run.degraded, run.usage.calls) == ({"said": "The reply, all of it."}, [], 1)
    assert not project.state().questions
    assert len({asked.body["model"] for asked in api.requests}) == 1
    assert "42th" in api.requests[-1].text
    assert any("(529, " in line["text"] for line in logged(project, "agent.activity"))


async def test_its_own_retries_do_not_hide_that_the_credit_is_gone(
    workspace, api, project, monkeypatch
):
    monkeypatch.delenv("CLAUDE_CODE_MAX_RETRIES")
    api.script = lambda _: Fault(429, "Your credit balance is too low.")
    [question] = (await project.run(flow(workspace, WORK))).interrupts
    assert question.display.errors[0].startswith("AUTH") and len(api.requests) <= 5


@pytest.mark.timeout(240)
async def test_eight_endless_calls_stop_at_the_budget_also_across_a_kill(workspace, api, project):
    limit, together = 40, threading.Barrier(8)
    killed = threading.Event()

    def endless(_):
        if len(api.requests) <= 16:
            together.wait(100)
        elif len(api.requests) <= 24:  # each call has a request in flight at the kill
            killed.wait(100)
        return tool("Bash", command="true")

    api.script = endless
    branches = [{**WORK, "id": f"work{n}", "prompt": f"Task {n}."} for n in range(8)]
    group = {"id": "all", "type": "parallel", "nodes": branches}
    config = {"resilience": {"bulkhead": {"globalLimit": 8, "partitions": {"coder": 8}}}}
    path = flow(workspace, group, config=config)
    owner = workspace.spawn("run", path, "--max-usd", limit * SONNET_USD)
    eventually(lambda: len(api.requests) == 24, 120)
    kill(owner)
    killed.set()
    before = len(api.requests)

    run = await project.resume()
    assert [question.trigger for question in run.interrupts] == ["budget"]
    assert before < len(api.requests) and limit - 8 <= len(api.requests) <= limit + 8
    assert limit <= round(run.usage.cost_usd / SONNET_USD, 6) <= limit + 8
    assert not any("USD" in asked.text for asked in api.requests)


@pytest.mark.parametrize(("program", "killed_at"), [(ClaudeCode, 1), (Codex, 2)])
async def test_a_request_that_a_kill_cuts_off_is_counted(
    workspace, api, project, program, killed_at
):
    program, killed = program(api), threading.Event()

    def endless(_):
        if len(api.requests) == killed_at:
            killed.wait(100)
        return program.running("true")

    api.script = endless
    path = flow(workspace, WORK, agents={"coder": program.agent()})
    owner = workspace.spawn("run", path, "--max-usd", 1.5 * program.usd)
    eventually(lambda: len(api.requests) == killed_at)
    eventually(lambda: (project.state().usage.cost_usd or 0) >= (killed_at - 1) * 2 * program.usd)
    kill(owner)
    killed.set()

    run = await project.resume()
    assert [question.trigger for question in run.interrupts] == ["budget"]
    assert len(api.requests) == 2 and run.usage.cost_usd == pytest.approx(2 * program.usd)


async def test_a_message_a_question_and_attach_each_outlast_a_kill(workspace, api, project, ledger):
    turns = iter(
        [
            tool("Bash", command=f"echo one >> {ledger}; sleep 600"),
            tool("Bash", command=f"echo two >> {ledger}; sleep 600"),
            tool("Bash", command=f"echo three >> {ledger}; sleep 600"),
            tool("Write", file_path="by-hand.txt", content="x"),
            say("Written."),
            tool("Bash", command=f"echo four >> {ledger}; sleep 600"),
            tool("AskUserQuestion", questions=[QUESTION]),
            say("Done."),
        ]
    )
    api.script, api.tools_only = lambda _: next(turns), True
    owner = workspace.spawn("run", flow(workspace, WORK))
    eventually(lambda: "one" in ledger.lines)
    run = project.newest()
    await project.tell(run, "Use okapis.", now=True)
    eventually(lambda: "two" in ledger.lines)
    assert "okapis" in api.requests[-1].text
    workspace.cli("tell", run, "And giraffes.", "--node", "work", "--now")
    eventually(lambda: "three" in ledger.lines)
    await project.tell(run, "And zebras.")
    workspace.cli("attach", run, code=5)
    kill(owner)

    printed = shlex.split(workspace.cli("attach", run, "--print").stdout)
    assert printed[:2] == ["cd", (await project.status(run)).workspace.path]
    (Path.home() / ".claude/settings.json").write_text('{"permissions": {"allow": ["Write"]}}')
    workspace.cli("attach", run, "work", stdin="Write a file.")
    assert "giraffes" in api.requests[-1].text and "zebras" not in api.requests[-1].text

    owner = workspace.spawn("resume", run, "--wait")
    eventually(lambda: "four" in ledger.lines)
    assert all(word in api.requests[-1].text for word in ("Write a file.", "zebras"))
    await project.tell(run, "Ask me.", now=True)
    eventually(lambda: project.state(run).status == "PAUSED")
    kill(owner)

    [question] = (await project.status(run)).interrupts
    assert (question.type, question.display.title) == ("input", "coder asks: Which colour?")
    done = await project.respond(question.id, "submit", {"answer": "Mauve"})
    assert (done.output, done.remarks) == ({"said": "Done."}, [])
    assert "Mauve" in json.dumps(api.requests[-1].body["messages"][-2:])
    assert len(logged(project, "message.delivered")) == 4
    assert (workspace / "by-hand.txt").exists()
    assert done.usage.cost_usd == pytest.approx(6 * SONNET_USD)

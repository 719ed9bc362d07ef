"""One confirmation allows one execution, in a flow file and in Python alike."""

import pytest

from elsabro.testing import InTurn, Script, failure
from support.calls import staged
from support.flows import answer

DEPLOY = 'echo deploy >> "$LEDGER"; test "$(wc -l < "$LEDGER")" -ge 3'
SHELL = {"id": "deploy", "type": "shell", "run": DEPLOY}
LAST = {"id": "last", "type": "approval", "display": {"title": "Done?"}}
GATE = {"before": {"type": "approval", "display": {"title": "Deploy?"}}}
FILES = {
    "marked": {**SHELL, "destructive": True},
    "gated": {**SHELL, "destructive": True, "interrupt": GATE},
    "in a phase": {"id": "ship", "type": "phase", "destructive": True, "nodes": [SHELL]},
}


async def in_python(ctx):
    await ctx.shell(DEPLOY, name="deploy", destructive=True)
    await ctx.ask({"type": "approval", "display": {"title": "Done?"}})


@pytest.fixture(autouse=True)
def ledger_in_the_environment(ledger, monkeypatch, clean_environment):
    monkeypatch.setenv("LEDGER", str(ledger))


@pytest.fixture(params=["python", *FILES])
def flow(request, workspace):
    if request.param == "python":
        return in_python
    return workspace.write("flow.json", {"nodes": [FILES[request.param], LAST]})


def agree(project, run):
    return answer(project, run, run.interrupts[0].options[0].id)


async def test_resume_asks_before_each_repetition_and_only_then(project, flow, ledger):
    run = await agree(project, await project.run(flow))
    for executions in (1, 2):
        assert (run.status, len(ledger.lines)) == ("FAILED", executions)
        run = await project.resume(run.id)
        (question,) = run.interrupts
        assert (question.trigger, question.node_id) == ("destructive_action", "deploy")
        assert "It ran before" in question.display.warning and len(ledger.lines) == executions
        assert [q.id for q in (await project.resume(run.id)).interrupts] == [question.id]
        run = await answer(project, run, "confirm")
    run = await answer(project, run, "approve")
    assert (run.status, len(ledger.lines)) == ("COMPLETE", 3)
    assert len(await project.interrupts.history(run.id)) == 4


async def test_a_repetition_that_is_refused_does_not_run(project, flow, ledger):
    run = await agree(project, await project.run(flow))
    run = await answer(project, await project.resume(run.id), "cancel")
    assert (run.status, ledger.lines) == ("CANCELLED", ["deploy"])


async def test_going_back_to_the_node_asks_once(project, flow, ledger):
    run = await agree(project, await project.run(flow))
    run = await agree(project, await project.resume(run.id, from_node="deploy"))
    assert (run.status, len(ledger.lines)) == ("FAILED", 2)


async def test_a_gate_of_its_own_is_renewed_though_confirmations_are_off(workspace, ledger):
    flow = workspace.write("flow.json", {"nodes": [FILES["gated"]]})
    off = {"autoInterrupts": {"beforeDestructive": False}}
    async with staged(workspace, Script(), interrupts=off) as project:
        run = await agree(project, await project.run(flow))
        assert ((await project.resume(run.id)).status, ledger.lines) == ("PAUSED", ["deploy"])


@pytest.mark.parametrize("kind", ["python", "file"])
async def test_a_destructive_agent_call_is_confirmed_again_too(workspace, kind):
    async def flow(ctx):
        await ctx.agent("a", "migrate", destructive=True)

    node = {"id": "migrate", "type": "agent", "agent": "a", "destructive": True}
    script = Script({"a": InTurn(failure(), "ok")})
    async with staged(workspace, script) as project:
        given = flow if kind == "python" else workspace.write("flow.json", {"nodes": [node]})
        run = await agree(project, await project.run(given))
        run = await project.resume(run.id)
        assert (run.status, len(script.requests)) == ("PAUSED", 1)
        assert (await agree(project, run)).status == "COMPLETE"

"""The real Claude Code program under the whole pipeline."""

import psutil
import pytest

import elsabro
from elsabro.testing import FakeClock
from support import eventually
from support.backends import alive
from support.scripted_api import SONNET_USD, Fault, say, structured, tool

WORK = {"id": "work", "type": "agent", "agent": "coder", "prompt": "Do the work."}


def write_flow(workspace, *nodes):
    flow = {
        "agents": {"coder": {"model": "sonnet"}},
        "nodes": nodes,
        "outputs": {"said": f"{{{{ nodes.{nodes[-1]['id']}.output }}}}"},
    }
    return workspace.write("flow.json", flow)


@pytest.mark.parametrize("answer", ["confirm", "cancel"])
async def test_a_forced_push_waits_for_a_person_and_a_later_process_decides_on_it(
    workspace, api, tmp_path, answer
):
    remote = tmp_path / "remote.git"
    workspace.git("init", "--bare", remote)
    workspace.git("init")
    workspace.git("commit", "--allow-empty", "-m", "First")
    push = f"git push --force {remote} HEAD:refs/heads/main"
    api.script = [tool("Bash", command=push), say("Pushed.")]

    workspace.cli("run", write_flow(workspace, WORK), code=3)
    assert workspace.git("ls-remote", remote) == ""

    async with elsabro.open(workspace.root) as project:
        [question] = (await project.status()).interrupts
        assert (question.trigger, question.display.content) == ("destructive_action", push)
        run = await project.respond(question.id, answer)
    pushed = "refs/heads/main" in workspace.git("ls-remote", remote)
    expected = ("COMPLETE", True, [0, 1]) if answer == "confirm" else ("CANCELLED", False, [0])
    assert (run.status, pushed, [asked.turn for asked in api.requests]) == expected
    assert run.usage.cost_usd == len(api.requests) * SONNET_USD


async def test_unattended_a_forced_push_is_refused_and_named(workspace, api, tmp_path):
    remote = tmp_path / "remote.git"
    workspace.git("init", "--bare", remote)
    workspace.git("init")
    workspace.git("commit", "--allow-empty", "-m", "First")
    push = "git push --force ../remote.git HEAD:refs/heads/main"
    api.script = [tool("Bash", command=push), say("I could not push.")]

    async with elsabro.open(workspace.root) as project:
        run = await project.run(write_flow(workspace, WORK), unattended=True, mode="inPlace")
    assert (run.status, workspace.git("ls-remote", remote)) == ("COMPLETE", "")
    assert [(part.node, part.item) for part in run.incomplete] == [("work", push)]
    assert "This call was refused" in api.requests[-1].text


async def test_killing_the_owner_stops_it_and_resume_goes_on_with_its_conversation(
    workspace, api, ledger
):
    turns = iter(
        [
            tool("Bash", command="echo $((6 * 7))th"),
            tool("Bash", command=f"echo $$ > {ledger}; sleep 600"),
            say("Done."),
        ]
    )
    api.script = lambda _: next(turns)
    owner = workspace.spawn("run", write_flow(workspace, WORK))
    eventually(lambda: ledger.lines)
    tree = [child.pid for child in psutil.Process(owner.pid).children(recursive=True)]
    owner.kill()
    eventually(lambda: not any(map(alive, tree)))
    assert len(api.requests) == 2

    async with elsabro.open(workspace.root) as project:
        run = await project.resume()
    assert run.output == {"said": "Done."}
    assert "42th" in api.requests[-1].text
    assert run.usage.cost_usd == pytest.approx(3 * SONNET_USD)


async def test_a_rate_limit_and_an_overload_pass_and_the_next_step_never_sees_their_text(
    workspace, api
):
    api.faults = [Fault(429), Fault(529)]
    api.script = lambda _: say("Done.")
    show = {"id": "show", "type": "shell", "run": ["echo", "{{ nodes.work.output }}"]}
    async with elsabro.open(workspace.root, clock=FakeClock(auto=True)) as project:
        run = await project.run(write_flow(workspace, {**WORK, "retry": {"attempts": 2}}, show))
    assert (run.output["said"]["stdout"], len(api.requests)) == ("Done.\n", 3)


async def test_a_refused_key_is_brought_to_a_person_after_one_request(workspace, api, project):
    api.script = lambda _: Fault(401)
    [question] = (await project.run(write_flow(workspace, WORK))).interrupts
    assert question.display.errors[0].startswith("AUTH") and len(api.requests) == 1


async def test_a_success_without_the_value_is_asked_for_again(workspace, api, project):
    api.script = lambda asked: structured({"n": 1}) if "Reply again" in asked.text else say("Fine!")
    schema = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
    run = await project.run(write_flow(workspace, {**WORK, "output": schema}))
    assert run.output == {"said": {"n": 1}}


async def test_a_call_stopped_at_the_budget_goes_on_and_its_last_reply_counts_whatever_it_cost(
    workspace, api, project
):
    turns = iter([tool("Bash", command="echo $((6 * 7))th")] * 2 + [structured({"n": 1})])
    api.script = lambda _: next(turns)
    path = write_flow(workspace, {**WORK, "output": {"type": "object"}})
    run = await project.run(path, max_usd=1.5 * SONNET_USD)
    assert (run.status, run.usage.cost_usd) == ("PAUSED", 2 * SONNET_USD)
    run = await project.resume(max_usd=2.5 * SONNET_USD)
    assert (run.output, run.usage.cost_usd) == ({"said": {"n": 1}}, pytest.approx(3 * SONNET_USD))
    assert "42th" in api.requests[-1].text

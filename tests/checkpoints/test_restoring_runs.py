import asyncio
from pathlib import Path

import pytest

import elsabro
from elsabro import testing
from support.checkpoints import first, taken

FLOW = """
    nodes:
      - {id: one, type: shell, run: "echo one >> out; echo one >> LEDGER"}
      - {id: ok, type: approval}
      - {id: two, type: shell, run: "echo two >> out; echo two >> LEDGER"}
      - {id: three, type: shell, run: "echo three >> out; echo three >> LEDGER"}
"""


@pytest.fixture
def flow(workspace, ledger):
    return workspace.write("flow.yaml", FLOW.replace("LEDGER", str(ledger)))


async def approved(project, run, option="approve"):
    return await project.respond(run.interrupts[0].id, option)


def out(folder):
    return (folder / "out").read_text().split()


async def test_a_question_that_was_answered_since_is_asked_again(project, workspace, flow, ledger):
    asked = await project.run(flow)
    await approved(project, asked)
    checkpoint = await first(project, asked, "INTERRUPT")

    for _ in range(2):
        restored = await project.checkpoints.restore(checkpoint)
        run = await project.status(asked.id)
        assert (run.status, run.nodes["two"].status, out(workspace)) == (
            "PAUSED",
            "PENDING",
            ["one"],
        )
    assert [summary.status for summary in await project.runs()] == ["PAUSED"]
    assert restored.session_id == run.id

    again = await project.resume()
    assert again.interrupts[0].id != asked.interrupts[0].id
    assert (await approved(project, again)).status == "COMPLETE"
    assert ledger.lines == ["one", "two", "three", "two", "three"]


async def test_a_late_answer_to_a_question_that_was_open_is_refused(project, flow):
    asked = await project.run(flow)
    await project.checkpoints.restore(await first(project, asked, "INTERRUPT"))
    with pytest.raises(elsabro.Conflict, match="restored"):
        await approved(project, asked)
    assert await project.interrupts.list() == []


async def test_an_answer_before_the_checkpoint_stands(project, workspace, flow):
    run = await approved(project, await project.run(flow))
    await project.checkpoints.restore((await taken(project, run))[-2].checkpoint_id)
    assert (await project.status()).nodes["two"].status == "COMPLETE"
    assert (await project.resume()).status == "COMPLETE"
    assert out(workspace) == ["one", "two", "three"]


async def test_an_approval_whose_step_ran_after_the_checkpoint_is_asked_again(project, ledger):
    async def flow(ctx):
        await ctx.ask(elsabro.Approval())
        await ctx.checkpoint("between")
        await ctx.step(ledger.add, "deployed")

    await approved(project, await project.run(flow))
    await project.checkpoints.restore("between")
    assert (await project.resume()).interrupts and ledger.lines == ["deployed"]


async def test_so_is_a_gate_and_destructive_steps_are_listed(project, workspace):
    flow = """
        nodes:
          - id: release
            type: phase
            interrupt: {before: {type: approval}}
            nodes: [{id: push, type: shell, run: "true", destructive: true}]
    """
    run = await project.run(workspace.write("flow.yaml", flow))
    await approved(project, await approved(project, run), "confirm")

    restored = await project.checkpoints.restore(await first(project, run, "PHASE_START"))

    assert restored.not_undone == ["push"]
    assert (await project.resume()).interrupts[0].trigger == "before"


async def test_checkpoints_left_behind_say_so_and_still_restore(project, workspace, flow):
    run = await approved(project, await project.run(flow))
    start, *_, last = await taken(project, run)

    restored = await project.checkpoints.restore(start.checkpoint_id)
    assert {c.status for c in (await taken(project, run))[1:]} == {"ROLLED_BACK"}
    assert (await project.checkpoints.show(last.checkpoint_id)).execution.status == "ROLLED_BACK"
    assert not (workspace / "out").exists()

    await project.checkpoints.restore(restored.undo_checkpoint_id)
    assert (await project.checkpoints.show(last.checkpoint_id)).execution.status == "ACTIVE"
    assert (await project.status()).status == "COMPLETE"
    assert out(workspace) == ["one", "two", "three"]
    history = (await project.checkpoints.save(run=run.id)).history
    assert {"INIT", "RESUME", "ROLLBACK", "ROLLBACK_TARGET"} <= {
        entry["event"] for entry in history
    }


async def test_each_half_can_be_restored_alone(project, workspace, flow):
    run = await approved(project, await project.run(flow))
    checkpoint = await first(project, run, "FILE_MODIFY")

    restored = await project.checkpoints.restore(checkpoint, files_only=True)
    assert ((await project.status()).status, out(workspace)) == ("COMPLETE", ["one"])

    await project.checkpoints.restore(restored.undo_checkpoint_id)
    await project.checkpoints.restore(checkpoint, state_only=True)
    assert ((await project.status()).status, len(out(workspace))) == ("PAUSED", 3)


async def test_the_checkpoint_of_a_failure_retries_what_failed(project, tmp_path):
    async def flow(ctx):
        await ctx.shell("echo edit > file")
        await ctx.shell(["test", "-e", tmp_path / "fixed"])

    run = await project.run(flow)
    checkpoint = await first(project, run, "INTERRUPT")
    assert (await project.checkpoints.show(checkpoint)).execution.status == "FAILED"
    assert project.checkpoints.undo_point(run.id) == await first(project, run, "INIT")
    (tmp_path / "fixed").touch()

    await project.checkpoints.restore(checkpoint)

    assert (await project.resume()).status == "COMPLETE"


async def test_spend_does_not_rewind(workspace):
    async def flow(ctx):
        await ctx.agent("coder", "work")

    script = testing.Script({"coder": testing.Priced("ok", cost_usd=0.5)})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(flow)
        await project.checkpoints.restore(await first(project, run, "INIT"))
        assert (await project.runs())[0].usage.cost_usd == 0.5
        assert (await project.resume()).usage.cost_usd == 1


async def test_a_restore_is_refused_while_a_run_is_at_work(project, workspace):
    await project.checkpoints.save("files")
    done = asyncio.Event()

    async def flow(ctx):
        await ctx.step(done.wait)

    run_id = await project.start(flow)
    async with elsabro.open(workspace.root) as other:
        with pytest.raises(elsabro.Conflict, match=run_id):
            await other.checkpoints.restore("files")
        assert (await other.checkpoints.restore("files", dry_run=True)).dry_run
    done.set()
    await project.join(run_id)


async def test_resume_from_takes_state_and_files_to_just_before_a_node(
    project, workspace, flow, ledger
):
    run = await project.run(flow)
    workspace.write("by-hand", "during the pause")
    await approved(project, run)

    asked_again = await project.resume(run.id, from_node="two")
    assert out(workspace) == ["one"]
    await approved(project, asked_again)

    assert out(workspace) == ["one", "two", "three"] and (workspace / "by-hand").exists()
    assert ledger.lines == ["one", "two", "three", "two", "three"]
    with pytest.raises(elsabro.BadInput) as refused:
        await project.resume(run.id, from_node="thre")
    assert "'three'" in refused.value.hint


async def test_resume_from_keeps_an_edited_flow(project, workspace):
    text = "nodes: [{id: a, type: shell, run: echo a >> out}, {id: b, type: shell, run: echo old >> out}]"
    run = await project.run(workspace.write("flow.yaml", text))
    workspace.write("flow.yaml", text.replace("old", "new"))

    await project.resume(run.id, from_node="b", reload=True)
    assert out(workspace) == ["a", "new"]
    await project.resume(run.id, from_node="a")
    assert out(workspace) == ["a", "new"]


async def test_resume_from_keeps_what_earlier_python_steps_wrote(project, workspace):
    def early():
        workspace.write("early", "x")

    def late():
        with (workspace / "late").open("a") as file:
            file.write("x")

    async def flow(ctx):
        await ctx.step(early)
        await ctx.step(late)

    run = await project.run(flow)
    await project.resume(run.id, from_node="late")

    assert (workspace / "early").exists() and (workspace / "late").read_text() == "x"


async def test_a_fork_goes_its_own_way(project, workspace, flow, tmp_path):
    run = await approved(project, await project.run(flow))
    checkpoint = await first(project, run, "INTERRUPT")

    forked = await project.checkpoints.fork(checkpoint, tmp_path / "fork")

    assert out(Path(forked.directory)) == ["one"]
    async with elsabro.open(forked.directory) as fork:
        asked = await fork.resume()
        assert asked.id == forked.session_id != run.id
        assert (await approved(fork, asked)).status == "COMPLETE"
        assert (await fork.checkpoints.verify()).ok
    assert out(tmp_path / "fork") == out(workspace) == ["one", "two", "three"]
    assert [summary.id for summary in await project.runs()] == [run.id]
    with pytest.raises(elsabro.Conflict, match="not empty"):
        await project.checkpoints.fork(checkpoint, tmp_path / "fork")


async def test_an_approval_is_asked_again_if_its_step_was_under_way_at_the_checkpoint(
    project, ledger
):
    async def deploy():
        await project.checkpoints.save("midway")
        ledger.add("deployed")

    async def flow(ctx):
        await ctx.ask(elsabro.Approval())
        await ctx.step(deploy)

    run = await project.run(flow)
    await project.respond(run.interrupts[0].id, "approve")
    await project.checkpoints.restore("midway")

    assert (await project.resume(run.id)).status == "PAUSED"
    assert ledger.lines == ["deployed"]


async def test_going_back_with_a_flow_that_does_not_load_changes_nothing(project, workspace):
    flow = workspace.write("flow.yaml", "nodes: [{id: a, type: shell, run: touch made}]")
    run = await project.run(flow)
    workspace.write("flow.yaml", "nodes: [{id: a, type: shel}]")
    with pytest.raises(elsabro.BadInput, match="shel"):
        await project.resume(run.id, from_node="a", reload=True)
    assert (await project.status()).status == "COMPLETE" and (workspace / "made").exists()


async def test_each_branchs_approval_is_asked_again_if_its_step_ran_since(project, ledger):
    async def deploy(ctx, place):
        await ctx.ask(elsabro.Approval(title=place))
        await ctx.ask(elsabro.Input())
        await ctx.step(ledger.add, place)

    async def flow(ctx):
        await ctx.map(deploy, "ab")

    run = await project.run(flow)
    for question in run.interrupts:
        run = await project.respond(question.id, "approve")
    await project.checkpoints.save("approved")
    for question in run.interrupts:
        await project.respond(question.id, "submit")
    await project.checkpoints.restore("approved")
    run = await project.resume()
    assert sorted(question.display.title for question in run.interrupts) == ["a", "b"]
    assert sorted(ledger.lines) == ["a", "b"]

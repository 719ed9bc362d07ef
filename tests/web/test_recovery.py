import pytest

import elsabro
from elsabro.engine import driver, opening
from elsabro.model.workspaces import Placement
from elsabro.store import runs
from elsabro.web import serving
from support.web import Api, reaches


@pytest.fixture
def recovery(project):
    return project.recovery_service(project.continue_run)


async def decide(ctx):
    question = elsabro.Decision(options=["left", "right"], default="right", timeout="1h")
    return (await ctx.ask(question)).response


async def quick(ctx):
    return "done"


async def left_by_a_crash(project, flow=quick, *, run_id=None, queue=None):
    """An ACTIVE run whose owner is a number that no process holds."""
    runtime = project.runtime
    run = await (
        opening.claim(runtime, run_id)
        if run_id
        else opening.create(
            runtime, project.validate(flow), {}, Placement(mode=queue and "isolated"), queue=queue
        )
    )
    driver.start(run)
    await runtime.owner.release(run)
    await runtime.store.write(lambda db: runs.disown(db, run.id, run.epoch))
    return run.id


async def poll(recovery):
    recovery.poll()
    await recovery.idle()


async def is_left_alone(project, recovery, run_id):
    before = project.state(run_id).seq
    await poll(recovery)
    return run_id not in project.runtime.live and project.state(run_id).seq == before


async def test_an_answer_that_was_only_recorded_is_acted_on(project, recovery):
    run = await project.run(decide)
    assert await is_left_alone(project, recovery, run.id)
    await project.interrupts.answer(run.interrupts[0].id, "left")
    await poll(recovery)
    assert (await reaches(project, run.id, "COMPLETE")).output == "left"


async def test_a_deadline_is_acted_on_while_serving(project, server, clock):
    run = await project.run(decide)
    await clock.advance(3601)
    assert (await reaches(project, run.id, "COMPLETE")).output == "right"


async def test_a_pause_that_a_person_chose_is_not_ended(project, recovery, ledger):
    async def phased(ctx):
        async with ctx.phase("first"):
            pass
        await ctx.step(ledger.add, "second")

    settings = {"interrupts": {"autoInterrupts": {"progressCheckpoints": True}}}
    run = await project.run(elsabro.flow(phased, config=settings))
    await project.interrupts.answer(run.interrupts[0].id, "pause")
    await poll(recovery)
    await reaches(project, run.id, "PAUSED")
    assert await is_left_alone(project, recovery, run.id)
    assert ledger.lines == []


async def test_only_runs_that_die_while_it_watches_are_resumed(project):
    older = await left_by_a_crash(project)
    recovery = project.recovery_service(project.continue_run)
    newer = await left_by_a_crash(project)
    await poll(recovery)
    await reaches(project, newer, "COMPLETE")
    assert (await project.status(older)).status == "INTERRUPTED"


async def test_a_remote_run_is_left_to_its_workers(project, recovery):
    assert await is_left_alone(project, recovery, await left_by_a_crash(project, queue="q"))


async def test_a_run_that_keeps_dying_is_given_up(project, recovery):
    run_id = (await project.run(decide)).id
    for _ in range(3):
        await left_by_a_crash(project, run_id=run_id)
        await poll(recovery)
        await reaches(project, run_id, "PAUSED")
    await left_by_a_crash(project, run_id=run_id)
    assert await is_left_alone(project, recovery, run_id)
    assert recovery.errors[run_id].code == "CRASH_LOOP"


async def test_a_run_that_cannot_go_on_says_why_and_holds_up_no_other(workspace, project, recovery):
    path = workspace.write(
        "gone.py",
        """
        async def flow(ctx):
            await ctx.ask({"type": "approval"})
        """,
    )
    async with elsabro.open(workspace.root, clock=project.runtime.clock) as elsewhere:
        broken = await elsewhere.run(f"{path}:flow")
    path.unlink()
    sound = await project.run(decide)
    await project.interrupts.answer(broken.interrupts[0].id, "approve")
    await project.interrupts.answer(sound.interrupts[0].id, "left")
    await poll(recovery)
    await reaches(project, sound.id, "COMPLETE")
    assert "gone.py" in recovery.errors[broken.id].message


async def test_a_run_that_died_before_the_server_started_can_be_resumed_by_hand(project):
    run_id = await left_by_a_crash(project)
    async with serving(project, 0) as server, (api := Api(server)).http:
        overview = await api.get(f"runs/{run_id}/overview")
        assert (overview["run"]["status"], overview["resumable"]) == ("INTERRUPTED", True)
        await api.post(f"runs/{run_id}/resume")
        await reaches(project, run_id, "COMPLETE")

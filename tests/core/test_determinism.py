"""A replay finds each call again on any version of Python, and stops if it cannot."""

import asyncio

import pytest

import elsabro
from elsabro import Approval

WORKERS = """
    import asyncio
    import os

    import elsabro

    async def work(item):
        with open(os.environ["LEDGER"], "a") as ledger:
            print(item, file=ledger)

    async def flow(ctx, count: int):
        items = list(range(count))

        async def worker():
            while items:
                await ctx.step(work, items.pop(0))

        await asyncio.gather(worker(), worker(), worker())
        await ctx.ask(elsabro.Approval())
"""


async def approve(project, run):
    return await project.respond(run.interrupts[0].id, "approve")


async def paused_workers(workspace, ledger, monkeypatch, count):
    monkeypatch.setenv("LEDGER", str(ledger))
    path = workspace.write("workers.py", WORKERS)
    async with elsabro.open(workspace.root) as project:
        run = await project.run(f"{path}:flow", {"count": count})
    assert (run.status, len(ledger.lines)) == ("PAUSED", count)
    return run


@pytest.mark.parametrize("count", [2, 9])
async def test_workers_that_share_a_queue_stop_before_they_repeat_a_call(
    project, workspace, ledger, monkeypatch, count
):
    run = await approve(project, await paused_workers(workspace, ledger, monkeypatch, count))
    assert (run.status, run.error.code) == ("FAILED", "REPLAY_DIVERGED")
    assert "at ~1/work#2 it would repeat work" in run.error.message
    assert "finished as ~2/work#1" in run.error.message
    assert (await project.resume(run.id)).error.code == "REPLAY_DIVERGED"
    assert len(ledger.lines) == count

    run = await project.resume(run.id, reload=True)
    assert run.status in ("PAUSED", "COMPLETE") and len(ledger.lines) > count


async def test_edited_code_may_make_its_calls_elsewhere(workspace, ledger, monkeypatch):
    run = await paused_workers(workspace, ledger, monkeypatch, 3)
    workspace.write("workers.py", WORKERS.replace("worker(), worker(), worker()", "worker()"))
    workspace.cli("interrupt", "respond", run.interrupts[0].id, "approve")
    assert ledger.lines[3:] == ["1", "2"]


async def test_two_tasks_may_make_the_same_request(project, ledger):
    async def flow(ctx):
        async def asking():
            await ctx.ask(Approval())
            await ctx.step(ledger.add, "same")

        await asyncio.gather(asking(), ctx.step(ledger.add, "same"))

    run = await approve(project, await project.run(flow))
    assert (run.status, ledger.lines) == ("COMPLETE", ["same", "same"])


async def test_wait_for_changes_no_key(project):
    async def flow(ctx):
        async def key():
            return ctx.key.partition("/")[2]

        async def two():
            return [await ctx.step(key), *await asyncio.gather(ctx.step(key))]

        await asyncio.wait_for(asyncio.sleep(0), 60)
        return [*await asyncio.wait_for(two(), 60), *await two()]

    run = await project.run(flow)
    assert run.output == ["key#1", "~1/key#1", "key#2", "~2/key#1"]


async def test_a_run_does_not_pause_while_a_result_is_on_its_way_to_the_flow(workspace, ledger):
    """The result passes through callbacks for a while, as it does through nested `gather`s."""
    loop, asked = asyncio.get_running_loop(), asyncio.Event()

    def pass_on(result, until):
        if loop.time() < until:
            loop.call_soon(pass_on, result, until)
        else:
            result.set_result("arrived")

    async def flow(ctx):
        question = asyncio.create_task(ctx.ask(Approval()))
        await asked.wait()
        pass_on(result := loop.create_future(), loop.time() + 0.2)
        await ctx.step(ledger.add, await result)
        await question

    def on_event(state, event):
        if state.questions:
            asked.set()

    async with elsabro.open(workspace.root, on_event=on_event) as project:
        assert ((await project.run(flow)).status, ledger.lines) == ("PAUSED", ["arrived"])


async def test_a_run_does_not_pause_while_the_engine_works_beside_a_question(project, workspace):
    async def flow(ctx):
        question = asyncio.create_task(ctx.ask(Approval()))
        async with ctx.phase("beside"):
            await ctx.sleep(0.1)
            await ctx.checkpoint("reached")
        await question

    run = await project.run(flow)
    assert (run.status, run.nodes["beside"].status) == ("PAUSED", "COMPLETE")


async def test_a_lambda_has_the_digest_that_python_3_11_gave_it(project):
    async def flow(ctx):
        await ctx.step(lambda: max(1, 300, 2, -1, 1) * "a")

    run = await project.run(flow)
    [started] = [e async for e in project.events(run.id) if e["type"] == "step.started"]
    assert started["digest"] == "f3892357d00f4f30"


@pytest.mark.parametrize(
    ("python", "argument", "error", "calls"),
    [
        ("3.0", "a", None, ["a"]),
        ("3.0", "b", "REPLAY_DIVERGED", ["a"]),
        (None, "b", None, ["a", "b"]),
    ],
)
async def test_another_python_stops_before_it_repeats_a_step_whose_digest_has_changed(
    project, ledger, monkeypatch, python, argument, error, calls
):
    word = "a"

    async def flow(ctx):
        await ctx.step(lambda: ledger.add(word))
        await ctx.ask(Approval())

    run = await project.run(flow)
    word = argument
    if python:
        monkeypatch.setattr("elsabro.flows.functions._PYTHON", python)
    run = await approve(project, run)
    assert (run.error and run.error.code, ledger.lines) == (error, calls)

import asyncio
import random
from functools import partial

import pytest

import elsabro
from elsabro import testing
from support.checkpoints import events_of, first, save, store_bytes, taken

DAY = 86400
FLOW = """
    nodes:
      - id: build
        type: phase
        nodes:
          - {id: look, type: shell, run: "true"}
          - {id: edit, type: shell, run: "echo x > a"}
          - {id: think, type: agent, agent: coder, prompt: hi}
      - id: both
        type: parallel
        nodes:
          - {id: x, type: set, values: {n: 1}}
          - {id: y, type: set, values: {m: 2}, needs: [x]}
      - {id: ok, type: approval}
"""
BY_DEFAULT = "INIT PHASE_START FILE_MODIFY PHASE_COMPLETE WAVE_COMPLETE WAVE_COMPLETE INTERRUPT"


def opened(workspace, clock=None, **checkpointing):
    script, config = testing.Script({"coder": "a reply"}), {"checkpointing": checkpointing}
    return testing.open(workspace.root, script, config=config, clock=clock)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, BY_DEFAULT),
        ({"autoSave": {"triggers": ["AGENT_COMPLETE"]}}, "INIT AGENT_COMPLETE INTERRUPT"),
        ({"autoSave": {"enabled": False}}, "INIT INTERRUPT"),
        ({"enabled": False}, ""),
    ],
)
async def test_settings_say_which_are_taken_and_a_replay_takes_none_twice(
    workspace, settings, expected
):
    async with opened(workspace, **settings) as project:
        run = await project.run(workspace.write("flow.yaml", FLOW))
        assert (await project.respond(run.interrupts[0].id, "approve")).status == "COMPLETE"
        assert await events_of(project) == expected.split()


async def test_the_document_tells_the_state_of_the_run(workspace):
    async with opened(workspace) as project:
        run = await project.run(workspace.write("flow.yaml", FLOW))
        edited = await project.checkpoints.show(await first(project, run, "FILE_MODIFY"))
        waiting = await project.checkpoints.save("waiting", run=run.id)
        await project.respond(run.interrupts[0].id, "approve")
        ended = await project.checkpoints.save(run=run.id)
        difference = await project.checkpoints.diff(edited.checkpoint_id, "waiting")

    assert edited.execution.current_phase == "build" and "edit" in edited.state.outputs
    assert (waiting.session_id, waiting.graph.current_node) == (run.id, "ok")
    assert (waiting.execution.current_wave, waiting.execution.total_waves) == (2, 2)
    assert (
        0 < edited.execution.progress < waiting.execution.progress < ended.execution.progress == 1
    )
    assert {
        "id": "think",
        "type": "agent",
        "agent": "coder",
        "status": "COMPLETE",
    } in waiting.graph.nodes
    assert {"from": "x", "to": "y"} in waiting.graph.edges
    assert waiting.state.variables == {"n": 1, "m": 2}
    assert waiting.state.memory["shortTerm"][0]["reply"] == "a reply"
    assert waiting.state.memory["artifacts"] == ["a"]
    assert waiting.interrupts.pending[0]["id"] == ended.interrupts.history[0]["id"]
    assert ended.state.memory["decisions"][0]["decision"] == "approve"
    assert [entry["event"] for entry in waiting.history] == [*BY_DEFAULT.split(), "MANUAL"]
    assert difference.state.added["variables.n"] == 1
    assert difference.execution.changed["status"] == {"from": "ACTIVE", "to": "PAUSED"}


async def test_one_is_taken_at_intervals_during_a_long_call_if_anything_changed(workspace):
    clock, began = testing.FakeClock(), asyncio.Event()

    async def long_call():
        began.set()
        await asyncio.Event().wait()

    async def flow(ctx):
        await ctx.step(long_call)

    async with opened(workspace, clock, autoSave={"intervalMinutes": 2}) as project:
        run = project.runtime.live[await project.start(flow)]
        await began.wait()
        for text in ("one", "one", "two"):
            workspace.write("a", text)
            await clock.advance(120)
            await asyncio.gather(*run.background)
        await project.cancel(run.id)
        assert await events_of(project) == ["INIT", "INTERVAL", "INTERVAL", "INTERRUPT"]


async def test_only_so_many_automatic_ones_are_kept(workspace):
    async def flow(ctx):
        await ctx.checkpoint("named")
        await asyncio.gather(ctx.ask(elsabro.Approval()), phases(ctx))

    async def phases(ctx):
        for number in range(5):
            async with ctx.phase(f"p{number}"):
                pass

    async with opened(workspace, storage={"maxCheckpoints": 3}) as project:
        run = await project.run(flow)
        assert await events_of(project) == [
            "INIT",
            "MANUAL",
            "INTERRUPT",
            "PHASE_START",
            "PHASE_COMPLETE",
        ]
        for _ in range(4):
            await project.checkpoints.restore("named")
        await project.checkpoints.prune()
        assert (await events_of(project, run)).count("ROLLBACK") == 4


async def test_old_checkpoints_and_ended_runs_go_by_themselves(workspace):
    async def flow(ctx, end):
        async with ctx.phase("only"):
            if end == "named":
                await ctx.checkpoint("keep")
        if end == "pause":
            await ctx.ask(elsabro.Approval(timeout=0))
        assert end != "fail"

    clock = testing.FakeClock()
    settings = {"storage": {"retentionDays": 2}, "recovery": {"keepInterruptedSessions": 1}}
    async with opened(workspace, clock, **settings) as project:
        ends = ("done", "fail", "fail", "named", "pause")
        runs = [await project.run(flow, {"end": end}) for end in ends]
        await clock.advance(DAY)
        assert (await project.checkpoints.prune()).runs == []
        await clock.advance(2 * DAY)
        runs.append(await project.run(flow, {"end": "done"}))

        assert [run.id for run in await project.runs()] == [run.id for run in runs[2:]][::-1]
        await project.checkpoints.prune()
        assert await events_of(project, runs[4]) == ["INTERRUPT"]
        assert {c.session_id for c in await taken(project)} == {run.id for run in runs[2:]}
        assert (await project.checkpoints.verify()).ok


async def test_deleting_gives_space_back_and_harms_no_other(workspace):
    async with opened(workspace) as project:
        workspace.write("shared", "in both")
        workspace.write("large", random.Random(0).randbytes(2**20))
        await save(project, "large")
        (workspace / "large").unlink()
        await save(project, "small")
        assert (await project.checkpoints.delete("large")).freed_bytes >= 2**20
        assert store_bytes(workspace) < 2**18
        assert (await project.checkpoints.verify()).ok


async def test_a_sweep_spares_what_another_process_is_about_to_label(workspace):
    workspace.write("a", "content")
    async with opened(workspace) as project, opened(workspace) as other:
        await other.checkpoints.delete(await save(project))
        await save(project)
        assert (await other.checkpoints.verify()).ok


async def test_a_sweep_spares_a_snapshot_that_is_half_stored(workspace):
    pick, loop = random.Random(0), asyncio.get_running_loop()
    for number in range(12):
        workspace.write(str(number), pick.randbytes(2**20))
    async with opened(workspace) as project, opened(workspace) as other:
        project.checkpoints.report_progress(
            lambda *_: asyncio.run_coroutine_threadsafe(other.checkpoints.prune(), loop).result()
        )
        await save(project)
        assert (await other.checkpoints.verify()).ok


async def test_writing_agents_of_different_runs_in_place_take_turns(workspace):
    at_work, waits, most = [], asyncio.Queue(), 0

    async def coder(request):
        nonlocal most
        at_work.append(request)
        if not most:
            await waits.get(), await waits.get()
        most = max(most, len(at_work))
        return at_work.pop().prompt

    async def flow(ctx):
        await ctx.agent("coder", "work")

    def on_event(state, event):
        if getattr(event, "name", None) == "workspace.waiting":
            waits.put_nowait(state.id)

    process = partial(
        testing.open, workspace.root, testing.Script({"coder": coder}), on_event=on_event
    )
    async with process() as one, process() as two:
        runs = await asyncio.gather(*(p.run(flow, mode="inPlace") for p in (one, one, two)))
    assert most == 1 and {run.status for run in runs} == {"COMPLETE"}


async def test_with_checkpoints_off_a_run_still_knows_its_files(workspace):
    flow = """
        nodes:
          - {id: edit, type: shell, run: echo x >> a}
          - {id: ask, type: set, values: {changed: "{{ run.changedFiles }}"}}
    """
    async with opened(workspace, enabled=False) as project:
        run = await project.run(workspace.write("flow.yaml", flow))
        assert project.state(run.id).variables == {"changed": ["a"]}
        await project.resume(run.id, from_node="edit")
        assert (workspace / "a").read_text() == "x\n"
        assert await events_of(project) == ["ROLLBACK"]


@pytest.mark.parametrize("by_shell", [True, False])
async def test_edits_made_by_hand_during_a_pause_get_a_checkpoint_before_a_call_spoils_them(
    project, workspace, by_shell
):
    def spoil():
        workspace.write("mine", "spoilt")

    async def flow(ctx):
        await ctx.ask(elsabro.Approval())
        await (ctx.shell("echo spoilt > mine") if by_shell else ctx.step(spoil))

    run = await project.run(flow)
    workspace.write("mine", "an hour's work")
    await project.respond(run.interrupts[0].id, "approve")

    assert await events_of(project) == ["INIT", "INTERRUPT", *["FILE_MODIFY"] * (1 + by_shell)]
    await project.checkpoints.restore(await first(project, run, "FILE_MODIFY"), files_only=True)
    assert (workspace / "mine").read_text() == "an hour's work"


async def test_a_fresh_checkpoint_does_not_go_with_an_old_run(workspace):
    async def flow(ctx):
        raise ValueError

    clock = testing.FakeClock()
    async with opened(workspace, clock, recovery={"keepInterruptedSessions": 0}) as project:
        run = await project.run(flow)
        await clock.advance(40 * DAY)
        assert (await project.checkpoints.save()).session_id == run.id
        assert (await project.checkpoints.prune()).runs == []
        await clock.advance(40 * DAY)
        assert (await project.checkpoints.prune()).runs == [run.id]


@pytest.mark.parametrize(
    ("persist", "expected"), [(True, ["INIT", "INTERRUPT"]), (False, ["INIT"])]
)
async def test_a_question_is_stored_with_or_without_its_checkpoint(workspace, persist, expected):
    flow = workspace.write("flow.yaml", "nodes: [{id: gate, type: approval}]")
    config = {"interrupts": {"persistToCheckpoint": persist}}
    async with elsabro.open(workspace.root, config=config) as project:
        await project.run(flow)
        assert await events_of(project) == expected
    async with elsabro.open(workspace.root) as later:
        [question] = await later.interrupts.list()
        assert (await later.respond(question.id, "approve")).status == "COMPLETE"

"""Copies through pauses, failures, restores and crashes."""

import asyncio
import shutil
import time

import elsabro
from elsabro import testing
from support import eventually
from support.checkpoints import first, tamper
from support.isolation import (
    AGENTS,
    LINES,
    agent,
    copies,
    flow,
    folder_of,
    gate,
    lines_with,
    once_there,
    parallel,
    phase,
    put,
)


def paused_midway(workspace, ledger, **options):
    """`slow` writes, asks, and writes again. `quick` is merged meanwhile."""
    slow = phase(
        "slow",
        agent("first", f"echo first >> {ledger}; echo 1 >> work"),
        gate("hold"),
        agent("second", f"echo second >> {ledger}; echo 2 >> work"),
    )
    return flow(workspace, parallel(slow, agent("quick", "touch quick")), **options)


async def approve(project, run):
    return await project.respond(run.interrupts[0].id, "approve")


async def unmerged(project):
    """What each checkpoint of unmerged work has that the workspace lacks."""
    saved = [c for c in await project.checkpoints.list(limit=99) if c.event == "UNMERGED"]
    return [(await project.checkpoints.diff(c.checkpoint_id)).files.removed for c in saved]


async def test_a_copy_survives_a_pause_as_it_is(project, workspace, ledger):
    run = await project.run(paused_midway(workspace, ledger))
    (copy,) = copies()
    (copy / "by-hand").touch()
    assert not (workspace / "work").exists()
    assert (await approve(project, run)).status == "COMPLETE"
    assert ((workspace / "work").read_text(), (workspace / "by-hand").exists()) == ("1\n2\n", True)


async def test_a_lost_copy_is_rebuilt_and_a_merged_one_is_not(project, workspace, ledger):
    config = {"workspace": {"setup": f"echo setup >> {ledger}; mkdir -p made && echo $$ > made/id"}}
    run = await project.run(paused_midway(workspace, ledger, config=config))
    shutil.rmtree(copies()[0])
    assert (await approve(project, run)).status == "COMPLETE"
    assert (workspace / "work").read_text() == "1\n2\n"
    assert not (workspace / "made").exists()
    assert ledger.lines[4:] == ["setup", "second"]


async def test_a_restore_takes_the_copy_back_too(project, workspace, ledger):
    again = phase(
        "slow", agent("a", "echo 1 >> work"), gate("one"), agent("b", "echo 2 >> work"), gate("two")
    )
    run = await project.run(flow(workspace, parallel(again, agent("quick", "touch quick"))))
    saved = await project.checkpoints.save(run=run.id)
    await approve(project, run)
    (copies()[0] / "by-hand").touch()
    await project.checkpoints.restore(saved.checkpoint_id)
    run = await approve(project, await approve(project, await project.resume(run.id)))
    assert (run.status, (workspace / "work").read_text()) == ("COMPLETE", "1\n2\n")
    assert await unmerged(project) == [["by-hand"]]


async def test_a_fork_has_copies_of_its_own(project, workspace, ledger, tmp_path):
    run = await project.run(paused_midway(workspace, ledger))
    saved = await project.checkpoints.save(run=run.id)
    fork = await project.checkpoints.fork(saved.checkpoint_id, tmp_path / "fork")
    async with elsabro.open(fork.directory, search=False) as forked:
        assert (await approve(forked, await forked.resume(fork.session_id))).status == "COMPLETE"
    assert (tmp_path / "fork/work").read_text() == "1\n2\n"
    assert [(copy / "work").read_text() for copy in copies()] == ["1\n"]


async def test_what_a_function_wrote_in_a_copy_is_in_the_rebuilt_one(workspace):
    async def item(ctx, name):
        await ctx.agent("sh", "true")
        await ctx.step((ctx.cwd / name).write_text, name)
        await ctx.ask(elsabro.Approval())

    @elsabro.flow
    async def mapped(ctx):
        await ctx.map(item, "ab")

    async with elsabro.open(workspace.root, config={"agents": AGENTS}) as project:
        run = await project.run(mapped)
        for copy in copies():
            shutil.rmtree(copy)
        assert (await approve(project, await approve(project, run))).status == "COMPLETE"
    assert [(workspace / name).read_text() for name in "ab"] == ["a", "b"]


async def test_cancelling_a_paused_run_saves_the_work_and_removes_the_copy(
    project, workspace, ledger
):
    run = await project.run(paused_midway(workspace, ledger))
    await project.cancel(run.id)
    assert (copies(), await unmerged(project)) == ([], [["work"]])


async def test_a_failed_branch_is_saved_and_not_merged(project, workspace):
    nodes = agent("bad", "touch half; exit 1"), agent("good", "touch good")
    run = await project.run(flow(workspace, parallel(*nodes, policy="continue_all"), gate("hold")))
    assert (copies(), (folder_of(run) / "good").exists()) == ([], True)
    assert (await approve(project, run)).status == "COMPLETE"
    assert await unmerged(project) == [["half"]]


async def test_resuming_a_failed_run_keeps_what_finished_steps_wrote(
    project, workspace, ledger, tmp_path
):
    started, mended = tmp_path / "started", tmp_path / "mended"
    failing = phase(
        "failing",
        agent("a", f"echo a >> {ledger}; touch a"),
        agent("b", f"{once_there(started)} test -e {mended}; cat a"),
    )
    stopped = phase(
        "cut-short",
        agent("c", f"echo c >> {ledger}; touch c"),
        agent("d", f"touch d {started}; {once_there(mended)}"),
    )
    run = await project.run(flow(workspace, parallel(failing, stopped)))
    assert (run.status, copies()) == ("FAILED", [])
    assert sorted(await unmerged(project)) == [["a"], ["c", "d"]]
    mended.touch()
    assert (await project.resume(run.id)).status == "COMPLETE"
    assert all((workspace / name).exists() for name in "acd")
    assert sorted(ledger.lines) == ["a", "c"]


async def test_a_merged_branch_that_an_edited_flow_runs_again_is_merged_again(project, workspace):
    def group(*more):
        return parallel(phase("p", agent("a", "echo 1 >> a"), *more), agent("b", "touch b"))

    run = await project.run(flow(workspace, group(), gate("hold")))
    flow(workspace, group(agent("added", "test -e b; echo 2 >> a")), gate("hold"))
    await project.resume(run.id, reload=True)
    assert ((folder_of(run) / "a").read_text(), copies()) == ("1\n2\n", [])


async def test_a_merge_waits_for_another_runs_writing_agent(project, workspace, tmp_path):
    at_work, leave = tmp_path / "at-work", tmp_path / "leave"
    other = await project.start(
        flow(workspace, agent("w", f"touch {at_work}; {once_there(leave)} ls")), mode="inPlace"
    )
    await asyncio.to_thread(eventually, at_work.exists)
    run = await project.start(
        flow(workspace, parallel(agent("a", "touch a"), agent("b", "touch b")))
    )
    async for event in project.events(run, follow=True):
        if event["type"] == "workspace.waiting":
            leave.touch()
    assert not (await project.join(other)).nodes["w"].output.strip()
    assert ((await project.join(run)).status, (workspace / "a").exists()) == ("COMPLETE", True)


async def test_a_copy_survives_kill_9_with_the_edits_of_the_call_in_flight(
    project, workspace, tmp_path
):
    at_work = tmp_path / "at-work"
    script = f"test -e half && exit; touch half {at_work}; exec sleep 100"
    process = workspace.spawn(
        "run", flow(workspace, parallel(agent("a", script), agent("b", "true")))
    )
    eventually(at_work.exists)
    process.kill()
    process.wait()
    assert (await project.resume()).status == "COMPLETE"
    assert (workspace / "half").exists()


DIE_IN_A_MERGE = """
import os, signal, sys
import elsabro

def die(event, args):
    if event == "os.rename" and os.fsdecode(args[1]) == os.path.abspath("b.txt"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(die)
elsabro.run(sys.argv[1])
"""


async def test_kill_9_in_the_middle_of_a_merge_loses_nothing(workspace, ledger):
    for name in "abc":
        workspace.write(f"{name}.txt", LINES)

    def writer(id, line):
        return agent(
            id, f"echo {id} >> {ledger}\n" + "".join(put(line, id, f"{n}.txt") for n in "abc")
        )

    path = flow(workspace, parallel(writer("one", 2), writer("two", 7)))
    assert workspace.python("-c", DIE_IN_A_MERGE, path).wait() == -9
    assert (workspace / "a.txt").read_text() != LINES == (workspace / "c.txt").read_text()
    first = "one" if "one" in (workspace / "a.txt").read_text() else "two"
    async with elsabro.open(workspace.root) as project:
        assert (await project.resume()).status == "COMPLETE"
    assert {(workspace / f"{n}.txt").read_text() for n in "abc"} == {lines_with(l2="one", l7="two")}
    assert (ledger.lines.count(first), copies()) == (1, [])


async def test_a_copy_that_another_machine_has_overtaken_is_not_used(
    project, workspace, monkeypatch, tmp_path
):
    steps = [(agent(f"write{n}", f"echo {n} >> work"), gate(f"hold{n}")) for n in (1, 2)]
    path = flow(workspace, parallel(phase("p", *steps[0], *steps[1]), agent("quick", "true")))
    run = await project.run(path)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
        run = await approve(project, run)
    assert (await approve(project, run)).status == "COMPLETE"
    assert (workspace / "work").read_text() == "1\n2\n"


async def test_cancelling_a_live_run_saves_the_edits_of_calls_in_flight(
    project, workspace, tmp_path
):
    at_work = tmp_path / "at-work"
    nodes = agent("a", f"touch half {at_work}; exec sleep 100"), agent("b", "true")
    run = await project.start(flow(workspace, parallel(*nodes)))
    await asyncio.to_thread(eventually, at_work.exists)
    assert (await project.cancel(run)).status == "CANCELLED"
    assert (copies(), await unmerged(project)) == ([], [["half"]])


async def test_a_rebuilt_copy_has_the_files_that_the_branch_took_out_of_the_ignore_rules(
    project, workspace, tmp_path
):
    workspace.write(".gitignore", "lib/")
    workspace.write("gone", "x")
    steps = phase(
        "steps",
        agent("write", "rm gone; echo gone > .gitignore; mkdir lib; echo work > lib/new"),
        {"id": "check", "type": "shell", "run": f"test -e {tmp_path}/mended"},
    )
    run = await project.run(flow(workspace, parallel(steps, agent("other", "true"))))
    assert run.status == "FAILED"
    (tmp_path / "mended").touch()

    assert (await project.resume(run.id)).status == "COMPLETE"
    assert (workspace / "lib/new").read_text() == "work\n" and not (workspace / "gone").exists()


async def test_a_merge_overwrites_nothing_whose_stored_copy_is_damaged(project, workspace, ledger):
    workspace.write("work", "precious\n")
    run = await project.run(paused_midway(workspace, ledger))
    tamper(workspace, "blobs", "UPDATE blobs SET data = x'00' WHERE data = ?", b"precious\n")

    assert (await approve(project, run)).status == "COMPLETE"

    await project.checkpoints.restore(await first(project, run, "INIT"))
    assert (workspace / "work").read_text() == "precious\n"


async def test_the_copies_of_a_run_go_when_retention_deletes_it(workspace, tmp_path):
    clock, began = testing.FakeClock(), tmp_path / "began"
    config = {"checkpointing": {"recovery": {"keepInterruptedSessions": 0}}}
    group = parallel(agent("a", f"touch {began};" + once_there("never")), agent("b", "true"))
    async with elsabro.open(workspace.root) as project:
        run_id = await project.start(flow(workspace, group))
        await asyncio.to_thread(eventually, began.exists)
    assert copies()
    await clock.advance(time.time() - clock.now() + 31 * 86400)
    async with elsabro.open(workspace.root, config=config, clock=clock) as project:
        assert (await project.checkpoints.prune()).runs == [run_id]
    assert copies() == []

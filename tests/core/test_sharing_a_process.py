"""Steps run in the owner's own process, and nothing that they do there may cost it a record."""

import asyncio
import os
import signal
import sys

import apsw
import pytest

import elsabro
from support import eventually


@pytest.fixture(params=["this system", "no locks by descriptor"])
def system(request, monkeypatch):
    """Makes this process lock as it would on macOS, and gives the code that does so for another."""
    if request.param == "this system":
        return ""
    monkeypatch.setattr("elsabro.store.locks._lock_by_descriptor", lambda *_: None)
    return "from elsabro.store import locks\nlocks._lock_by_descriptor = lambda *_: None\n"


async def test_a_step_that_reads_every_file_lets_no_other_process_reset_the_log(
    system, project, workspace
):
    store = workspace / ".planning/checkpoints"
    code = "import sys, elsabro.cli\nsys.argv[1:] = ['checkpoint', 'verify']\nelsabro.cli.main()"

    def search_and_look_from_outside():
        for path in workspace.root.rglob("*"):
            if path.is_file():
                path.read_bytes()
        os.truncate(store / "runs.db-shm", 2**16)  # as after a long log; a reset would shorten it
        said = workspace.python("-c", system + code).communicate()
        return said[0].startswith("All is well"), (store / "runs.db-shm").stat().st_size

    async def flow(ctx):
        return await ctx.step(search_and_look_from_outside)

    run = await project.run(flow)
    assert list(run.output) == [True, 2**16]
    assert workspace.json("status")["status"] == "COMPLETE"


async def test_a_step_that_reads_the_store_s_files_loses_no_later_commit(project, workspace):
    def search_everywhere():
        return sum(b"TODO" in p.read_bytes() for p in workspace.root.rglob("*") if p.is_file())

    def look_from_outside():
        code = "import apsw, sys; db = apsw.Connection(sys.argv[1])\n"
        code += "print(db.execute('SELECT count(*) FROM events').get); db.close()"
        process = workspace.python("-c", code, ".planning/checkpoints/runs.db")
        return int(process.communicate()[0])

    async def flow(ctx):
        await ctx.step(search_everywhere)
        return [await ctx.step(look_from_outside) for _ in range(2)]

    before, after = (await project.run(flow)).output
    assert after > before or sys.platform != "linux"


async def test_reading_the_store_s_files_during_a_commit_lets_no_other_writer_in(
    system, project, workspace
):
    code = """if True:
        import pathlib
        from elsabro.store import open_store, sqlite
        sqlite._BUSY_TIMEOUT_SECONDS = 0
        open_store(pathlib.Path.cwd(), ".planning/checkpoints").database.transact_blocking(id)
    """

    def commit(db):
        (workspace / ".planning/checkpoints/runs.db-shm").read_bytes()
        return workspace.python("-c", system + code).communicate()[1]

    assert "Another process has kept" in await project.runtime.store.write(commit)


async def test_a_forked_worker_does_not_keep_a_dead_owner_alive(workspace, ledger):
    workspace.write(
        "flow.py",
        f"""
        import multiprocessing, os, time

        def idle():
            open({str(ledger)!r}, "w").write(str(os.getpid()))
            time.sleep(600)

        async def flow(ctx):
            await ctx.step(multiprocessing.get_context("fork").Process(target=idle).start)
            await ctx.sleep(600)
        """,
    )
    owner = workspace.python("-c", "import elsabro; elsabro.run('flow.py:flow')")
    [worker] = eventually(lambda: ledger.lines)
    try:
        owner.kill()
        owner.wait()
        async with elsabro.open(workspace.root) as project:
            assert (await project.status()).status == "INTERRUPTED"
    finally:
        os.kill(int(worker), signal.SIGKILL)


async def test_a_loop_that_shuts_down_during_a_commit_leaves_the_journal_whole(workspace):
    locked = asyncio.Event()

    async def lock_the_store():
        other.execute("BEGIN IMMEDIATE")
        locked.set()

    async def flow(ctx):
        await ctx.step(lock_the_store)

    strangers = asyncio.all_tasks()
    async with elsabro.open(workspace.root) as project:
        other = apsw.Connection(str(workspace / ".planning/checkpoints/runs.db"))
        running = asyncio.create_task(project.run(flow))
        await locked.wait()
        for _ in range(5):
            await asyncio.sleep(0)
        for task in asyncio.all_tasks() - strangers:  # as `asyncio.run` does at its end
            task.cancel()
        other.close()
        await asyncio.gather(running, return_exceptions=True)
        assert (await project.status()).status == "INTERRUPTED"


async def test_work_that_outlives_its_run_writes_nothing(project, monkeypatch):
    monkeypatch.setattr("elsabro.engine.driver._UNWIND_TIMEOUT_SECONDS", 0)
    began, go_on, tasks = asyncio.Event(), asyncio.Event(), []

    async def stubborn():
        tasks.append(asyncio.current_task())
        began.set()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.Event().wait()
        await go_on.wait()

    async def flow(ctx):
        await ctx.step(stubborn)

    run_id = await project.start(flow)
    await began.wait()
    live = project.runtime.live[run_id]
    run = await project.cancel(run_id)
    go_on.set()
    await asyncio.wait(tasks)
    live.memo("late", bool).set(True)
    await asyncio.wait([live.flush()])
    assert await project.status(run_id) == run


def test_the_process_is_as_it_was_once_the_last_project_has_closed(workspace):
    code = """if True:
        import asyncio, gc, subprocess, elsabro

        def effects():
            factory = asyncio.get_running_loop().get_task_factory()
            return gc.get_threshold(), subprocess.Popen.__init__, factory

        async def flow(ctx):
            return await ctx.step(subprocess.getoutput, "echo $ELSABRO_RUN_ID")

        async def main():
            loop = asyncio.get_running_loop()
            loop.set_task_factory(lambda loop, work, **given: asyncio.Task(work, loop=loop, **given))
            before, first, second = effects(), elsabro.open("."), elsabro.open(".")
            for project in [await first.__aenter__(), await second.__aenter__()]:
                await project.run(flow)
            during = effects()
            assert all(now != then for now, then in zip(during, before))
            await first.__aexit__(None, None, None)
            assert effects() == during
            await second.__aexit__(None, None, None)
            assert effects() == before
            async with elsabro.open(".") as project:
                run = await project.run(flow)
                assert run.output == run.id

        asyncio.run(main())
    """
    process = workspace.python(workspace.write("program.py", code))
    assert (process.communicate()[1], process.returncode) == ("", 0)

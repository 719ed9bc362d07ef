"""What only a store on a server has to face. tests/store has what both stores do."""

import asyncio
import shutil
import socket
import time
from contextlib import suppress

import pytest

import elsabro
from elsabro import Conflict, testing
from elsabro.store import checkpoints, open_store, shared
from support import Workspace
from support.calls import until
from support.servers import free_port

pytestmark = pytest.mark.needs("postgres")


async def gated(ctx):
    await ctx.ask(elsabro.Approval())
    await ctx.shell("touch made")


async def test_a_crash_of_the_server_in_mid_run_repeats_no_call(
    shared_store, postgres, project, ledger
):
    async def flow(ctx):
        for number in range(150):
            await ctx.step(ledger.add, number)

    run = asyncio.create_task(project.run(flow))
    await until(lambda: len(ledger.lines) > 20)
    await asyncio.to_thread(lambda: (postgres.stop(), postgres.start()))
    assert (await run).status == "COMPLETE"
    assert ledger.lines == list(map(str, range(150)))
    assert (await project.checkpoints.verify()).problems == []


async def test_the_event_loop_goes_on_while_the_server_is_away(
    shared_store, postgres, project, ledger, tmp_path
):
    go_on = tmp_path / "go-on"

    async def flow(ctx):
        await ctx.shell(f"echo began >> {ledger}; until [ -e {go_on} ]; do sleep 0.01; done")

    run = asyncio.create_task(project.run(flow))
    await until(lambda: ledger.lines)
    await asyncio.to_thread(postgres.stop)
    go_on.touch()
    began = time.monotonic()
    await asyncio.sleep(0.5)  # the command ends, and the owner polls, with no server
    waited = time.monotonic() - began
    await asyncio.to_thread(postgres.start)
    assert ((await run).status, ledger.lines) == ("COMPLETE", ["began"])
    assert waited < 10


@pytest.mark.parametrize("arrives", [True, False])
async def test_a_commit_whose_reply_is_lost_counts_once(postgres, tmp_path, arrives):
    cuts = []

    async def relay(reader, writer):
        answers, server = await asyncio.open_connection("127.0.0.1", postgres.port)

        async def back():
            while data := await answers.read(65536):
                writer.write(data)
            writer.close()

        replying = asyncio.create_task(back())
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                if cuts and b"receipts VALUES" in data:
                    cuts.clear()
                    replying.cancel()
                    await asyncio.wait([replying])
                    if arrives:
                        server.write(data)
                        await answers.read(1)
                    break
                server.write(data)
        writer.close()
        server.close()

    def add_one(db):
        shared.put(db, "test", "sum", total := (shared.get(db, "test", "sum", int) or 0) + 1)
        return total

    async with await asyncio.start_server(relay, "127.0.0.1", 0) as proxy:
        url = postgres.new_store(proxy.sockets[0].getsockname()[1])
        store = await asyncio.to_thread(open_store, tmp_path, "store", url)
        cuts.append("the next")
        assert [await store.write(add_one), await store.write(add_one), cuts] == [1, 2, []]
        await store.close()


async def test_an_idle_owner_says_again_that_it_lives_after_a_restart(
    shared_store, postgres, workspace, project
):
    owner = project.runtime.store.owner
    project.runtime.store.database.hold(owner)
    await asyncio.to_thread(lambda: (postgres.stop(), postgres.start()))
    async with elsabro.open(workspace.root) as other:
        await until(lambda: other.runtime.store.read(lambda db: db.alive(owner)))
        assert not other.runtime.store.read(lambda db: db.alive(owner + 1))


async def test_a_run_goes_on_only_in_the_workspace_that_it_began_in(
    shared_store, workspace, project, tmp_path
):
    run, doomed = await project.run(gated), await project.run(gated)
    theirs = Workspace(tmp_path / "theirs")
    theirs.write("private", "not the run's")
    async with elsabro.open(theirs.root) as other:
        assert (await other.interrupts.show(run.interrupts[0].id)).changed_files == []
        assert (await other.respond(run.interrupts[0].id, "approve")).status == "PAUSED"
        recovery = other.recovery_service(other.continue_run)
        recovery.poll()
        await recovery.idle()
        first = (await other.checkpoints.list(run.id))[-1].checkpoint_id
        for attempt in (other.resume(run.id), other.checkpoints.restore(first)):
            with pytest.raises(Conflict, match="another workspace"):
                await attempt
        with pytest.raises(elsabro.BadInput, match="no unfinished run"):
            await other.resume()
        assert (await other.cancel(doomed.id)).status == "CANCELLED"
    state = project.state(doomed.id)
    assert state.trees[None] == state.first_tree
    assert (await project.resume()).status == "COMPLETE"
    assert (workspace / "made").exists()
    assert not (theirs / "made").exists()


async def test_a_copy_of_a_project_is_another_workspace_and_a_moved_one_is_not(
    shared_store, workspace, tmp_path
):
    async with elsabro.open(workspace.root) as project:
        run = await project.run(gated)
    async with elsabro.open(shutil.copytree(workspace.root, tmp_path / "copy")) as copy:
        assert (await copy.respond(run.interrupts[0].id, "approve")).status == "PAUSED"
        with pytest.raises(Conflict, match="another workspace"):
            await copy.resume(run.id)
    moved = shutil.copytree(workspace.root, tmp_path / "moved")  # as to another file system
    shutil.rmtree(workspace / ".planning")
    async with elsabro.open(moved) as project:
        assert (await project.resume(run.id)).status == "COMPLETE"
    assert (moved / "made").exists() and not (tmp_path / "copy/made").exists()


async def test_a_restore_that_was_cut_short_is_finished_in_its_own_workspace_alone(
    shared_store, workspace, project, tmp_path
):
    folder = project.runtime.checkout
    workspace.write("file", "restored")
    target = (await folder.scan(project.settings)).tree
    (workspace / "file").unlink()
    move = checkpoints.Move((await folder.scan(project.settings)).tree, target, [])
    await project.runtime.store.write(lambda db: checkpoints.begin_move(db, move))
    for opened, restored in ((Workspace(tmp_path / "theirs"), False), (workspace, True)):
        async with elsabro.open(opened.root):
            assert (opened / "file").exists() == restored


async def test_a_workspace_spares_the_checkpoints_and_old_runs_of_another(
    shared_store, workspace, project, tmp_path
):
    async def idle(ctx):
        pass

    old, own = await project.run(idle), await project.checkpoints.save("safe")
    clock = testing.FakeClock()
    await clock.advance(time.time() - clock.now() + 40 * 86400)
    async with elsabro.open(Workspace(tmp_path / "theirs").root, clock=clock) as other:
        with pytest.raises(Conflict, match="another workspace"):
            await other.checkpoints.restore("safe")
        await other.checkpoints.save("safe")
        assert (await project.checkpoints.show("safe")).checkpoint_id == own.checkpoint_id
        await other.run(idle)
        assert (await project.status()).id == old.id
        assert (await other.checkpoints.prune()).runs == [old.id]


async def test_reading_leaves_no_folder_and_a_scripted_test_no_run(shared_store, tmp_path):
    (empty := tmp_path / "empty").mkdir()
    async with testing.open(Workspace(tmp_path / "tested").root, testing.Script({})) as tested:
        await tested.run(gated)
    async with elsabro.open(empty, search=False, create=False) as reader:
        assert reader.runtime.store.shared
        assert await reader.runs() == []
    assert list(empty.iterdir()) == []


async def test_no_step_sees_the_stores_address(shared_store, postgres, project):
    async def flow(ctx):
        return (await ctx.shell("env")).stdout

    run = await project.run(flow)
    assert "PATH=" in run.output
    assert postgres.password not in str([event async for event in project.events(run.id)])


@pytest.mark.parametrize(
    ("url", "code", "words"),
    [
        ("postgresql://elsabro:s3cret@127.0.0.1:{closed}/x", 1, "Connection refused"),
        ("postgresql://elsabro:s3cret@127.0.0.1:{silent}/x?connect_timeout=2", 1, "timeout"),
        ("postgresql://elsabro:s3cret@127.0.0.1:{real}/x", 1, "authentication failed"),
        ("postgresql://elsabro:a@s3cret@127.0.0.1:{closed}/x", 2, "not the address"),
        ("postgresql://127.0.0.1:{closed}/s3cret@127.0.0.1/x", 2, "not the address"),
        ("postgresql://elsabro:s3cret%zz@127.0.0.1:{closed}/x", 2, "not the address"),
        ("mysql://elsabro:s3cret@127.0.0.1:{closed}/x", 2, "not the address"),
    ],
)
async def test_a_store_that_cannot_be_used_is_named_without_its_password(
    postgres, shell, monkeypatch, url, code, words
):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"closed": free_port(), "silent": silent.getsockname()[1], "real": postgres.port}
        monkeypatch.setenv("ELSABRO_STORE", url.format(**ports))
        error = await shell.refusal("runs", code=code)
    assert words in error["message"]
    assert "s3cret" not in str(error)

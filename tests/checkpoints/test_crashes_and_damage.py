import asyncio
import fcntl
import random
import signal
import threading
from contextlib import suppress

import pytest

import elsabro
from elsabro.engine.files import Folder
from support.checkpoints import contents, first, save, store_bytes, tamper

PROGRAM = """
import asyncio, itertools, os, resource, signal, elsabro

def die_at(number, function=lambda *args: None):
    calls = itertools.count(1)
    def counted(*args):
        if next(calls) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*args)
    return counted

def leave_room(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

async def main():
    async with elsabro.open() as project:
        checkpoints = project.checkpoints
        try:
            {}
        except elsabro.StoreError as error:
            print(error.code, error.hint)

asyncio.run(main())
"""


def in_a_process(workspace, statements):
    process = workspace.python("-c", PROGRAM.format(statements))
    stdout, stderr = process.communicate()
    assert not stderr
    return process.returncode, stdout


async def test_many_checkpoints_of_small_edits_some_killed_stay_near_one_copy(workspace):
    pick, expected = random.Random(0), {}
    for number in range(50):
        workspace.write(f"bulk/{number}", pick.randbytes(2**20))
    for number in range(2):  # first with much stored already, then in a later snapshot
        workspace.write("edited", "killed")
        killed = (
            f"checkpoints.report_progress(die_at({1 if number else 30})); await checkpoints.save()"
        )
        assert in_a_process(workspace, killed)[0] == -signal.SIGKILL
        async with elsabro.open(workspace.root) as project:
            for edit in range(100):
                workspace.write("edited", text := f"{number} {edit}")
                expected[await save(project)] = text
    assert store_bytes(workspace) < 52 * 2**20
    async with elsabro.open(workspace.root) as project:
        verified = await project.checkpoints.verify()
        assert verified.ok and verified.checkpoints == 200
        for checkpoint, text in expected.items():
            await project.checkpoints.restore(checkpoint)
            assert (workspace / "edited").read_text() == text


async def test_a_restore_that_is_killed_is_finished_by_the_next_command(workspace):
    async def flow(ctx):
        await ctx.checkpoint("start")
        await ctx.shell("for n in a b c d e; do echo after > $n; done; echo new > new")

    for name in "abcde":
        workspace.write(name, "before")
    before = contents(workspace.root)
    async with elsabro.open(workspace.root) as project:
        run = await project.run(flow)
    after = contents(workspace.root)
    killed = "os.replace = die_at(3, os.replace); await checkpoints.restore('start')"
    assert in_a_process(workspace, killed)[0] == -signal.SIGKILL
    assert contents(workspace.root) not in (before, after)
    workspace.write("e", "edited in between")

    async with elsabro.open(workspace.root) as project:
        assert (workspace / "e").read_text() == "edited in between"
        workspace.write("e", "before")
        assert contents(workspace.root) == before
        assert [summary.status for summary in await project.runs()] == ["PAUSED"]
        await project.checkpoints.restore(await first(project, run, "ROLLBACK"))
    assert contents(workspace.root) == after


async def test_a_full_disk_is_a_clear_error_and_loses_nothing(workspace):
    workspace.write("large", random.Random(0).randbytes(2**20))
    assert "space" in in_a_process(workspace, "leave_room(2**19); await checkpoints.save()")[1]
    workspace.write("large", b"z" * 2**20)
    before = contents(workspace.root)
    async with elsabro.open(workspace.root) as project:
        await save(project, "whole")
    workspace.write("large", "edited")

    said = in_a_process(workspace, "leave_room(2**19); await checkpoints.restore('whole')")[1]

    assert said.startswith("DISK_FULL") and (workspace / "large").read_text() == "edited"
    async with elsabro.open(workspace.root) as project:
        assert contents(workspace.root) == before
        assert (await project.checkpoints.verify()).ok


def damage(workspace, content):
    tamper(workspace, "blobs", "UPDATE blobs SET data = x'00' WHERE data = ?", content)


async def test_a_damaged_value_is_reported_with_the_last_good_checkpoint(project, workspace):
    workspace.write("a", "first")
    good = await save(project)
    workspace.write("a", "second")
    bad = await save(project)
    workspace.write("a", "third")
    damage(workspace, b"second")

    verified = await project.checkpoints.verify()

    assert not verified.ok and verified.last_good == good
    assert [(p.checkpoint_id, p.last_good) for p in verified.problems] == [(bad, good)]
    assert "./a" in verified.problems[0].message
    with pytest.raises(elsabro.StoreError, match="damaged"):
        await project.checkpoints.restore(bad)
    assert (workspace / "a").read_text() == "third"
    workspace.write("a", "second")
    assert (await project.checkpoints.verify(repair=True)).ok


async def test_a_restore_overwrites_nothing_whose_stored_copy_is_damaged(project, workspace):
    checkpoint = await save(project)
    workspace.write("a", "precious")
    await save(project)
    damage(workspace, b"precious")

    restored = await project.checkpoints.restore(checkpoint)
    await project.checkpoints.restore(restored.undo_checkpoint_id)

    assert (workspace / "a").read_text() == "precious"


async def asking(ctx):
    await ctx.ask(elsabro.Approval())


async def test_a_checkpoint_that_does_not_match_its_hash_stops_a_resume_until_deleted(
    project, workspace
):
    run = await project.run(asking)
    start, bad = [await first(project, run, event) for event in ("INIT", "INTERRUPT")]
    tamper(workspace, "runs", "UPDATE checkpoints SET label = x'7b7d' WHERE id = ?", bad)

    for read in (project.checkpoints.list, project.resume, lambda: project.checkpoints.show(bad)):
        with pytest.raises(elsabro.StoreError, match=bad):
            await read()

    assert (await project.checkpoints.verify()).last_good == start
    await project.checkpoints.delete(bad)
    assert (await project.resume()).status == "PAUSED"


async def test_missing_files_and_a_broken_log_are_found(workspace):
    async with elsabro.open(workspace.root) as project:
        run = await project.run(asking)
    tamper(workspace, "blobs", "DELETE FROM blobs")
    async with elsabro.open(workspace.root) as project:
        with pytest.raises(elsabro.StoreError, match="missing"):
            await project.resume()
        assert (await project.checkpoints.verify(repair=True)).ok
        tamper(workspace, "runs", "UPDATE events SET crc = 0")
        problem = (await project.checkpoints.verify()).problems[0]
    assert problem.session_id == run.id and "broken" in problem.message


async def test_snapshots_that_begin_together_in_a_new_process_both_end(workspace, monkeypatch):
    """Each takes the lock that says that this process is alive, if the other has not."""
    real, arrived = fcntl.flock, threading.Barrier(2)

    def slowly(descriptor, how):
        if how == fcntl.LOCK_EX and threading.current_thread() is not threading.main_thread():
            with suppress(threading.BrokenBarrierError):
                arrived.wait(0.1)
            how |= fcntl.LOCK_NB
        real(descriptor, how)

    async with elsabro.open(workspace.root) as project:
        runtime = project.runtime
        folders = [runtime.checkout, Folder(runtime.storage, workspace.root, None)]
        monkeypatch.setattr(fcntl, "flock", slowly)
        one, other = await asyncio.gather(*(folder.scan(runtime.settings) for folder in folders))
    assert one.tree == other.tree


async def test_a_fork_that_is_killed_leaves_no_half_project_and_can_be_made_again(
    project, workspace, tmp_path
):
    for name in "abc":
        workspace.write(f"{name}/file", name)
    checkpoint, fork = await save(project), tmp_path / "fork"
    killed = f"os.fchmod = die_at(2); await checkpoints.fork({checkpoint!r}, '../fork')"
    assert in_a_process(workspace, killed)[0] == -signal.SIGKILL
    assert [path.name for path in fork.iterdir()] == [".elsabro-unfinished-fork"]
    await project.checkpoints.fork(checkpoint, fork)
    assert sorted(path.name for path in fork.iterdir()) == [".planning", "a", "b", "c"]
    assert contents(fork) == contents(workspace.root)

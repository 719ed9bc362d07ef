"""No process outlives its step, its run or its owner, however it hides."""

import asyncio
import os
import shutil
import signal
import subprocess
import sys

import psutil
import pytest

import elsabro
from elsabro.processes import Launcher, Processes, sweep
from support import eventually
from support.backends import alive, cancel, soon

HIDERS = 5


@pytest.fixture
def hiders(workspace, ledger):
    """A command that leaves processes of which each can be found in one way only, or is stubborn."""
    workspace.write(
        "hide.py",
        f"""
        import os, signal, time

        def hide(*, orphan=False, session=False, group=False, env=os.environ, stubborn=False):
            if child := os.fork():
                return orphan and os.waitpid(child, 0)
            if orphan and os.fork():
                os._exit(0)
            session and os.setsid()
            group and os.setpgid(0, 0)
            stubborn and signal.signal(signal.SIGTERM, signal.SIG_IGN)
            os.execve("/bin/sh", ["sh", "-c", "echo $$ >> {ledger}; exec sleep 600"], env)

        hide(orphan=True, session=True)
        hide(orphan=True, group=True, env={{}})
        hide(session=True, env={{}}, stubborn=True)
        hide(group=True, stubborn=True)
        hide()
        time.sleep(600)
        """,
    )
    yield [sys.executable, "-S", "hide.py"]
    for pid in filter(alive, ledger.lines):
        os.kill(int(pid), signal.SIGKILL)


async def test_all_are_dead_by_the_time_a_run_is_cancelled(project, hiders, ledger):
    @elsabro.flow
    async def hiding(ctx):
        await ctx.agent("hider", "Hide.")

    config = {"agents": {"hider": {"command": hiders}}}
    async with elsabro.open(project.root, config=config) as owner:
        running = asyncio.create_task(owner.run(hiding))
        await soon(lambda: len(ledger.lines) == HIDERS)
        assert (await project.cancel(project.newest())).status == "CANCELLED"
        assert not any(map(alive, ledger.lines))
        await running


def start_owner(workspace, body):
    source = "import elsabro, subprocess\n@elsabro.flow\nasync def job(ctx):\n    {}\n"
    workspace.write("job.py", source.format(body))
    return workspace.python("-c", "import elsabro; elsabro.run('job.py:job')")


def test_all_die_with_an_owner_that_is_killed(workspace, hiders, ledger):
    owner = start_owner(workspace, f"await ctx.shell({hiders!r})")
    eventually(lambda: len(ledger.lines) == HIDERS)
    watchdogs = [child.pid for child in psutil.Process(owner.pid).children()]
    owner.kill()
    eventually(lambda: not any(map(alive, [*ledger.lines, *watchdogs])))


def test_a_python_steps_child_dies_with_the_owner(workspace, ledger):
    command = f"echo $$ >> {ledger}; exec sleep 600"
    owner = start_owner(workspace, f"await ctx.step(subprocess.call, {command!r}, shell=True)")
    [pid] = eventually(lambda: ledger.lines)
    owner.kill()
    eventually(lambda: not alive(pid))


async def test_the_next_owner_ends_what_a_killed_watchdog_could_not_and_a_copy_s_owner_nothing(
    workspace, ledger, tmp_path
):
    owner = start_owner(workspace, f"await ctx.shell('echo $$ >> {ledger}; exec sleep 600')")
    [pid] = await soon(lambda: ledger.lines)
    [watchdog] = [child for child in psutil.Process(owner.pid).children() if child.pid != int(pid)]
    async with elsabro.open(shutil.copytree(workspace.root, tmp_path / "copy")) as copy:
        assert (await copy.cancel(copy.newest())).status == "CANCELLED"
    watchdog.kill()
    owner.kill()
    owner.wait()
    assert alive(pid)
    async with elsabro.open(workspace.root.rename(tmp_path / "renamed")) as project:
        await project.cancel(project.newest())
    assert not alive(pid)


async def test_a_server_in_the_background_lives_until_its_run_stops(project, workspace, ledger):
    server = "while :; do echo chatter; echo $$ > beat; sleep 0.02; done"

    @elsabro.flow
    async def serving(ctx):
        await ctx.shell(f"env -i sh -c '{server}' & echo $! > {ledger}")
        await ctx.shell("rm -f beat; until test -e beat; do sleep 0.02; done")
        return alive(ledger.lines[0])

    assert (await project.run(serving)).output is True
    assert not alive(ledger.lines[0])


async def test_a_tree_is_asked_politely_first_and_others_are_left_alone(tmp_path, ledger):
    processes = Processes()
    script = f"trap 'echo polite >> {ledger}; exit' TERM; echo up >> {ledger}; sleep 600 & wait"
    first, second = (
        asyncio.create_task(
            Launcher(processes, "run_1", key, tmp_path, {}).run(["sh", "-c", script])
        )
        for key in "ab"
    )
    await soon(lambda: len(ledger.lines) == 2)
    await cancel(first)
    await processes.end("run_10")
    assert ledger.lines == ["up", "up", "polite"] and not second.done()
    await processes.close()
    await second


async def test_a_stopped_function_can_start_nothing_more_but_the_application_can(tmp_path, ledger):
    def stubborn():
        subprocess.call(f"echo started >> {ledger}; exec sleep 600", shell=True)
        try:
            subprocess.call(["true"])
        except elsabro.ElsabroError:
            ledger.add("refused")

    processes = Processes()
    launcher = Launcher(processes, "run_1", "a", tmp_path, {})
    step = asyncio.create_task(launcher.adopt(asyncio.to_thread(stubborn)))
    await soon(lambda: ledger.lines)
    await cancel(step)
    await soon(lambda: ledger.lines == ["started", "refused"])
    assert b"ELSABRO" not in subprocess.check_output(["env"])
    await processes.close()


async def test_a_run_that_starts_no_program_starts_no_watchdog(project):
    before = set(psutil.Process().children())

    @elsabro.flow
    async def quiet(ctx):
        await ctx.step(len, "abc")
        return set(psutil.Process().children()) <= before

    assert (await project.run(quiet)).output is True


def test_the_portable_way_sees_what_the_linux_way_sees():
    with subprocess.Popen(["cat"], stdin=-1, stdout=-1, bufsize=0, env={sweep.MARKS: ":m:"}) as cat:
        cat.stdin.write(b"up\n")
        cat.stdout.readline()
        for table in (sweep.table, sweep.portable_table):
            [row] = [row for row in table() if row.pid == cat.pid]
            assert (row.parent, row.session, row.marks) == (os.getpid(), os.getsid(0), ":m:")

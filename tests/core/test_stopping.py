"""What a stop leaves behind: no finished call to repeat, and nothing that is written later."""

import asyncio
import os
import signal

import psutil
import pytest

import elsabro
from elsabro.engine.files import Folder
from support import eventually
from support.isolation import agent, commit, flow


@pytest.mark.parametrize("kind", ["shell", "agent", "python"])
async def test_a_call_that_is_stopped_in_the_snapshot_after_it_is_not_repeated(
    workspace, ledger, monkeypatch, kind
):
    script = f"echo called >> {ledger}; echo made > made.txt"
    workspace.configure(
        agents={"sh": {"backend": "command", "command": ["sh"], "protocol": "text"}}
    )

    def write():
        ledger.add("called")
        (elsabro.cwd() / "made.txt").write_text("made\n")

    async def once(ctx):
        calls = {"shell": (ctx.shell, script), "agent": (ctx.agent, "sh", script)}
        call, *arguments = calls.get(kind, (ctx.step, write))
        await call(*arguments)

    scan, scanning = Folder.scan, asyncio.Event()

    async def slow_scan(*arguments, **options):
        if ledger.lines and not scanning.is_set():
            scanning.set()
            await asyncio.Event().wait()
        return await scan(*arguments, **options)

    monkeypatch.setattr(Folder, "scan", slow_scan)
    async with elsabro.open(workspace.root) as project:
        run_id = await project.start(once)
        await scanning.wait()
    async with elsabro.open(workspace.root) as project:
        project.validate(once)
        assert (await project.status(run_id)).status == "INTERRUPTED"
        assert (await project.resume(run_id)).status == "COMPLETE"
    assert (ledger.lines, (workspace / "made.txt").read_text()) == (["called"], "made\n")


async def test_a_run_whose_process_is_suspended_can_be_cancelled(
    project, workspace, ledger, monkeypatch
):
    monkeypatch.setattr("elsabro.api.driving._OWNER_TIMEOUT_SECONDS", 0.3)
    node = {"id": "long", "type": "shell", "run": f"echo $$ >> {ledger}; exec sleep 600"}
    owner = workspace.spawn("run", flow(workspace, node))
    command = psutil.Process(int(eventually(lambda: ledger.lines)[0]))
    os.kill(owner.pid, signal.SIGSTOP)

    run = await project.cancel(project.newest())
    assert run.status == "CANCELLED"
    assert not command.is_running() or command.status() == psutil.STATUS_ZOMBIE

    os.kill(owner.pid, signal.SIGCONT)
    assert owner.wait(60) != 0
    assert (await project.status(run.id)).status == "CANCELLED"


@pytest.mark.parametrize("mode", ["isolated", "inPlace"])
async def test_nothing_of_a_stopped_run_is_written_by_the_next(
    project, workspace, monkeypatch, tmp_path, mode
):
    """One item's check fails just as another item's merge has been planned and stored."""
    names, planned = [f"{number}.txt" for number in range(4)], tmp_path / "planned"
    for name in names:
        workspace.write(name, "old\n")
    commit(workspace)
    write = Folder.write

    async def held_write(folder, changes):
        if folder.branch is None and any(change.path in names for change in changes):
            planned.touch()
            await asyncio.Event().wait()
        return await write(folder, changes)

    wait = f"until [ -e {planned} ]; do sleep 0.01; done; exit 1"
    script = f'test "$ITEM" != 3.txt || {{ {wait}; }}'
    check = {"id": "check", "type": "shell", "run": script, "env": {"ITEM": "{{ item }}"}}
    nodes = [agent("edit", "echo new > {{ item }}"), check]
    each = {"id": "each", "type": "foreach", "items": names, "maxConcurrent": 4, "nodes": nodes}
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "write", held_write)
        run = await project.run(flow(workspace, each, config={"workspace": {"mode": mode}}))
    assert (run.status, planned.exists()) == ("FAILED", True)

    workspace.git("checkout", ".")
    other = await project.run(flow(workspace, {"id": "other", "type": "shell", "run": "true"}))
    assert (other.status, workspace.git("status", "--porcelain")) == ("COMPLETE", "")

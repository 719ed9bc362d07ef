import asyncio
import resource
import shutil

import apsw
import pytest

import elsabro
from elsabro import StoreError
from support.checkpoints import store_folder

STORE = ".planning/checkpoints"


async def counting(ctx):
    return [await ctx.step(abs, -number) for number in range(5)]


def tamper(workspace, statement):
    apsw.Connection(str(workspace / STORE / "runs.db")).execute(statement)


def test_a_full_disk_is_a_clear_error_and_the_run_resumes(workspace, ledger):
    workspace.write(
        "flows.py",
        """
        import os
        def big(ledger, number):
            with open(ledger, "a") as file:
                print(number, file=file)
            return os.urandom(50_000).hex()
        async def fill(ctx, ledger: str):
            for number in range(20):
                try:
                    await ctx.step(big, ledger, number)
                except Exception:
                    return "swallowed"
        """,
    )

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    said = workspace.json(
        "run", "flows.py:fill", "-i", f"ledger={ledger}", code=1, preexec_fn=little_room
    )
    assert "free space" in said["error"]["hint"]
    assert workspace.json("status")["status"] == "INTERRUPTED"
    assert workspace.json("resume")["outputs"] is None
    assert len(ledger.lines) == 21
    assert len(set(ledger.lines)) == 20


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE events SET data = CAST(replace(data, ':3', ':7') AS BLOB)",
        "DELETE FROM events WHERE id = (SELECT max(id) FROM events)",
        "DELETE FROM events WHERE id = (SELECT id FROM events LIMIT 1 OFFSET 2)",
        "DELETE FROM events",
    ],
)
async def test_damage_never_reads_as_a_shorter_run(project, workspace, damage):
    run = await project.run(counting)
    tamper(workspace, damage)
    with pytest.raises(StoreError, match="damaged"):
        await project.status(run.id)


async def test_a_store_from_a_later_version_is_left_alone(workspace):
    async with elsabro.open(workspace.root):
        tamper(workspace, "UPDATE formats SET version = 99")
    with pytest.raises(StoreError, match="format 99"):
        async with elsabro.open(workspace.root):
            pass


async def test_waiting_for_the_lock_does_not_stall_the_loop(project, workspace):
    await project.run(counting)
    other = apsw.Connection(str(workspace / STORE / "runs.db"))
    other.execute("BEGIN IMMEDIATE")
    running = asyncio.create_task(project.run(counting))
    await asyncio.sleep(0.05)
    assert not running.done()
    other.execute("COMMIT")
    assert (await running).status == "COMPLETE"


async def test_a_store_in_the_checkout_is_private_and_git_neither_sees_nor_removes_it(
    project, workspace
):
    workspace.write("kept.txt", "x")
    workspace.git("init", "-q")
    workspace.git("add", "-A")
    workspace.git("commit", "-qm", "first")

    async def flow(ctx):
        await ctx.shell("git clean -fdx && git stash -a")

    run = await project.run(flow)
    await project.respond(run.interrupts[0].id, "confirm")
    assert workspace.git("status", "--porcelain") == ""
    assert (workspace / STORE).stat().st_mode & 0o777 == 0o700
    assert workspace.json("status", run.id)["status"] == "COMPLETE"


REPLACE = "cp {0} {0}.new && mv {0}.new {0}"


@pytest.mark.parametrize(
    ("in_git", "command"),
    [
        (True, 'rm -r "$PWD"'),
        (True, REPLACE.format("runs.db")),
        (False, 'rm -rf "$PWD"'),
        (False, "rm runs.db"),
        (False, "rm blobs.db"),
        (False, "mv runs.db runs.db.bak && cp runs.db.bak runs.db"),
        *((False, REPLACE.format(name)) for name in ("runs.db-wal", "blobs.db", "blobs.db-wal")),
    ],
)
async def test_an_owner_whose_store_was_deleted_or_replaced_stops_before_its_next_step(
    workspace, ledger, in_git, command
):
    if in_git:
        workspace.git("init", "-q")
    workspace.write("damage.sh", f"cd {store_folder(workspace)} && {command}")

    async def flow(ctx):
        await ctx.sleep(0.06)  # so that the folder's timestamp is old enough to be trusted
        await ctx.shell("sh damage.sh")
        await ctx.step(ledger.add, "next")

    with pytest.raises(StoreError, match="deleted, moved or replaced") as raised:
        async with elsabro.open(workspace.root) as project:
            await project.run(flow)
    assert (raised.value.code, ledger.lines) == ("STORE_DAMAGED", [])


async def test_the_owner_of_a_deleted_log_saves_what_was_in_it(workspace, ledger):
    async def flow(ctx):
        await ctx.step(ledger.add, "first")
        await ctx.shell("sh damage.sh")

    workspace.write("damage.sh", f"test -e done || {{ touch done; rm {STORE}/runs.db-wal; }}")

    async with elsabro.open(workspace.root) as project:
        with pytest.raises(StoreError, match=r"runs\.db-wal"):
            await project.run(flow)
        assert workspace.json("status", code=1)["error"]["code"] == "STORE_DAMAGED"
    async with elsabro.open(workspace.root) as project:
        project.validate(flow)
        assert ((await project.resume()).status, ledger.lines) == ("COMPLETE", ["first"])


async def test_an_owner_does_not_wait_for_an_answer_that_cannot_reach_it(workspace):
    async def flow(ctx):
        await ctx.ask(elsabro.Approval())

    with pytest.raises(StoreError, match="deleted, moved or replaced"):
        async with elsabro.open(workspace.root) as project:
            running = asyncio.create_task(project.run(flow, wait=True))
            while not await project.runs(status=["PAUSED"]):
                await asyncio.sleep(0.01)
            shutil.rmtree(workspace / STORE)
            await running

"""Every table, through the public API."""

import asyncio
import os

import pytest

import elsabro
from elsabro import BadInput, Conflict, StoreError, testing
from elsabro.store import revisions
from support.calls import Gate, calling, fanning, queued, staged, until

BYTES = bytes(range(256)) * 50
TOKEN = {"id": "token", "type": "secret", "required": True}


async def editing(ctx):
    await ctx.shell("echo one > a.txt")
    await ctx.checkpoint("first ✓")
    await ctx.ask(elsabro.Approval(title="Go on? \0 日本語"))
    await ctx.shell("echo two > a.txt; rm data.bin")
    return "done"


async def test_runs_and_questions_are_listed_found_answered_and_expired(workspace):
    async def flow(ctx, timeout=0):
        return (await ctx.ask(elsabro.Approval(timeout=timeout, default="reject"))).response

    clock = testing.FakeClock()
    async with elsabro.open(workspace.root, clock=clock) as project:
        answered, expiring, cancelled = [
            await project.run(flow, {"timeout": timeout}) for timeout in (0, "1h", 0)
        ]
        watched = [
            revisions.of_runs,
            revisions.of_checkpoints,
            lambda db: revisions.of_questions(db, 0),
        ]
        before = list(map(project.runtime.store.read, watched))
        assert len(await project.interrupts.list()) == 3
        assert [run.id for run in await project.runs(limit=1, offset=1)] == [expiring.id]
        assert project.find(answered.id[:-2]) == answered.id
        with pytest.raises(BadInput, match="more than one"):
            project.find("run_")

        assert (await project.respond(answered.interrupts[0].id, "approve")).output == "approve"
        with pytest.raises(Conflict, match="already answered"):
            await project.respond(answered.interrupts[0].id, "reject")
        await project.interrupts.cancel(cancelled.interrupts[0].id)
        await clock.advance(3601)
        assert (await project.join(expiring.id)).output == "reject"

        history = await project.interrupts.history(type="approval")
        assert sorted(q.status for q in history) == ["cancelled", "resolved", "resolved"]
        assert len(await project.runs(status=["COMPLETE", "INTERRUPTED"])) == 2
        after = map(project.runtime.store.read, watched)
        assert all(old != new for old, new in zip(before, after, strict=True))


async def test_a_secret_is_kept_sealed_until_its_run_ends(project):
    async def flow(ctx):
        await ctx.ask(elsabro.Input(fields=[TOKEN]))
        await ctx.ask(elsabro.Approval())
        return (await ctx.shell("echo $T ${#T}", env={"T": ctx.secret("token")})).stdout

    def sealed():
        query = "SELECT secrets FROM interrupts WHERE secrets IS NOT NULL"
        return project.runtime.store.read(lambda db: db.rows(query))

    run = await project.run(flow)
    run = await project.respond(run.interrupts[0].id, "submit", {"token": "hunter2hunter2"})
    assert b"hunter2" not in sealed()[0][0]
    assert (await project.respond(run.interrupts[0].id, "approve")).output == "[secret] 14\n"
    assert sealed() == []


async def test_checkpoints_are_restored_forked_verified_and_pruned(workspace, project, tmp_path):
    checkpoints = project.checkpoints
    workspace.write("data.bin", BYTES)
    workspace.write(".gitignore", "ignored\n")
    workspace.write("ignored", "stays")
    run = await project.run(editing)
    assert run.interrupts[0].display.title == "Go on? \0 日本語"
    await project.respond(run.interrupts[0].id, "approve")
    assert (await checkpoints.diff("first ✓")).files.removed == ["data.bin"]

    await checkpoints.restore("first ✓")
    assert (workspace / "data.bin").read_bytes() == BYTES
    assert (await project.status(run.id)).status == "PAUSED"
    assert "ROLLED_BACK" in [checkpoint.status for checkpoint in await checkpoints.list(run.id)]

    forked = await checkpoints.fork("first ✓", tmp_path / "fork")
    async with elsabro.open(tmp_path / "fork") as fork:
        [question] = (await fork.resume(forked.session_id)).interrupts
        assert (await fork.respond(question.id, "approve")).output == "done"
    assert (tmp_path / "fork/a.txt").read_text() == "two\n"
    assert (workspace / "a.txt").read_text() == "one\n"

    assert (await checkpoints.verify(repair=True)).problems == []
    workspace.write("large", os.urandom(100_000))
    await checkpoints.save("large")
    os.remove(workspace / "large")
    assert (await checkpoints.delete("large")).freed_bytes >= 100_000
    assert (await checkpoints.verify()).problems == []


async def test_old_runs_go_with_all_their_rows(workspace):
    clock = testing.FakeClock()
    async with elsabro.open(workspace.root, clock=clock) as project:
        workspace.write("data.bin", BYTES)
        run = await project.run(editing)
        await project.cancel(run.id)
        await project.checkpoints.delete("first ✓")
        await clock.advance(40 * 86400)
        await project.checkpoints.prune()
        for table in ("runs", "events", "interrupts", "checkpoints", "pins"):
            query = f"SELECT count(*) FROM {table}"
            assert project.runtime.store.read(lambda db, query=query: db.rows(query)) == [(0,)]


async def test_breakers_and_slots_are_shared_by_all_who_open_the_store(workspace):
    gate = Gate()
    script = testing.Script({"slow": gate, "broken": testing.failure("transient")})
    resilience = {"bulkhead": {"defaultLimit": 2}, "circuitBreaker": {"failureThreshold": 1}}
    cluster = {"store": os.environ.get("ELSABRO_STORE")}
    async with (
        staged(workspace, script, resilience=resilience, cluster=cluster) as one,
        staged(workspace, script, resilience=resilience, cluster=cluster) as other,
    ):
        running = asyncio.create_task(one.run(fanning("slow", 2)))
        await until(lambda: len(gate.running) == 2)
        waiting = asyncio.create_task(other.run(calling("slow", "late")))
        await queued(one, "slow", 1)
        for prompt in ("0", "1", "late"):
            await gate.finish(prompt)
        assert ((await running).status, (await waiting).status) == ("COMPLETE", "COMPLETE")
        assert gate.most == 2

        await one.run(calling("broken", retry=1))
        assert (await other.guards.circuits())["broken"]["state"] == "OPEN"
        await other.guards.reset("broken")
        assert (await one.guards.circuits())["broken"]["state"] == "CLOSED"


async def test_a_store_of_a_newer_format_is_refused(workspace, project):
    await project.runtime.store.write(lambda db: db.rows("UPDATE formats SET version = 99"))
    with pytest.raises(StoreError, match="format 99"):
        async with elsabro.open(workspace.root):
            pass


@pytest.mark.parametrize("statement", ["SELECT 1", "INSERT INTO nowhere VALUES (1)"])
async def test_a_write_that_raises_fails_no_run_that_shares_its_commit(project, statement):
    def faulty(db):
        db.rows(statement)
        raise KeyError("a bug")

    writes = []

    async def beside_a_fault():
        writes.append(project.runtime.store.write(faulty))

    async def flow(ctx):
        await ctx.step(beside_a_fault)

    assert (await project.run(flow)).status == "COMPLETE"
    with pytest.raises((KeyError, StoreError)):
        await writes[0]

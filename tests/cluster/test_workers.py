"""Remote runs, on real workers. Each test tells a long story, since servers are slow to start."""

import asyncio
import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest

import elsabro
from elsabro.web import serving
from support import Workspace, eventually
from support.night import ACCEPT, VERIFY, WORK, Backlog, outcomes
from support.servers import free_port
from support.web import Api

pytestmark = pytest.mark.needs("postgres", "temporal")

AGENT = """
import json, os, subprocess, sys, time

ledger, prompt = sys.argv[1], json.load(sys.stdin)["prompt"]
signs = {"review": "Review a", "fix": "fails its", "plan": "plan this", "a": ">\\na", "b": ">\\nb"}
stage = next(name for name, sign in signs.items() if sign in prompt)
again = stage in open(ledger).read().split()
if stage in ("a", "b", "fix"):
    print("once", file=open(stage, "a"), flush=True)
status = subprocess.check_output(["git", "status", "--porcelain"], text=True).replace("?? ", "")
print(stage, ",".join(status.split()) or "-", os.getcwd(), file=open(ledger, "a"), flush=True)
if stage in ("plan", "fix") and not again:
    time.sleep(600)
tasks = [{"id": name, "task": name} for name in "ab"]
print(json.dumps({"output": {"status": "done", "summary": "", "tasks": tasks, "findings": []}}))
"""
FLOWS = """
import asyncio, os
import elsabro, psutil
from helpers import note

async def hang(ledger):
    note(ledger, "in flight")
    while not os.path.exists(ledger + ".go"):
        await asyncio.sleep(0.02)

async def slow(ctx, ledger: str):
    await ctx.step(note, ledger, "before")
    await ctx.step(hang, ledger)
    return await ctx.step(note, ledger, "after")

async def gated(ctx, timeout: int = 0):
    return (await ctx.ask(elsabro.Approval(timeout=timeout, default="reject"))).response

async def seat(request):
    note(request.prompt, f"+ {psutil.Process().parent().ppid()}")
    while not os.path.exists(request.prompt + ".go"):
        await asyncio.sleep(0.02)
    return note(request.prompt, "-")

async def crowd(ctx, ledger: str):
    await asyncio.gather(*(ctx.agent("seat", ledger) for _ in range(3)))

async def lazy(ctx, ledger: str):
    await ctx.step(hang, ledger)
    import late

    print("Imported", late.NAME)
    assert os.getcwd() == str(ctx.cwd) != os.path.dirname(late.__file__)
    return late.NAME, os.getpid()

async def trusting(ctx):
    said = await ctx.agent("coder", "Work.")
    await ctx.ask(elsabro.Approval())
    import late

    return [*said.split(), late.NAME, (await ctx.agent("LATER".lower(), "Work.")).strip()]

async def crashing(ctx):
    await ctx.step(os._exit, 1)

async def picky(ctx, gate: str):
    return (await ctx.shell(f"test -f {gate} && pwd")).stdout.strip()

async def editing(ctx):
    await ctx.shell("test -f built && sed -i.old s/one/ONE/ notes && rm notes.old")
    await ctx.ask(elsabro.Input(fields=[{"id": "token", "type": "secret", "required": True}]))
    env = {"T": ctx.secret("token")}
    await ctx.shell("echo ${#T} >> length", env=env, name="measure")
"""
HELPERS = """
def note(ledger, line):
    with open(ledger, "a") as file:
        print(line, file=file)
    return line
"""


class Cluster:
    """Workers that share nothing but the servers."""

    def __init__(self, folder):
        self.folder, self.settings = folder, {"taskQueue": folder.name, "heartbeatTimeout": "2s"}
        self.machines = {}

    def add_workers(self, count, *options):
        processes = []
        for _ in range(count):
            machine = Workspace(self.folder / f"machine{len(self.machines)}")
            machine.configure(cluster=self.settings)
            env = {"HOME": str(self.folder / f"{machine.root.name}-home")}
            processes.append(machine.spawn("worker", "--dir", "runs", *options, env=env))
            self.machines[machine] = processes[-1]
        for process in processes:
            assert "Taking runs" in process.stdout.readline(), process.stderr.read()
        return processes

    def worker_in(self, path):
        [found] = [p for at, p in self.machines.items() if Path(path).is_relative_to(at.root)]
        return found


@pytest.fixture
def cluster(shared_store, temporal, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("ELSABRO_TEMPORAL", temporal.address)
    monkeypatch.setenv("ELSABRO_SECRET_KEY", "a key for this test")
    made = Cluster(tmp_path)
    workspace.configure(cluster=made.settings)
    workspace.write("flows.py", FLOWS)
    workspace.write("helpers.py", HELPERS)
    yield made
    for machine in made.machines:
        machine.end_processes()
    sys.modules.pop("helpers", None)


async def test_develop_outlives_a_killed_worker_and_a_frozen_one(cluster, workspace, shell, ledger):
    workspace.write("agent.py", AGENT)
    agents = {"scripted": {"command": [sys.executable, "-S", "agent.py", str(ledger)]}}
    workspace.configure(cluster=cluster.settings, agents=agents)

    def hanging_in(stage):
        calls = eventually(lambda: [line for line in ledger.lines if line.startswith(stage)])
        return cluster.worker_in(calls[0].split()[2])

    cluster.add_workers(2)
    inputs = ["-i", "task=Make a and b", "-i", "test=test ! -f a -o -f fix", "--agent", "scripted"]
    following = workspace.spawn("run", "develop", *inputs, "--remote")
    hanging_in("plan").kill()
    assert following.wait() == 3
    cluster.add_workers(1)

    async with elsabro.open(workspace.root) as project:
        [agree] = await project.interrupts.list()
        await project.interrupts.answer(agree.id, "approve")
        frozen = hanging_in("fix")
        frozen.send_signal(signal.SIGSTOP)
        run = await project.join(agree.run_id)
        assert run.interrupts[0].display.files == ["a", "b", "fix"]
        log = [event async for event in project.events(run.id)]
        frozen.send_signal(signal.SIGCONT)
        assert any("has taken over" in line for line in frozen.stderr)
        assert [event async for event in project.events(run.id)] == log
        assert not [p for p in psutil.process_iter(["cmdline"]) if str(ledger) in str(p.info)]

    done = await shell.json("interrupt", "respond", run.interrupts[0].id, "approve")
    assert (done["status"], done["outputs"]) == ("COMPLETE", {"review": "approve"})
    calls = sorted(line.rpartition(" ")[0] for line in ledger.lines)
    assert calls == ["a a", "b b", *["fix a,b,fix"] * 2, *["plan -"] * 2, "review a,b,fix"]
    assert not (workspace / "a").exists()
    assert (await shell.json("pull", run.id))["files"]["added"] == ["a", "b", "fix"]
    assert {(workspace / name).read_text() for name in ("a", "b", "fix")} == {"once\n"}


async def test_slots_and_deadlines_hold_and_outages_lose_nothing(
    cluster, workspace, postgres, temporal, ledger, tmp_path, caplog
):
    agents = {"seat": {"call": "flows.py:seat", "access": "read"}}
    config = {"agents": agents, "resilience": {"bulkhead": {"defaultLimit": 2}}}
    # No worker is lost here, and on a busy machine none must seem to be.
    cluster.settings["heartbeatTimeout"] = "6s"
    workspace.configure(cluster=cluster.settings)
    workers, seats = cluster.add_workers(2, "--concurrency", "1"), tmp_path / "seats"
    async with elsabro.open(workspace.root, config=config) as project:
        crowds = [
            await project.start("flows.py:crowd", {"ledger": str(seats)}, remote=True)
            for _ in range(2)
        ]
        while (await project.guards.bulkhead())["partitions"].get("seat", {}).get("queued") != 4:
            await asyncio.sleep(0.02)
        eventually(lambda: seats.exists() and seats.read_text().count("+") == 2)
        Path(f"{seats}.go").touch()
        assert [(await project.join(run)).status for run in crowds] == ["COMPLETE"] * 2
        marks = seats.read_text().split()
        assert max(marks[:n].count("+") - marks[:n].count("-") for n in range(len(marks))) == 2
        assert {str(worker.pid) for worker in workers} < set(marks)

        timed = await project.start("flows.py:gated", {"timeout": 500}, remote=True)
        eventually(lambda: project.state(timed).status == "COMPLETE")
        assert project.state(timed).stop.output == "reject"

        asking = await project.run("flows.py:gated", remote=True)
        slow = await project.start("flows.py:slow", {"ledger": str(ledger)}, remote=True)
        eventually(lambda: "in flight" in ledger.lines)
        temporal.stop()
        postgres.stop()
        postgres.start()
        await project.interrupts.answer(asking.interrupts[0].id, "approve")
        assert "The workers will find it" in caplog.text
        assert project.state(asking.id).status == "PAUSED"
        temporal.start()
        assert (await project.join(asking.id)).output == "approve"
        Path(f"{ledger}.go").touch()
        assert (await project.join(slow)).output == "after"
        assert ledger.lines == ["before", "in flight", "after"]


async def test_a_remote_run_is_steered_from_here_and_never_run_here(
    cluster, workspace, shell, ledger, tmp_path, monkeypatch
):
    workspace.configure(cluster=cluster.settings, workspace={"setup": "touch built"})
    workspace.write(".gitignore", "built\n__pycache__\n")
    notes, gate = workspace.write("notes", "one\n2\n3\n4\nfive\n"), tmp_path / "gate"
    async with elsabro.open(workspace.root) as project:
        unwanted = await project.start("flows.py:gated", remote=True)
        assert (await project.status(unwanted)).status == "ACTIVE"
        workspace.write("local", "no part of any run")
        assert (await project.cancel(unwanted)).status == "CANCELLED"
        assert project.state(unwanted).trees[None] == project.state(unwanted).first_tree

        [first] = cluster.add_workers(1)
        run = await project.run("flows.py:editing", remote=True)
        question = await project.interrupts.show(run.interrupts[0].id)
        assert question.changed_files == []
        with monkeypatch.context() as without_key, pytest.raises(elsabro.BadInput, match="KEY"):
            without_key.delenv("ELSABRO_SECRET_KEY")
            await project.respond(question.id, "submit", {"token": "hunter2hunter2"})
        async with serving(project, 0) as server, (api := Api(server)).http:
            fields = {"token": "hunter2hunter2"}
            await api.post(f"interrupts/{question.id}/respond", option="submit", fields=fields)
            assert (await project.join(run.id)).status == "COMPLETE"

        workspace.write("notes", "uno\n2\n3\n4\nFIVE\n")
        assert (await shell.refusal("pull", run.id, code=5))["code"] == "MERGE_CONFLICT"
        assert not (workspace / "length").exists()
        pulled = await shell.json("pull", run.id, "--theirs")
        assert notes.read_text() == "ONE\n2\n3\n4\nFIVE\n"
        assert (workspace / "length").read_text() == "14\n"
        await project.checkpoints.restore(pulled["undoCheckpointId"])
        assert (await shell.refusal("pull", run.id, code=5))["code"] == "MERGE_CONFLICT"
        assert "+ length" in (await shell("pull", run.id, "--again", "--ours")).stdout
        assert notes.read_text().startswith("uno")

        # Going back also takes what was pulled out of the checkout.
        [question] = (await project.resume(run.id, from_node="measure")).interrupts
        assert not (workspace / "length").exists()
        assert notes.read_text().startswith("uno")
        run = await project.respond(question.id, "submit", {"token": "hunter2"})
        await project.pull(run.id)
        assert (workspace / "length").read_text() == "7\n"

        failed = await shell.json("run", "flows.py:picky", "-i", f"gate={gate}", "--remote", code=1)
        gate.touch()
        where = (await shell.json("resume", failed["id"]))["outputs"]
        assert cluster.worker_in(where) is first
        start = (await project.checkpoints.list(failed["id"]))[-1].checkpoint_id
        await project.checkpoints.fork(start, tmp_path / "fork")
        async with elsabro.open(tmp_path / "fork") as fork:
            assert (await fork.resume()).output == str(tmp_path / "fork")

        # Each run has the code of its own snapshot, and a worker that is stopped hands it on.
        workspace.write("helpers.py", HELPERS.replace("return line", "return line.upper()"))
        slow = await project.start("flows.py:slow", {"ledger": str(ledger)}, remote=True)
        doomed = await project.start("flows.py:slow", {"ledger": str(ledger)}, remote=True)
        eventually(lambda: ledger.lines.count("in flight") == 2)
        assert (await shell.json("cancel", doomed))["status"] == "CANCELLED"
        first.terminate()
        cluster.add_workers(1)
        first.wait()
        Path(f"{ledger}.go").touch()
        assert (await project.join(slow)).output == "AFTER"
        assert [s.output for s in project.state(slow).steps.values()] == ["BEFORE", None, "AFTER"]
        assert not any(os.listdir(at / "runs") for at, p in cluster.machines.items() if p is first)


async def test_a_worker_verifies_with_the_dependencies_of_the_set_up(cluster, workspace):
    checks = {"test": "grep fresh built && for t in tests/*; do sh $t; done"}
    setup = {"setup": "echo fresh > built"}
    workspace.configure(cluster=cluster.settings, workspace=setup, checks=checks)
    workspace.write(".gitignore", "built\n")
    workspace.write("tests/a.sh", "true")
    edit = "echo spoilt > built; touch feature; echo ls feature > tests/b.sh"
    nodes = [{"id": "edit", "type": "shell", "run": edit}, {"id": "check", "type": "verify"}]
    workspace.write("flow.json", {"nodes": nodes})
    cluster.add_workers(1)
    async with elsabro.open(workspace.root) as project:
        run = await project.run("flow.json", remote=True)
    assert run.verdict == "verified", run.error or run.evidence


async def test_on_a_worker_an_agent_is_confined_and_what_it_writes_is_not_loaded(
    no_user_settings, cluster, workspace, tmp_path
):
    key = tmp_path / "machine0-home/.ssh/id_ed25519"
    key.parent.mkdir(parents=True)
    key.write_text("made up")
    script = f"""
        cat {key} || echo hidden; touch {key.parent.parent}/new || echo refused
        echo 'NAME = "edited"' > late.py; echo 'raise SystemExit' >> flows.py
        sed -i.old s/original/edited/ .planning/agents/later.md
    """
    coder = {"command": ["sh", "-c", script], "protocol": "text"}
    workspace.configure(cluster=cluster.settings, agents={"coder": coder})
    workspace.write("late.py", "NAME = 'original'")
    later = "---\ncommand: [echo, original]\nprotocol: text\n---\n"
    workspace.write(".planning/agents/later.md", later)
    cluster.add_workers(1)
    async with elsabro.open(workspace.root) as project:
        paused = await project.run("flows.py:trusting", remote=True)
        await project.respond(paused.interrupts[0].id, "approve")
        run = await project.join(paused.id)
    assert run.output == ["hidden", "refused", "original", "original"], run.error


async def test_a_run_with_python_code_has_a_process_that_is_tied_to_its_worker(
    cluster, workspace, ledger
):
    def in_flight(count):
        eventually(lambda: ledger.lines.count("in flight") == count)

    def processes_of(worker):
        servers = psutil.Process(worker.pid).children()
        return [process for server in servers for process in server.children()]

    def has_ended(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    [first] = cluster.add_workers(1)
    async with elsabro.open(workspace.root) as project:
        plain = workspace.write("plain.yaml", "nodes: [{id: a, type: shell, run: echo $PPID}]")
        [node] = (await project.run(plain, remote=True)).nodes.values()
        assert node.output["stdout"] == f"{first.pid}\n"

        crashed = await project.run("flows.py:crashing", remote=True)
        assert (crashed.status, crashed.error.code) == ("FAILED", "CRASH_LOOP")

        lazy = []
        for name in ("one", "another"):
            workspace.write("late.py", f"NAME = {name!r}")
            lazy.append(await project.start("flows.py:lazy", {"ledger": str(ledger)}, remote=True))
        in_flight(2)

        frozen = max(processes_of(first), key=psutil.Process.create_time)
        frozen.suspend()
        in_flight(3)
        eventually(lambda: has_ended(frozen))

        orphans = processes_of(first)
        first.send_signal(signal.SIGSTOP)
        [second] = cluster.add_workers(1)
        in_flight(5)
        assert all(map(has_ended, orphans))

        orphans = processes_of(second)
        second.kill()
        eventually(lambda: all(map(has_ended, orphans)))
        Path(f"{ledger}.go").touch()
        first.send_signal(signal.SIGCONT)
        names, pids = zip(*[(await project.join(run)).output for run in lazy], strict=True)
        assert (names, len(set(pids))) == (("one", "another"), 2)
        assert "Imported one" in str([event async for event in project.events(lazy[0])])


async def test_nothing_is_submitted_to_a_cluster_that_cannot_be_reached(
    postgres, temporal, workspace, shell, monkeypatch
):
    flow = workspace.write("flow.yaml", "nodes: [{id: a, type: shell, run: 'true'}]")

    async def refusals(code):
        commands = (["run", flow, "--remote"], ["worker"])
        [message] = {(await shell.refusal(*words, code=code))["message"] for words in commands}
        return message

    assert "PostgreSQL" in await refusals(2)
    monkeypatch.setenv("ELSABRO_STORE", postgres.new_store())
    assert "No address" in await refusals(2)
    monkeypatch.setenv("ELSABRO_TEMPORAL", temporal.address)
    monkeypatch.setenv("TEMPORAL_NAMESPACE", "misspelt")
    assert "misspelt is not found" in await refusals(1)
    monkeypatch.setenv("ELSABRO_TEMPORAL", address := f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("TEMPORAL_API_KEY", "s3cret")
    assert await refusals(1) == f"Cannot use Temporal at {address}: connection refused."
    assert await shell.json("runs") == []
    local = await shell.json("run", flow)
    assert (await shell.refusal("pull", local["id"]))["code"] == "NOT_REMOTE"


async def test_a_night_outlives_a_killed_worker_and_its_branches_arrive(cluster, workspace, ledger):
    backlog = Backlog(workspace, ledger)
    workspace.configure(**backlog.settings, cluster=cluster.settings, sandbox=False)
    backlog.flow(WORK | {"id": "before", "prompt": "<task>Before"}, WORK, VERIFY, ACCEPT)
    workers = cluster.add_workers(2, "--concurrency", "1")
    tasks = ["--task", "Hold on", "--task", "Other", "--task", "Then (after: hold)"]
    night = workspace.spawn("night", *tasks, "--remote", "--json")
    try:
        holder = backlog.holder("Hold on")
        [doomed] = [worker for worker in workers if worker.pid == holder]
        doomed.kill()
        backlog.holder("Hold on")
    finally:
        backlog.release()
    report = json.loads(night.communicate(timeout=120)[0])

    assert outcomes(report) == dict.fromkeys(["Hold on", "Other", "Then"], "verified")
    assert all(run["remote"] for run in report["runs"])
    assert sorted(ledger.lines) == [*["Before"] * 3, "Hold on", "Hold on", "Other", "Then"]
    assert backlog.files_on("elsabro/other") == ["Before.md", "Other.md"]
    assert backlog.files_on("elsabro/then") == ["Before.md", "Hold-on.md", "Then.md"]

    _, other, then = report["runs"]
    workspace.write("Gained.md", "new")
    workspace.git("add", "Gained.md")
    workspace.git("commit", "-qm", "Gain")
    async with elsabro.open(workspace.root) as project:
        await project.respond(then["interrupts"][0]["id"], "reject")
        await project.respond(other["interrupts"][0]["id"], "approve")
        revised = await project.revise(other["id"], "Again")
        await project.respond(revised.interrupts[0].id, "approve")
        assert (await project.land()).landed == [other["id"]]
    assert backlog.files_on("main") == backlog.files_on("elsabro/other")
    assert backlog.files_on("main") == ["Before.md", "Gained.md", "Other.md"]
    assert "elsabro/then" not in workspace.git("branch")

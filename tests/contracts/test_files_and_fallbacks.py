import asyncio

import pytest

from elsabro import testing
from elsabro.model.time import Clock
from elsabro.model.views import describe
from elsabro.testing import InTurn, Script, failure
from support.calls import Gate, calling, logged, until
from support.isolation import folder_of

TO_B = [{"type": "alternative_agent", "agent": "b"}]


def makes_a_mess(request, session):
    (session.cwd / "app.py").write_text("half done")
    (session.cwd / f"scratch-{request.attempt}").write_text("x")
    return failure()


def sees(request, session):
    return {path.name: path.read_text() for path in session.cwd.iterdir() if path.is_file()}


@pytest.fixture(autouse=True)
def app(workspace):
    workspace.write("app.py", "original")


async def test_another_agent_starts_from_the_files_as_they_were_and_the_edits_are_kept(workspace):
    async with testing.open(workspace.root, Script({"a": makes_a_mess, "b": sees})) as project:
        run = await project.run(calling("a", retry=2, fallback=TO_B))
        (note,) = await logged(project, run, "fallback.files")
        assert run.output == {"app.py": "original"}
        assert note["files"] == ["app.py", "scratch-1", "scratch-2"]
        await project.checkpoints.restore(note["checkpoint"], files_only=True)
    assert (workspace / "app.py").read_text() == "half done"


async def test_a_branchs_own_copy_is_reset_too(workspace):
    async def flow(ctx):
        return await ctx.map(lambda ctx, n: ctx.agent("a", n, retry=1, fallback=TO_B), "xy")

    async with testing.open(workspace.root, Script({"a": makes_a_mess, "b": sees})) as project:
        run = await project.run(flow)
    assert [seen["app.py"] for seen in run.output] == ["original"] * 2
    assert not (workspace / "scratch-1").exists()


async def test_a_retry_by_the_same_agent_keeps_its_edits(workspace):
    async with testing.open(workspace.root, Script({"a": InTurn(makes_a_mess, sees)})) as project:
        run = await project.run(calling("a"))
    assert run.output["app.py"] == "half done"


async def test_files_stay_as_they_are_where_a_sibling_wrote_meanwhile(workspace):
    async def slow_mess(request, session):
        await until((session.cwd / "sibling.txt").exists)
        return makes_a_mess(request, session)

    async def sibling(ctx):
        await until(lambda: script.requests)
        await ctx.shell("echo mine > sibling.txt")

    async def flow(ctx):
        return await asyncio.gather(ctx.agent("a", "x", retry=1, fallback=TO_B), sibling(ctx))

    script = Script({"a": slow_mess, "b": sees})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(flow)
        (note,) = await logged(project, run, "fallback.files")
    assert (run.output[0]["sibling.txt"], run.output[0]["app.py"]) == ("mine\n", "half done")
    assert note["reset"] is False


async def test_a_persons_edit_between_two_attempts_is_not_taken_back(workspace):
    def edit(state, event):
        if getattr(event, "name", None) == "retry.scheduled":
            (folder_of(describe(state)) / "notes.txt").write_text("mine")

    script = Script({"a": makes_a_mess, "b": sees})
    async with testing.open(workspace.root, script, on_event=edit) as project:
        run = await project.run(calling("a", retry=2, fallback=TO_B))
    assert run.output["notes.txt"] == "mine"


async def test_in_place_nothing_is_reset_and_the_next_agent_is_told_what_it_finds(workspace):
    script = Script({"a": makes_a_mess, "b": sees})
    async with testing.open(workspace.root, script) as project:
        run = await project.run(calling("a", retry=1, fallback=TO_B), mode="inPlace")
    assert run.output["app.py"] == "half done"
    assert "left changes in these files: app.py, scratch-1." in script.requests[-1].prompt


async def test_resuming_never_reverts_a_file(workspace):
    gate, flow = Gate(), calling("a", retry=1, fallback=TO_B)
    script = Script({"a": InTurn(gate, makes_a_mess), "b": sees})
    async with testing.open(workspace.root, script) as project:
        await project.start(flow)
        await until(lambda: gate.running)
        folder = folder_of(await project.status())
    (folder / "notes.txt").write_text("mine")
    async with testing.open(workspace.root, script) as project:
        project.validate(flow)
        run = await project.resume()
    assert (run.output["notes.txt"], run.output["app.py"]) == ("mine", "half done")


async def test_files_that_a_reading_agent_changed_are_reported(workspace):
    script = Script({"elsabro-analyst": InTurn("clean", lambda r, s: makes_a_mess(r, s).code)})
    config = {"agents": {"elsabro-analyst": {"tools": ["Read", "Bash"]}}}
    async with testing.open(workspace.root, script, config=config) as project:
        clean, messy = [await project.run(calling("elsabro-analyst")) for _ in range(2)]
        assert await logged(project, clean, "agent.changed_files") == []
        (note,) = await logged(project, messy, "agent.changed_files")
    assert (note["agent"], note["files"]) == ("elsabro-analyst", ["app.py", "scratch-1"])
    assert (workspace / "app.py").read_text() == "original"


@pytest.mark.parametrize("mode", ["isolated", "inPlace"])
async def test_what_another_process_ran_during_the_attempt_is_not_taken_back(workspace, mode):
    other = workspace.write("other.yaml", "nodes: [{id: a, type: shell, run: echo mine > made}]")

    async def slow_mess(request, session):
        await asyncio.to_thread(workspace.cli, "run", other)
        return makes_a_mess(request, session)

    script = Script({"a": slow_mess, "b": sees})
    async with testing.open(workspace.root, script, clock=Clock()) as project:
        run = await project.run(calling("a", retry=1, fallback=TO_B), mode=mode)
    assert (run.status, (workspace / "made").read_text()) == ("COMPLETE", "mine\n")

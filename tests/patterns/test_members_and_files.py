import asyncio

import pytest

from elsabro.testing import InTurn, failure
from support.teams import BROKEN, done, failed, plan, subtask_of, vote

ONE_VOTER = {"choices": ["yes", "no"], "voterCount": 1, "maxRounds": 1}


@pytest.fixture(autouse=True)
def writing_executor(crew):
    crew.settings["agents"]["elsabro-executor"] = {"access": "write"}
    crew.settings["resilience"] = {"bulkhead": {"partitions": {"implementation": 8}}}


async def test_eight_writers_work_at_once_in_copies_and_all_their_edits_are_merged(crew, workspace):
    workspace.write("shared.txt", "".join(f"line {n}\n\n\n" for n in range(8)))
    all_eight, folders = asyncio.Barrier(8), set()

    async def work(request, session):
        number, shared = subtask_of(request), session.cwd / "shared.txt"
        folders.add(session.cwd)
        shared.write_text(shared.read_text().replace(f"line {number}", f"LINE {number}"))
        (session.cwd / f"{number}.txt").write_text(number)
        await all_eight.wait()
        return done()

    result = await crew.run("supervisor", {"maxWorkers": 8}, plan=plan(*"01234567"), work=work)
    assert result["success"] and len(folders - {workspace.root}) == 8
    assert (workspace / "shared.txt").read_text() == "".join(f"LINE {n}\n\n\n" for n in range(8))
    assert [(workspace / f"{n}.txt").read_text() for n in range(8)] == list("01234567")


@pytest.mark.parametrize("pattern", ["supervisor", "hierarchical", "round-robin"])
async def test_failed_work_is_not_merged_and_later_work_sees_what_came_before(
    crew, workspace, pattern
):
    def writing(name, reply):
        def work(request, session):
            there = sorted(path.name for path in session.cwd.glob("*.txt"))
            (session.cwd / name).write_text(" ".join(there))
            return reply

        return work

    result = await crew.run(
        pattern,
        {"levels": [{}, {}]} if pattern == "hierarchical" else {},
        plan=plan("a", {"id": "b", "needs": ["a"]}),
        partition={"parts": [{"task": "a"}, {"task": "b"}]},
        work=InTurn(
            writing("junk.txt", failed()), writing("a.txt", done()), writing("b.txt", done())
        ),
    )
    assert result["success"] and not (workspace / "junk.txt").exists()
    assert (workspace / "b.txt").read_text() == "a.txt"


async def test_isolation_none_works_in_the_workspace(crew, workspace):
    result = await crew.run(
        "supervisor", {"isolation": "none"}, work=lambda _, session: done(str(session.cwd))
    )
    (shared,) = {part["result"] for part in result["metrics"]["subtasks"]}
    assert f"/{crew.last.id}/" in shared


async def test_a_clash_between_workers_is_a_question(crew, workspace):
    workspace.write("a.txt", "old\n")
    both = asyncio.Barrier(2)

    async def work(request, session):
        (session.cwd / "a.txt").write_text(f"{request.member}\n")
        await both.wait()
        return done()

    await crew.run("supervisor", work=work)
    async with crew.open() as project:
        run = await project.respond(crew.last.interrupts[0].id, "theirs")
    assert run.outputs["success"] and len(crew.asked("work")) == 2
    assert (workspace / "a.txt").read_text().startswith("worker-")


async def test_a_writing_agent_only_reads_when_it_votes(crew, workspace):
    def cast(request, session):
        (session.cwd / "oops.txt").write_text("x")
        return vote("yes")

    workspace.configure(agents={"coder": {"command": ["true"], "access": "write"}})
    await crew.run("consensus", ONE_VOTER | {"voters": {"agentType": "coder"}}, vote=cast)
    assert crew.events("agent.changed_files")[0]["files"] == ["oops.txt"]
    assert not (workspace / "oops.txt").exists()


async def test_members_get_no_default_fallback(crew):
    await crew.run("supervisor", plan=plan("a"), work=BROKEN)
    assert {request.agent for request in crew.asked("work")} == {"elsabro-executor"}
    assert crew.last.status == "FAILED"


@pytest.mark.parametrize(("answer", "success"), [("retry", True), ("skip", False)])
async def test_a_critical_error_goes_to_a_person(crew, answer, success):
    crew.script.answers["critical_error"] = answer
    result = await crew.run("consensus", ONE_VOTER, vote=InTurn(failure("auth"), vote("yes")))
    assert len(crew.script.asked) == 1 and result["success"] == success


async def test_resume_redoes_a_failed_part_and_merges_the_parts_that_build_on_it(crew, workspace):
    def work(request, session):
        name = "b" if "Write b" in request.prompt else "a"
        if name == "a" and not (workspace / "mended").exists():
            return failed()
        (session.cwd / f"{name}.txt").write_text(str((session.cwd / "a.txt").exists()))
        return done()

    parts = {"parts": [{"task": "Write a"}, {"task": "Write b"}]}
    assert not (await crew.run("round-robin", {"agents": [{}]}, partition=parts, work=work))[
        "success"
    ]
    workspace.write("mended", "")
    assert (await crew.resume())["success"]
    assert (workspace / "b.txt").read_text() == "True"

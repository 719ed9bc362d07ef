import asyncio
import json

import pytest

from support.cli import suggested

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b31m[bold]:smile:\u202e"


async def test_a_run_prints_its_result_and_its_steps_go_to_standard_error(cli, coder):
    done = await cli("run", "f.py:calls", "-i", "count=2")
    assert done.stdout.startswith("COMPLETE calls run_") and "2 calls · $0.50" in done.stdout
    assert done.stdout.endswith("Outputs\n  - ok\n  - ok\n")
    steps = [line.split()[1:3] for line in done.stderr.splitlines()]
    assert steps == [["running", "calls"], *[["started", "work"], ["COMPLETE", "work"]] * 2]
    assert "$0.25" in done.stderr


async def test_the_run_as_json_has_its_documented_keys(cli):
    run = await cli.json("run", "f.py:gate", code=3)
    assert {"id", "flow", "status", "outputs", "error", "degraded", "interrupts"} <= run.keys()
    assert {"calls", "costUsd", "inputTokens", "outputTokens"} <= run["usage"].keys()
    assert run["nodes"]["approval"]["status"] == "PAUSED"
    assert await cli.json("status") == await cli.json("status", run["id"][:8]) == run
    assert await cli.json("runs") == [{k: v for k, v in run.items() if k != "nodes"}]


async def test_typed_inputs_take_their_declared_types_and_win_over_a_file(cli, workspace):
    workspace.write("in.yaml", "\ufeffcount: 2\r\ntags: [é]\r\n".encode())
    run = await cli.json(
        "run", "f.py:echo", "--inputs", "in.yaml", "-i", "count=5", "-i", "name=7="
    )
    assert run["outputs"] == {"count": 5, "name": "7=", "tags": ["é"]}
    run = await cli.json("run", "f.py:echo", "--inputs", "-", stdin='{"count": 9}')
    assert run["outputs"]["count"] == 9


@pytest.mark.parametrize("content", [b"[1]", b"{", b"a: 1\na: 2", b"\xff\xfe", b"", None])
async def test_a_bad_file_of_inputs_starts_no_run(cli, workspace, content):
    if content is not None:
        workspace.write("in.yaml", content)
    assert "in.yaml" in (await cli.refusal("run", "f.py:echo", "--inputs", "in.yaml"))["message"]
    assert await cli.json("runs") == []


async def test_a_budget_flag_pauses_a_run_and_a_larger_one_carries_it_on(cli, coder):
    run = await cli.json("run", "f.py:calls", "-i", "count=3", "--max-calls", "1", code=3)
    assert run["usage"]["calls"] == 1
    assert (await cli.json("resume-work", "--max-calls", "3"))["outputs"] == ["ok"] * 3
    run = await cli.json("run", "f.py:calls", "-i", "count=3", "--max-usd", "0.4", code=3)
    assert run["usage"]["costUsd"] == 0.25  # a second call at that price would pass the limit


async def test_agent_lends_its_back_end_to_the_built_in_agents(cli, workspace, coder):
    workspace.write("g.py", "async def g(ctx):\n    return await ctx.agent('elsabro-analyst', 'x')")
    assert (await cli.json("run", "g.py:g", "--agent", "coder"))["outputs"] == "ok"


async def test_a_failed_run_says_why_and_prints_the_command_that_undoes_its_edits(cli, workspace):
    said = (await cli("run", "f.py:fails", code=1)).stdout
    assert "COMMAND_FAILED" in said and "boom" in said
    assert suggested(said, "Try again what failed with")[0] == "resume"
    assert (workspace / "made.txt").exists()
    workspace.write("mine.txt", "a person's own")
    preview = (await cli(*suggested(said, "would take back with"))).stdout
    assert "delete  made.txt" in preview and (workspace / "made.txt").exists()
    await cli(*suggested(preview, "Do it with"))
    assert (workspace / "mine.txt").exists()
    assert not (workspace / "made.txt").exists()


async def test_cancel_ends_a_working_run_and_both_commands_say_how_to_undo(cli, project, workspace):
    running = asyncio.create_task(cli("run", "f.py:held", code=4))
    while not (workspace / ".planning/pid").exists() and not running.done():
        await asyncio.sleep(0.01)
    status = (await cli("status")).stdout
    assert status.startswith("ACTIVE") and suggested(status, "Follow it with")[-1] == "--follow"
    assert (await cli.refusal("resume", code=5))["code"] == "RUN_BUSY"
    said = (await cli("cancel", project.newest(), "--reason", "wrong branch")).stdout
    for text in (said, (await running).stdout):
        assert text.startswith("CANCELLED") and "wrong branch" in text
        assert suggested(text, "would take back with")[:2] == ["checkpoint", "restore"]
    assert (await cli.refusal("cancel", project.newest(), code=5))["code"] == "RUN_ENDED"


async def test_printed_commands_keep_the_root_that_was_given(cli, workspace, monkeypatch, tmp_path):
    root = workspace.root.rename(tmp_path / "it's here")
    monkeypatch.chdir(tmp_path)
    said = (await cli("-C", root.name, "run", "f.py:gate", code=3)).stdout
    assert f"-C {str(root)[:5]}" in (await cli.refusal("status", "run_x", "-C", root))[
        "hint"
    ].replace("'", "")
    assert (await cli.json(*suggested(said, "Answer with")))["outputs"] == "approve"


async def test_status_at_shows_an_earlier_state(cli):
    await cli("run", "f.py:wide", "-i", "count=2")
    assert (await cli.json("status", "--at", "2"))["status"] == "ACTIVE"
    assert "after event 2" in (await cli("status", "--at", "2")).stdout
    assert (await cli.refusal("status", "--at", "999"))["code"] == "NOT_FOUND"


async def test_runs_are_paged_for_people_and_whole_for_programs(cli, project):
    made = [(await project.run("f.py:echo")).id for _ in range(21)]
    made.append((await project.run("f.py:gate")).id)
    page = (await cli("runs")).stdout
    assert page.count("run_") == 20 and "--limit" in page and "Ship it?" in page
    assert [run["id"] for run in await cli.json("runs")] == made[::-1]
    assert [r["id"] for r in await cli.json("runs", "--limit", "1", "--offset", "1")] == [made[-2]]
    assert [run["id"] for run in await cli.json("runs", "--status", "paused")] == [made[-1]]
    assert "--limit" not in (await cli("runs", "--limit", "22")).stdout


async def test_logs_follow_a_run_to_its_end_with_one_event_a_line(cli, project, workspace):
    run = await project.start("f.py:held")
    following = asyncio.create_task(cli("logs", run, "--follow", "--json"))
    while "still at it" not in (await cli("logs", run)).stdout:
        await asyncio.sleep(0.02)
    assert "still at it" in (await cli("status")).stdout
    assert not following.done()
    workspace.write(".planning/go", "")
    events = [json.loads(line) for line in (await following).stdout.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, len(events) + 1))
    assert (events[-1]["type"], events[-1]["status"]) == ("run.stopped", "COMPLETE")


async def test_a_run_of_many_steps_prints_few_lines(cli):
    done = await cli("run", "f.py:wide", "-i", "count=2000")
    assert len(done.stdout.splitlines()) < 65 and "more" in done.stdout
    assert len(done.stderr.splitlines()) < 1500 and "more steps ended" in done.stderr


async def test_no_command_prints_an_agent_s_escape_codes(cli):
    said = [await cli("run", "f.py:hostile", "-i", f"text={HOSTILE}", code=3)]
    question = (await cli.json("interrupt", "list"))[0]
    assert question["display"]["title"] == HOSTILE
    for words in (
        ["status"],
        ["runs"],
        ["interrupt", "list"],
        ["interrupt", "show", question["id"]],
    ):
        said += [await cli(*words), await cli(*words, "--json")]
    said += [await cli("interrupt", "respond", question["id"], "go")]
    said += [await cli("logs"), await cli("logs", "--json"), await cli("status", HOSTILE, code=2)]
    for done in said:
        assert not set(done.stdout + done.stderr) & set("\x1b\x07\x9b\u202e")
    assert "\\x1b[2J\\x9b31m[bold]:smile:" in said[0].stdout


async def test_logs_tell_the_story_and_keep_the_bookkeeping_for_all(cli):
    await cli("run", "f.py:fails", code=1)
    story = [line[15:] for line in (await cli("logs")).stdout.splitlines()]
    assert story[1:4] == ["The run is ACTIVE", "build started", "build │ boom"]
    assert any(line.startswith("build FAILED in") for line in story)
    assert "#1" not in "".join(story)
    journal = (await cli("logs", "--all")).stdout
    assert "step.started      build#1" in journal


async def test_a_foreach_says_how_many_of_its_items_are_done(cli, workspace):
    flow = """
        nodes:
          - id: each
            type: foreach
            items: [a, b, c]
            nodes:
              - {id: say, type: shell, run: "true"}
              - {id: gate, type: approval, condition: item == 'b'}
    """
    assert "2 of 3" in (await cli("run", workspace.write("each.yaml", flow), code=3)).stdout


async def test_a_run_that_has_edited_files_says_how_to_see_that(cli, workspace):
    flow = "nodes: [{id: edit, type: shell, run: echo new > a.txt}, {id: keep, type: approval}]"
    said = (await cli("run", workspace.write("edit.yaml", flow), code=3)).stdout
    words = suggested(said, "See its changes with")
    assert (await cli(*words)).stdout.splitlines()[-3:] == ["+++ b/a.txt", "@@ -0,0 +1 @@", "+new"]
    assert "See its changes" not in (await cli("run", "f.py:echo")).stdout


async def test_a_command_that_may_fail_and_does_is_marked(cli, workspace):
    flow = workspace.write("t.yaml", "nodes: [{id: t, type: shell, run: exit 3, check: false}]")
    assert "exited with 3" in (await cli("run", flow)).stdout


async def test_an_error_within_a_library_points_at_the_flow_s_own_line(cli, workspace):
    source = "import json\ndef bad(): json.loads('{')\nasync def flow(ctx): await ctx.step(bad)"
    run = await cli.json("run", f"{workspace.write('own.py', source)}:flow", code=1)
    assert "own.py:2," in run["error"]["hint"]

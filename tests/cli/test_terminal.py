import json
import re
import signal

import pytest

from support.terminal import CTRL_C, DOWN, ENTER, ERASE_LINE, UP

MENU = "❯"


def asking(terminal, type, display=None, **options):
    question = json.dumps({"type": type, "display": display or {}})
    return terminal("run", "f.py:ask", "-i", f"question={question}", **options)


def test_an_approval_asks_for_feedback_when_changes_are_wanted(terminal):
    screen = asking(terminal, "approval", {"title": "Build it?", "data": {"tasks": ["parse"]}})
    screen.sees("│ Build it?", "- parse", "'reject' applies", f"{MENU} Approve")
    screen.types(DOWN, ENTER)
    screen.answers("? What should change?", "use 日本語", ENTER)
    assert "response: modify\n  feedback: use 日本語" in screen.ends(0)


def test_a_decision_starts_at_its_recommendation_and_fits_a_narrow_window(terminal):
    words = " ".join(f"word{n}" for n in range(30))
    options = [
        {"id": "a", "label": "最初の選択肢はとても長いラベルを持っています", "description": "slow"},
        {"id": "b", "label": "Second", "recommended": True},
    ]
    display = {"title": "どちら？ 🎉", "content": f"{words} {'x' * 70}", "options": options}
    screen = asking(terminal, "decision", display, columns=32)
    shown = screen.sees(f"{MENU} Second (recommended)")
    panel = "".join(re.findall(r"(?m)^│(.*)│$", shown)).replace(" ", "")
    for text in (words, "x" * 70, options[0]["label"], "slow", "どちら？"):
        assert text.replace(" ", "") in panel
    rows = [row for row in screen.screen.buffer.values() if row[0].data == "│"]
    assert {row[31].data for row in rows} == {"│"}
    screen.types(UP, ENTER)
    assert "response: a" in screen.ends(0)


def test_an_error_recovery_shows_its_errors_and_no_color_shows_none(terminal):
    display = {"errors": ["AUTH: no key"], "attempts": 3}
    screen = asking(terminal, "error_recovery", display, env={"NO_COLOR": "1"})
    screen.sees("AUTH: no key", "Attempts", f"{MENU} Try again")
    screen.types(DOWN, DOWN, ENTER)
    assert "response: skip" in screen.ends(0)
    assert not re.search(r"\x1b\[(\d+;)*(3\d|4\d|9\d)(;\d+)*m", screen.raw)


def test_an_input_is_a_form_that_checks_each_field_and_hides_secrets(terminal):
    fields = [
        {"id": "name", "label": "Your name", "required": True},
        {"id": "size", "type": "number", "default": 3},
        {"id": "token", "type": "secret"},
        {"id": "env", "type": "select", "options": ["dev", "prod"]},
        {"id": "fast", "type": "boolean", "default": False},
    ]
    screen = asking(terminal, "input", {"fields": fields})
    screen.answers(f"{MENU} Submit", ENTER)
    screen.answers("? Your name", ENTER)
    screen.answers("This is required.", "Ada", ENTER)
    screen.answers("? size", "many", ENTER)
    screen.answers("Give a number.", ERASE_LINE, ENTER)
    screen.answers("? token", "hunter2", ENTER)
    screen.answers(f"{MENU} dev", DOWN, ENTER)
    screen.answers(f"{MENU} no", ENTER)
    assert "name: Ada\n  size: 3\n  token: [secret]\n  env: prod\n  fast: false" in screen.ends(0)
    assert "hunter2" not in screen.raw


def test_a_confirmation_is_not_answered_by_earlier_keys_nor_dangerously_by_enter(terminal):
    options = [{"id": "confirm", "label": "Drop it", "style": "danger"}, {"id": "cancel"}]
    screen = asking(terminal, "confirmation", {"warning": "No way back.", "options": options})
    screen.types(UP, ENTER)
    screen.sees("No way back.", "Drop it (dangerous)", f"{MENU} Cancel")
    screen.types(ENTER)
    assert "response: cancel" in screen.ends(0)


def test_a_checkpoint_shows_the_progress(terminal):
    screen = asking(terminal, "checkpoint", {"progress": {"completed": ["a"], "remaining": ["b"]}})
    screen.sees("Done", "- a", "Remaining", "- b", f"{MENU} Continue")
    screen.types(ENTER)
    assert "response: continue" in screen.ends(0)
    assert "\x1b[1;32mCOMPLETE" in screen.raw


async def test_questions_come_in_turn_and_one_gives_way_to_an_answer_from_elsewhere(
    terminal, project
):
    screen = terminal("run", "f.py:three")
    shown = screen.sees("2 more questions", MENU)
    await project.interrupts.answer(re.search(r"int_\w+", shown)[0], "reject", by="a colleague")
    screen.sees("reject, by a colleague")
    screen.answers("1 more question after", ENTER)
    screen.sees("│ Part 0?", "│ Part 1?", "│ Part 2?", MENU)
    screen.types(ENTER)
    assert screen.ends(0).count("- approve") == 2


def test_a_question_gives_way_to_its_deadline(terminal):
    assert "Ship it?  expired: reject" in terminal("run", "f.py:gate", "-i", "timeout=1200").ends(0)


async def test_ctrl_c_at_a_question_lets_other_branches_end_and_pauses(terminal, workspace, cli):
    screen = terminal("run", "f.py:held_and_gate")
    screen.answers("the run goes on: 1 step done", CTRL_C)
    screen.sees("The question stays open", "still at it")
    workspace.write(".planning/go", "")
    assert "Answer with:" in screen.ends(130)
    run = await cli.json("status")
    assert (run["status"], run["nodes"]["second"]["status"]) == ("PAUSED", "COMPLETE")

    screen = terminal("interrupt", "respond", run["interrupts"][0]["id"])
    screen.answers(f"{MENU} Approve", ENTER)
    assert "- released\n  - approve" in screen.ends(0)


def test_the_live_tree_shows_action_cost_and_progress_and_leaves_one_copy(
    terminal, workspace, coder
):
    hold = workspace.write(".planning/hold", "")
    workspace.write(
        "two.yaml",
        """
        nodes:
          - {id: prepare, type: set, values: {a: 1}}
          - {id: work, type: agent, agent: coder, prompt: go}
        """,
    )
    screen = terminal("run", "two.yaml")
    screen.sees("ACTIVE two", "✓ prepare", "coder", "Reading a.py", "━─", "50%")
    hold.unlink()
    shown = screen.ends(0)
    assert re.search(r"✓ work +coder +\S+s +\$0\.25", shown)
    assert shown.count("prepare") == 1 and "ACTIVE" not in shown


def test_an_agent_s_text_cannot_steer_the_terminal(terminal):
    screen = terminal("run", "f.py:hostile", "-i", "text=\x1b]0;owned\x07\x1b[2J[red]:smile:")
    screen.answers(f"{MENU} \\x1b]0;owned\\x07\\x1b[2J[red]:smile:", ENTER)
    screen.ends(0)
    assert "\x1b]0;" not in screen.raw and "\x1b[2J" not in screen.raw


async def test_closing_the_terminal_interrupts_the_run(terminal, project):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests may run under nohup
    screen = terminal("run", "f.py:held")
    signal.signal(signal.SIGHUP, before)
    screen.sees("still at it")
    screen.process.ptyproc.fileobj.close()
    assert screen.process.wait() == 128 + signal.SIGHUP
    assert "told to stop" in (await project.status()).reason


@pytest.fixture
async def interrupted(project, workspace):
    run = await project.start("f.py:held", max_calls=7)
    async for event in project.events(run, follow=True):
        if event["type"] == "shell.output":
            break
    await project.driving.close()
    workspace.write(".planning/go", "")
    return run


async def test_resume_first_says_where_the_run_stands(terminal, interrupted):
    screen = terminal("resume")
    screen.sees("INTERRUPTED", "last activity", "1 step done", "told to stop", "[n] start anew")
    screen.types("xs")
    screen.answers("✓ first", "r")
    assert f"COMPLETE held {interrupted}" in screen.ends(0)


async def test_starting_anew_keeps_the_limits_and_leaves_the_old_run(
    terminal, interrupted, project
):
    screen = terminal("resume-work")
    screen.answers("[n] start anew", "n")
    screen.ends(0)
    assert [run.status for run in await project.runs()] == ["COMPLETE", "INTERRUPTED"]
    assert project.state().source.config["budget"] == {"maxCalls": 7}


async def test_run_offers_an_interrupted_run_only_on_a_terminal_and_if_settings_say_so(
    terminal, interrupted, workspace, cli
):
    assert (await cli.json("run", "f.py:held"))["id"] != interrupted
    workspace.configure(checkpointing={"recovery": {"autoPromptOnStart": False}})
    assert interrupted not in terminal("run", "f.py:held").ends(0)
    workspace.configure()
    screen = terminal("run", "f.py:held")
    screen.answers("[r] resume", "r")
    assert f"COMPLETE held {interrupted}" in screen.ends(0)


def test_a_notice_offers_keys_that_act_on_the_run(terminal, workspace):
    limited = (
        """echo '{"error": {"kind": "rate_limit", "message": "slow", "retryAfter": 100000}}'"""
    )
    workspace.configure(agents={"coder": {"command": ["sh", "-c", limited], "access": "read"}})
    screen = terminal("run", "f.py:calls")
    screen.answers("[a] abort", "a")
    assert "aborted at the terminal" in screen.ends(4)


def test_a_secret_that_is_printed_beside_the_live_tree_is_redacted(terminal, workspace):
    workspace.write(
        "leak.py",
        """
        import asyncio, sys, elsabro

        async def show(token):
            while "FileProxy" not in repr(sys.stdout.flush):  # until the tree is drawn
                await asyncio.sleep(0.01)
            print("got", token)

        async def flow(ctx):
            await ctx.ask(elsabro.Input(fields=[{"id": "token", "type": "secret"}]))
            await ctx.step(show, ctx.secret("token"))
        """,
    )
    screen = terminal("run", "leak.py:flow")
    screen.answers(f"{MENU} Submit", ENTER)
    screen.answers("? token", "hunter2", ENTER)
    assert "got [secret]" in screen.ends(0)
    assert "hunter2" not in screen.raw


def test_the_live_view_takes_a_message_for_the_agents(terminal, workspace):
    waits = {
        "command": ["sh", "-c", "until [ -e go ]; do sleep 0.1; done; cat"],
        "protocol": "text",
    }
    nodes = [
        {"id": name, "type": "agent", "agent": "a", "prompt": "Go."} for name in ("one", "two")
    ]
    flow = {"agents": {"a": waits}, "nodes": nodes, "outputs": {"said": "{{ nodes.two.output }}"}}
    screen = terminal("run", workspace.write("talk.json", flow), "--in-place")
    screen.answers("[t] tell the agents", "t")
    screen.answers("Tell the agents", "Use okapis.", ENTER)
    screen.sees("Use okapis.", "[t] tell the agents")
    workspace.write("go", "")
    assert "two got your message: Use okapis." in screen.ends(0)

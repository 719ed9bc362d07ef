"""Nights in real processes, on a small flow. Each test tells a long story, as processes are dear."""

from datetime import datetime, timedelta

import pytest

import elsabro
from elsabro.model.night import NightOptions
from elsabro.testing import FakeClock
from elsabro.web import serving
from support import eventually
from support.night import ACCEPT, VERIFY, WORK, kill_tree, outcomes
from support.terminal import Terminal
from support.web import Api

HOSTILE = "Odd $(touch pwned) `id` --force \x1b[2J <b>|@all ../..lock"


async def test_a_list_becomes_branches_with_verdicts_and_is_never_done_twice(
    cli, backlog, workspace, ledger
):
    workspace.write(
        "TODO.md",
        f"""
        - [ ] Second (after: first)
        - [ ] First
        - [ ] Break it
        - [ ] Mend more (after: break it)
        - [ ] Idle
        - [ ] {HOSTILE}
        """,
    )
    done = await cli("night", "TODO.md")
    report = await cli.json("report")
    assert [*outcomes(report).items()] == [
        ("Second", "verified"),
        ("First", "verified"),
        ("Break it", "failed"),
        ("Mend more", "QUEUED"),
        ("Idle", "unchanged"),
        (HOSTILE, "verified"),
    ]
    second, _, _, waiting, idle, odd = report["runs"]
    assert waiting["reason"] == "It comes after “Break it”, whose verdict is failed."
    assert report["usage"]["costUsd"] == 5
    assert sorted(report["runs"], key=str) == sorted(await cli.json("runs"), key=str)
    assert backlog.files_on(second["workspace"]["branch"]) == ["First.md", "Second.md"]
    assert idle["workspace"]["branch"] is None
    assert workspace.git("status", "--porcelain") == "?? TODO.md\n"

    assert "The checks pass on the starting files" in done.stderr
    [row] = [line.split() for line in done.stdout.splitlines() if "Second" in line]
    assert row == ["✓", "Second", "verified", "+1", "-0", "$1.00", "elsabro/second"]
    assert "3 verified · 1 unchanged · 1 failed · 1 queued\nSpent $5.00 of $50.00" in done.stdout
    assert done.stdout.endswith("Review 5 tasks with:\n  elsabro review\n")

    # A title stays text in a branch's name, a commit, a terminal and Markdown.
    branch = odd["workspace"]["branch"]
    assert branch == "elsabro/odd-touch-pwned-id-force-2j-b-all-lock"
    spelt = HOSTILE.replace("\x1b", r"\x1b")
    assert workspace.git("log", "-1", "--format=%s", branch) == f"{spelt}\n"
    assert spelt in done.stdout and "\x1b" not in done.stdout + done.stderr
    markdown = (await cli("report", "--markdown")).stdout
    assert r"\`id\` --force \x1b\[2J \<b\>\|@&#8203;all" in markdown
    assert "### First\n\n- Wrote it.\n- **Caveat:** Ask @&#8203;bob \\| \\*now\\*\n" in markdown

    # The same list adds nothing, and a retry takes up only what came to nothing.
    await cli("night", "TODO.md")
    assert len(ledger.lines) == 5
    backlog.release()
    await cli("cancel", odd["id"])
    workspace.write("TODO.md", "* [ ] First\n* [ ] Break   it\n")
    again = outcomes(await cli.json("night", "TODO.md", "--retry"))
    assert ledger.lines[5:] == ["Break   it", "Mend more"]
    assert [*again.values()] == ["verified"] * 4 + ["unchanged", "verified"]


async def test_a_queued_task_is_a_run_like_any_other(cli, backlog, workspace, ledger):
    backlog.flow(WORK)
    words = ["--task", "One", "--task", "Two (after: one)", "--task", "Three"]
    one, two, three = (await cli.json("night", *words, "--max-usd", 0))["runs"]
    assert "$0.00 of the night's budget of $0.00 is left" in one["reason"]
    assert len(await cli.json("runs", "--status", "QUEUED")) == 3
    assert one["reason"][:30] in (await cli("status", one["id"])).stdout
    assert await cli.json("diff", one["id"]) == {"files": []}
    await cli("logs", one["id"])
    async with (
        elsabro.open(workspace.root) as project,
        serving(project, 0) as server,
        (api := Api(server)).http,
    ):
        assert (await api.get(f"runs/{one['id']}"))["status"] == "QUEUED"
        assert (await api.get(f"runs/{one['id']}/diff"))["files"] == []
        await api.get(f"runs/{one['id']}/overview")
    assert (await cli.refusal("pull", one["id"], code=5))["code"] == "NO_FILES"
    assert (await cli.refusal("resume", two["id"], code=5))["code"] == "TASK_WAITS"
    assert (await cli.json("cancel", three["id"]))["status"] == "CANCELLED"
    await cli("checkpoint", "save")
    assert (await cli.json("resume", one["id"]))["workspace"]["branch"] == "elsabro/one"
    assert (await cli.json("checkpoint", "verify"))["ok"]

    # It is known after retention has removed its run.
    workspace.configure(**backlog.settings, checkpointing={"storage": {"retentionDays": 0}})
    await cli("checkpoint", "prune")
    assert three["id"] not in [run["id"] for run in await cli.json("runs")]
    assert (await cli.json("night", "--task", "Three", "--dry-run"))["known"] == 1


async def test_the_budget_holds_across_restarts_and_inside_a_task(cli, backlog, ledger):
    backlog.flow(WORK, WORK | {"id": "again"})
    words = ["--task", "One", "--task", "Two", "--parallel", 1]
    report = await cli.json("night", *words, "--max-usd", 1)
    assert outcomes(report) == {"One": "PAUSED", "Two": "QUEUED"}
    assert "budget is spent" in report["runs"][0]["reason"]
    assert (await cli.json("night"))["usage"]["costUsd"] == 1

    report = await cli.json("night", "--max-usd", 3.5)
    assert outcomes(report) == {"One": "COMPLETE", "Two": "QUEUED"}
    assert "$1.50 of the night's budget of $3.50 is left, and a task costs about $2.00" in str(
        report
    )

    past = (datetime.now() - timedelta(minutes=1)).isoformat()
    report = await cli.json("night", "--max-usd", 9, "--until", past)
    assert report["runs"][1]["reason"].startswith("No task starts after")

    # A later command's options and edits reach the tasks that have not started.
    report = await cli.json("night", "--max-usd-each", 1)
    assert report["runs"][1]["interrupts"][0]["trigger"] == "budget"
    assert ledger.lines == ["One", "One", "Two"]


async def test_a_crash_stops_no_other_task_and_is_resumed_three_times(cli, backlog, ledger):
    backlog.flow(WORK)
    done = await cli("night", "--task", "Crash", "--task", "Fine", "--no-sandbox")
    assert outcomes(await cli.json("report")) == {"Crash": "INTERRUPTED", "Fine": "COMPLETE"}
    assert sorted(ledger.lines) == ["Crash"] * 4 + ["Fine"]
    assert "died again after 3 automatic resumes" in done.stdout


async def test_the_night_gives_up_after_three_tasks_with_one_error(cli, backlog, ledger):
    backlog.flow(WORK)
    words = [word for name in "abcd" for word in ("--task", f"Refuse {name}")]
    done = await cli("night", *words, "--parallel", 1, code=1)
    assert len(ledger.lines) == 3
    assert "3 tasks in a row stopped on the same error" in done.stdout
    assert done.stdout.endswith("night --retry\n")
    retried = await cli.json("night", "--retry", "--dry-run")
    assert [task["status"] for task in retried["tasks"]] == ["retry"] * 3 + ["queued"]


async def test_a_night_goes_on_after_a_power_cut_and_a_stop(cli, backlog, workspace, ledger):
    backlog.flow(WORK | {"id": "before", "prompt": "<task>Before"}, WORK)
    night = workspace.spawn("night", "--task", "Hold on", "--task", "Later", "--parallel", 1)
    backlog.holder("Hold on")
    kill_tree(night.pid)
    night.wait()
    async with elsabro.open(workspace.root) as project:
        eventually(lambda: project.summary(project.newest()).status == "INTERRUPTED")
        assert "interrupted" in (await cli("report")).stdout.splitlines()[0]
        try:
            assert (await project.night(detach=True)).is_running
            backlog.holder("Hold on")
        finally:
            stopped = await cli("night", "--stop")
        assert "1 interrupted, 1 queued" in stopped.stdout
        backlog.release()
        report = await project.night()
    assert [run.status for run in report.runs] == ["COMPLETE"] * 2
    assert ledger.lines == ["Before", *["Hold on"] * 3, "Before", "Later"]


async def test_two_commands_share_the_queue_and_one_shows_it_live(backlog, workspace, ledger):
    backlog.flow(WORK)
    other = workspace.spawn("night", "--task", "Hold a", "--task", "Hold b")
    terminal = Terminal(workspace.root, "night", "--task", "Hold b", "--task", "Hold c")
    try:
        for name in "abc":
            backlog.holder(f"Hold {name}")
        live = terminal.sees("3 tasks · 3 working", "Hold a  work", "0%")
        assert "Budget  $50.00 for the night" in live
        backlog.release()
        shown = terminal.ends(0)
    finally:
        terminal.close()
    assert other.wait(60) == 0
    assert "3 tasks · 3 kept\nSpent $3.00 of $50.00" in shown
    assert sorted(ledger.lines) == ["Hold a", "Hold b", "Hold c"]


async def test_what_would_waste_the_night_is_refused_before_it_detaches(cli, backlog, workspace):
    async def refusal(*words):
        error = await cli.refusal("night", "--task", "One", "--detach", *words)
        assert await cli.json("runs") == []
        return error["code"], f"{error['message']} {error['hint']}"

    assert (await refusal("--until", "25:00"))[0] == "INVALID_ARGUMENT"
    assert (await refusal("--base", "nowhere"))[0] == "UNKNOWN_REF"

    gate = {"id": "agree", "type": "approval"}
    backlog.flow(gate, WORK)
    code, said = await refusal()
    assert code == "GATE_AHEAD" and "`agree`" in said and "unattended: approve" in said

    backlog.flow(gate | {"unattended": "approve"}, WORK, VERIFY | {"test": "no-such-tool"}, ACCEPT)
    code, said = await refusal()
    assert code == "CHECKS_UNUSABLE" and "resume" not in said

    backlog.flow(WORK, VERIFY)
    workspace.write("broken", "")
    backlog.commit()
    code, said = await refusal()
    assert code == "BASELINE_RED" and "--allow-red" in said

    workspace.configure(**backlog.settings | {"agents": {"coder": {"command": ["no-such-tool"]}}})
    assert (await refusal())[0] == "AGENT_UNAVAILABLE"

    workspace.configure(**backlog.settings)
    allowed = await cli("night", "--task", "One", "--allow-red", "--max-usd", 0)
    assert "The checks fail already" in allowed.stderr


async def test_a_baseline_is_run_anew_and_no_key_is_queued(cli, backlog, ledger, monkeypatch):
    key = "sk-ant-4f9a8b7c6d5e4f3a2b1c"
    monkeypatch.setenv("SHOP_API_KEY", key)
    backlog.flow(WORK, VERIFY | {"test": f"test -e {ledger}.go"})
    words = ["night", "--task", f"Use {key}", "--max-usd", 0]
    assert (await cli.refusal(*words))["code"] == "BASELINE_RED"
    backlog.release()
    [task] = (await cli.json(*words))["runs"]
    assert task["title"] == "Use [secret:SHOP_API_KEY]"
    assert key not in str(await cli.json("night", "--dry-run"))
    done = await cli.json("resume", task["id"])
    assert done["workspace"]["branch"] == "elsabro/use-secret-shop-api-key"
    assert key not in (await cli("logs", task["id"], "--json")).stdout


@pytest.mark.parametrize(
    ("typed", "hours"), [("07:00", 13), ("7", 13), ("7:30 PM", 1.5), ("12am", 6), ("90m", 1.5)]
)
async def test_until_is_the_next_time_that_the_clock_shows_it(backlog, workspace, typed, hours):
    clock = FakeClock(datetime(2030, 1, 10, 18).timestamp())
    async with elsabro.open(workspace.root, clock=clock) as project:
        plan = project.nights.plan([], NightOptions(until=typed))
    assert plan.night.until == clock.now() + hours * 3600

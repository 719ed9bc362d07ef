import pytest

from elsabro import testing
from elsabro.model.night import NightOptions
from support import eventually
from support.terminal import ENTER, Terminal

pytestmark = pytest.mark.anyio


async def test_a_review_on_a_terminal(morning, workspace, cli):
    _, back, dropped, _, _ = await morning.night(
        ("Keep \x1b[2J me", "echo hello > keep.md"),
        ("Back", "touch back.md"),
        ("Drop", "touch drop.md"),
        ("Mine", "touch mine.md"),
        ("Later", "true"),
        keep=False,
    )
    assert f"revise {back} COMMENT" in (await cli("review")).stdout
    morning.commit_to("elsabro/mine", "by-hand.md", "mine\n")
    verdicts = [run["verdict"] for run in (await cli.json("review"))["runs"]]
    assert verdicts == ["verified", "verified", "verified", None, "unchanged"]
    env = {"GIT_PAGER": "sed s/^/paged:/", "SHELL": "sh", "PS1": "shell>"}
    terminal = Terminal(workspace.root, "review", env=env, rows=130)

    def press(key, *after):
        terminal.sees(*after)
        terminal.sees("q quit")
        terminal.types(key)

    press("d", "1/5 Keep \\x1b[2J me", "Verdict: verified", "Did it", "keep.md")
    press("o", "paged:+hello")
    terminal.answers("shell>", "echo edited > keep.md; exit", ENTER)
    press("k", "Verdict: none", "edited after the checks ran")
    press("s", "Kept.", "2/5 Back")
    terminal.answers("What should change?", "$ touch mended.md", ENTER)
    press("x", "Sent back.", "3/5 Drop")
    press("x", f"pull {dropped} --branch", "4/5 Mine")
    press("n", "elsabro/mine stays", "5/5 Later", "unchanged")
    screen = terminal.ends(0)
    print(screen)
    assert "merge 1 kept task" in screen

    assert morning.git("show", "elsabro/keep-2j-me:keep.md") == "edited\n"
    eventually(lambda: "mended.md" in morning.git("ls-tree", "elsabro/back"))
    assert "elsabro/drop" not in morning.branches() and "elsabro/mine" in morning.branches()
    await cli("pull", dropped, "--branch")
    assert "drop.md" in morning.git("ls-tree", "elsabro/drop")
    async with morning.project() as project:
        await project.join(back)


async def test_a_kept_task_that_conflicts_is_revised_on_todays_base(morning, workspace, cli):
    (run,) = await morning.night(
        ("Rename", "echo task > name.md; touch own.md"), accept_verified=True
    )
    morning.commit_to("elsabro/rename", "by-hand.md", "mine\n")
    workspace.write("gained.md", "new\n")
    morning.commit_to("main", "name.md", "base\n")
    await cli("land", code=5)

    async with morning.project() as project:
        revised = await project.revise(run, "$ test -e gained.md && echo both >> name.md")
        assert (revised.status, revised.verdict) == ("PAUSED", "verified")
        assert "ours: base" in morning.prompts()[-1] and "theirs: task" in morning.prompts()[-1]
        changed = [file.path for file in (await project.diff(run)).files]
        assert changed == ["by-hand.md", "name.md", "own.md"]
        await project.respond(revised.interrupts[0].id, "approve")
        assert (await project.land()).landed == [run]
    assert (workspace / "name.md").read_text() == "base\nboth\n"
    assert morning.git("show", "--format=", "--name-only").split() == changed
    assert len(morning.prompts()) == 2
    assert "has landed" in (await cli.refusal("revise", run, "More", code=5))["message"]


async def test_with_no_comment_a_task_is_told_why_it_did_not_land(morning, cli):
    _, water = await morning.night(("Oil", "touch oil.md"), ("Water", "touch water.md"))
    assert "Give your comment" in (await cli.refusal("revise", water))["hint"]
    await cli("land", code=5)
    assert (await cli.json("revise", water, "--wait"))["verdict"] == "failed"
    assert "they do not mix" in morning.prompts()[-1]


async def test_develop_is_revised_while_it_waits_and_once_it_is_kept(morning, workspace):
    def executor(request, session):
        (session.cwd / "seen.md").write_text(
            " ".join(sorted(p.name for p in session.cwd.glob("g*")))
        )
        return {"status": "done", "summary": "I made it.", "caveats": []}

    plan = {
        "summary": "A plan.",
        "assumptions": [],
        "tasks": [{"id": "a", "task": "Do.", "needs": []}],
    }
    agents = {"elsabro-planner": plan, "elsabro-executor": executor, "elsabro-qa": {"findings": []}}
    script = testing.Script(agents)
    (workspace / ".planning/flows/develop.json").unlink()
    morning.commit("Use the built-in flow")
    async with testing.open(workspace.root, script) as project:
        await project.nights.queue(project.nights.read(["Look"]), NightOptions())
        run = await project.resume((await project.report()).runs[0].id)
        for name in ("g1.md", "g2.md"):
            morning.commit_to("main", name, "gained\n")
            run = await project.revise(run.id, f"Mind {name}.")
            assert (run.verdict, run.interrupts[0].display.files) == ("verified", ["seen.md"])
            await project.respond(run.interrupts[0].id, "approve")
        assert (await project.land()).landed == [run.id]
    assert (workspace / "seen.md").read_text() == "g1.md g2.md"
    assert [r.agent.removeprefix("elsabro-") for r in script.requests] == [
        "planner",
        *["executor", "qa"] * 3,
    ]
    assert "I made it." in morning.git("log", "-1")

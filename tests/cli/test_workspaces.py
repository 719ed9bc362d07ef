import shlex
import subprocess
import sys

import pytest

from elsabro.cli.run_requests import restart_request
from elsabro.model.run_requests import Resume
from support.cli import suggested

EDIT = "printf 'one\\nrun\\n' > a.txt; echo new > b.txt"


@pytest.fixture(autouse=True)
def repository(workspace, flows):
    workspace.write("a.txt", "one\n")
    workspace.write(".gitignore", "*.log\n")
    workspace.write(
        "sh.py",
        """
        import os, elsabro

        async def sh(ctx, script: str, ask: bool = False):
            await ctx.shell(script, name="edit")
            if ask:
                await ctx.ask(elsabro.Approval(title="Keep it?"))
            return await ctx.step(os.getcwd)
        """,
    )
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Begin"]):
        workspace.git(*words)


def git(*words, **options):
    return subprocess.run(["git", *words], check=True, capture_output=True, **options).stdout


def run(script, *options):
    return "run", "sh.py:sh", "-i", f"script={script}", *options


async def test_a_complete_run_is_in_the_checkout_and_names_what_was_kept(cli, workspace):
    said = (await cli(*run(f"{EDIT}; echo 1 > out.log", "--isolated"))).stdout
    assert "Its work is merged into your checkout" in said and "pull" not in said
    (kept,) = (await cli.json("status"))["kept"]
    assert f"{kept['folder']}:\n  out.log" in said
    assert (
        "2 files changed, +2 -0" in (await cli(*suggested(said, "changes with"), "--stat")).stdout
    )
    assert (await cli.json("diff"))["files"][1] == {
        "path": "b.txt",
        "status": "added",
        "added": 1,
        "removed": 0,
    }


async def test_a_failed_run_is_pulled_and_the_printed_undo_spares_a_persons_files(cli, workspace):
    said = (await cli(*run(f"{EDIT}; exit 1", "--isolated"), code=1)).stdout
    assert "not merged into your checkout" in said and not (workspace / "b.txt").exists()
    assert (await cli.json("status"))["workspace"]["path"] in said
    pulled = (await cli(*suggested(said, "into your checkout with"))).stdout
    assert "+ b.txt" in pulled and "is merged into" in (await cli("status")).stdout
    workspace.write("mine.txt", "made after the pull")
    await cli(*suggested(pulled, "Undo it with"))
    assert git("status", "--short") == b"?? mine.txt\n"


async def test_pull_settles_a_conflict_with_both_or_makes_a_branch(cli, workspace):
    id = (await cli.json(*run(f"{EDIT}; exit 1", "--isolated"), code=1))["id"]
    workspace.write("a.txt", "one\nmine\n")
    assert (await cli.refusal("pull", id, code=5))["code"] == "MERGE_CONFLICT"
    assert (await cli.refusal("pull", id, "--both", "--ours"))["code"] == "USAGE"
    assert "on the branch saved" in (await cli("pull", id, "--branch", "saved")).stdout
    assert git("show", "saved:a.txt") == b"one\nrun\n"
    await cli("pull", id, "--both")
    assert (workspace / "a.txt").read_text() == "one\nmine\nrun\n"


async def test_a_branch_run_leaves_uncommitted_edits_out_and_says_how_to_merge(cli, workspace):
    workspace.write("mine.txt", "uncommitted")
    said = (await cli(*run(EDIT, "--branch", "--title", "Add b"))).stdout
    assert "on the branch elsabro/add-b" in said and "uncommitted edits are not in" in said
    assert not (workspace / "b.txt").exists()
    git(*shlex.split(said.partition("Merge it with:")[2])[1:])
    assert git("show", "--format=%s", "--name-only").split() == b"Add b a.txt b.txt".split()
    assert "made no branch" in (await cli(*run("true", "--branch"))).stdout


async def test_a_detached_run_takes_its_branch_base_and_title_along(cli, project, workspace):
    base = git("rev-parse", "HEAD", text=True).strip()
    workspace.git("commit", "--allow-empty", "-m", "Later")
    options = "--branch", "fix", "--base", "HEAD~", "--title", "Fix it", "--detach"
    id = (await cli.json(*run(EDIT, "-i", "ask=true", *options)))["id"]
    paused = await project.join(id)
    assert (paused.title, paused.workspace.branch, paused.workspace.base) == ("Fix it", "fix", base)
    again = restart_request(project, Resume(run=id)).placement
    assert (again.title, again.branch, again.base) == ("Fix it", True, base)


async def test_every_list_shows_the_title_as_text(cli):
    await cli(*run("true", "-i", "ask=true", "--title", "Fix \x1b[2J it"), code=3)
    for words in ("runs", "status", "interrupt list", "interrupt history", "checkpoint list"):
        assert "Fix \\x1b[2J it" in (await cli(*words.split())).stdout, words


@pytest.mark.parametrize(
    "options", ["--isolated --in-place", "--in-place --branch", "--base HEAD", "--branch --dry-run"]
)
async def test_options_that_contradict_each_other_start_nothing(cli, options):
    assert (await cli.refusal(*run(EDIT, *options.split())))["hint"]
    assert await cli.json("runs") == []


async def test_diff_is_exact_in_a_pipe_and_harmless_on_a_terminal(cli, workspace, terminal):
    script = r"printf '\033[2J\377\r\n' > b.txt"
    paused = await cli.json(*run(script, "--isolated", "-i", "ask=true"), code=3)
    question = paused["interrupts"][0]["id"]
    with open(workspace / ".planning/patch", "wb") as patch:
        subprocess.run(
            [sys.executable, "-m", "elsabro", "diff", "--question", question],
            stdout=patch,
            check=True,
        )
    git("apply", ".planning/patch")
    assert (workspace / "b.txt").read_bytes() == b"\x1b[2J\xff\r\n"
    assert r"+\x1b[2J\xff\r" in terminal("diff").ends(0)


async def test_a_restore_keeps_a_persons_edits_unless_everything_is_asked_for(
    cli, project, workspace
):
    id = (await cli.json(*run(EDIT, "--in-place")))["id"]
    restore = "checkpoint", "restore", project.checkpoints.undo_point(id), "--files-only"
    workspace.write("mine.txt", "made after the run")
    assert "outside the run's steps:\n  mine.txt" in (await cli(*restore)).stdout
    assert "delete  mine.txt" in (await cli(*restore, "--everything")).stdout


async def test_only_the_real_process_runs_python_steps_in_the_workspace(cli, workspace):
    assert (await cli.json(*run(EDIT, "--isolated")))["outputs"] == str(workspace.root)
    done = workspace.json("-C", ".", *run("true", "--isolated"))
    assert done["outputs"] != str(workspace.root)

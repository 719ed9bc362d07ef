"""With `branch`, a run's work becomes a git branch, and the checkout never changes."""

import asyncio
from pathlib import Path

import pytest

import elsabro
from support import eventually
from support.isolation import agent, flow, gate, lines_with, put

EDIT = agent("edit", put(5, "run"))


def on_branch(person, script, branch="work"):
    """Commit to a branch, and go back to where the person was."""
    person.sh(f"git switch -q {branch}; {script} git commit -qam mine; git switch -q -")


async def test_the_branch_grows_at_each_stop_and_holds_only_the_runs_changes(person, monkeypatch):
    for name in ("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"):
        monkeypatch.delenv(name)
    person.sh("git config user.name Ada; commit later; git branch elsabro/fix-line-five")
    person.sh(f"{put(1, 'uncommitted')} echo x > staged; git add staged")
    person.sh("git config commit.gpgSign true; git config core.hooksPath ../hooks")
    for hook in ("pre-commit", "commit-msg", "post-commit", "reference-transaction"):
        person.workspace.write(f"../hooks/{hook}", "#!/bin/sh\ntouch hooked\n").chmod(0o755)
    before, branch = person.state(), "elsabro/fix-line-five-2"

    nodes = EDIT, gate("one"), gate("two"), agent("more", "echo b > b.txt")
    run = await person.run(*nodes, branch=True, base="main~", title="Fix line five")
    assert (run.workspace.branch, run.workspace.base) == (branch, person.sh("git rev-parse main~"))
    assert "workspace.uncommitted" in [e["type"] async for e in person.project.events(run.id)]
    first = person.sh(f"git rev-parse {branch}")
    run = await person.answer(run)
    assert person.sh(f"git rev-parse {branch}") == first

    run = await person.answer(run)
    assert (run.status, run.kept, person.state()) == ("COMPLETE", [], before)
    assert person.sh(f"git rev-parse {branch}~") == first
    log = person.sh(f"git log --format='%an %G? %s' main..{branch}")
    assert log.splitlines() == ["Ada N Fix line five"] * 2
    assert person.sh(f"git diff --name-only main~ {branch}").split() == ["a.txt", "b.txt"]
    assert person.sh(f"git show {branch}:a.txt") + "\n" == lines_with(l5="run")


async def test_no_change_no_branch(person):
    run = await person.run(agent("idle", "true"), branch="work")
    assert (run.status, run.workspace.branch) == ("COMPLETE", None)
    assert person.sh("git branch --list work") == ""


async def test_a_refusal_leaves_no_run_behind(person):
    waiting = await person.run(gate("look"), branch="reserved")
    for code, options in {
        "BRANCH_EXISTS": {"branch": "main"},
        "BRANCH_EXISTS ": {"branch": "reserved"},
        "INVALID_BRANCH": {"branch": "a..b"},
        "UNKNOWN_REF": {"branch": "work", "base": "nowhere"},
        "INVALID_ARGUMENT": {"branch": "work", "mode": "inPlace"},
    }.items():
        with pytest.raises(elsabro.ElsabroError) as raised:
            await person.run(EDIT, **options)
        assert raised.value.code == code.strip()
    run = await person.run(EDIT, branch="work")
    assert [listed.id for listed in await person.project.runs()] == [run.id, waiting.id]
    assert (await person.project.checkpoints.verify()).ok


@pytest.mark.parametrize("wait", [False, True])
async def test_the_users_commits_are_taken_in(person, wait):
    project = person.project
    path = flow(person.workspace, EDIT, gate("look"), agent("more", f"{put(9, 'more')} cat a.txt"))
    run = await project.join(await project.start(path, branch="work", wait=wait))
    on_branch(person, put(1, "mine"))
    mine = person.sh("git rev-parse work")
    await person.answer(run)
    run = await project.join(run.id, wait=True)
    assert run.nodes["more"].output == lines_with(l1="mine", l5="run", l9="more")
    assert person.sh("git show work:a.txt") + "\n" == run.nodes["more"].output
    assert person.sh("git rev-parse work~") == mine


async def test_a_restore_does_not_take_back_the_users_commits(person):
    run = await person.run(EDIT, gate("one"), gate("two"), branch="work")
    on_branch(person, put(1, "mine"))
    run = await person.answer(run)
    await person.project.checkpoints.restore(await person.checkpoint(run, "INIT"))
    run = await person.project.cancel(run.id)
    assert person.sh("git show work:a.txt") + "\n" == lines_with(l1="mine")


async def test_a_commit_that_conflicts_with_the_workspace_is_asked_about(person):
    run = await person.run(EDIT, gate("look"), branch="work")
    on_branch(person, put(1, "committed"))
    Path(run.workspace.path, "a.txt").write_text(lines_with(l1="by hand", l5="run"))
    run = await person.answer(run)
    assert run.interrupts[0].display.files == ["a.txt"]
    run = await person.answer(run, "both")
    assert run.status == "COMPLETE"
    assert person.sh("git show work:a.txt") + "\n" == lines_with(l1="by hand\ncommitted", l5="run")


async def test_a_branch_that_is_checked_out_is_not_moved(person):
    run = await person.run(EDIT, gate("one"), agent("more", ">b.txt"), gate("two"), branch="work")
    person.sh("git switch -q work")
    before = person.state()
    run = await person.answer(run)
    assert (person.state(), run.workspace.branch) == (before, "work")
    run = await person.answer(run)
    assert (run.status, person.state(), run.workspace.branch) == ("COMPLETE", before, "work-2")
    assert person.sh("git diff --name-only work work-2; git rev-list work-2..work") == "b.txt"


async def test_commits_that_steps_made_are_the_branchs_history(person):
    commit = "seq 1000 > big; echo b > b.txt; git add -A; git commit -qm step; git switch -qc side"
    config = {"workspace": {"maxFileBytes": 1000}}
    run = await person.run(agent("commit", commit), EDIT, branch="work", config=config, title="T")
    assert person.sh("git log --format=%s work").split() == ["T", "step", "start"]
    assert person.sh("git diff --name-only main work").split() == ["a.txt", "b.txt", "big"]
    assert run.status == "COMPLETE"


async def test_changes_that_no_commit_can_hold_are_kept_and_named(person):
    person.sh("git init -q ../library; cd ../library; commit l; commit gone")
    person.sh("git -c protocol.file.allow=always submodule -q add ../library lib; git commit -qm l")
    script = f"{put(5, 'run')} echo new >> lib/l; rm lib/gone; seq 1000 > big; git -C lib status -s"
    config = {"workspace": {"maxFileBytes": 1000}}
    nodes = agent("edit", script), gate("look"), agent("more", ">b.txt")
    run = await person.answer(await person.run(*nodes, branch="work", config=config))
    assert run.nodes["edit"].output.split() == ["D", "gone", "M", "l"]
    assert person.sh("git diff --name-only main work").split() == ["a.txt", "b.txt"]
    kept = {name: Path(kept.folder, name) for kept in run.kept for name in kept.files}
    assert sorted(kept) == ["big", "lib/l"] and person.sh("git status -s") == ""
    assert (kept["lib/l"].read_text(), kept["big"].stat().st_size) == ("l\nnew\n", 3893)
    assert [name for kept in run.kept for name in kept.not_deleted] == ["lib/gone"]


async def test_three_runs_at_once_see_none_of_each_others_files(person, tmp_path):
    (arrived := tmp_path / "arrived").mkdir()
    script = f"""
        touch {{{{ run.id }}}} {arrived}/{{{{ run.id }}}}
        until [ $(ls {arrived} | wc -l) = 3 ]; do sleep 0.01; done; git status -s
    """
    path, before = flow(person.workspace, agent("edit", script)), person.state()
    project = person.project
    ids = [await project.start(path, branch=True, title="x") for _ in "12"]
    await asyncio.to_thread(eventually, lambda: len([*arrived.iterdir()]) == 2)
    assert [file.path for file in (await project.diff(ids[0])).files] == ids[:1]
    runs = await asyncio.gather(project.run(path, branch=True, title="x"), *map(project.join, ids))
    assert {run.workspace.branch for run in runs} == {"elsabro/x", "elsabro/x-2", "elsabro/x-3"}
    for run in runs:
        assert run.nodes["edit"].output == f"?? {run.id}\n"
        assert person.sh(f"git diff --name-only main {run.workspace.branch}") == run.id
    assert person.state() == before


async def test_the_commit_names_no_step_that_was_skipped(person):
    skipped = agent("never", "true") | {"condition": "false"}
    await person.run(agent("edit", "touch new"), skipped, branch="result")
    assert "Steps: edit." in person.sh("git log -1 --format=%B result")

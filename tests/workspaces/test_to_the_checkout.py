"""A run's work reaches the checkout once, at the end, or not at all."""

import shutil
from pathlib import Path

import pytest

import elsabro
from support.isolation import LINES, agent, flow, gate, lines_with, parallel, phase, put

FAIL = {"id": "fail", "type": "shell", "run": "exit 1"}


async def test_it_begins_from_the_checkout_and_is_merged_with_what_was_edited_since(person):
    person.sh(f"{put(1, 'before')} echo b > b.txt; echo tool > tool; git add tool")
    script = f"{put(5, 'run')} mv b.txt c.txt; chmod +x tool"
    run = await person.run(agent("edit", script), gate("look"), title="Tidy up")
    folder = Path(run.workspace.path)
    assert (run.title, run.workspace.mode) == ("Tidy up", "isolated")
    assert (run.workspace.base, run.workspace.branch) == (person.sh("git rev-parse HEAD"), None)
    assert (folder / "a.txt").read_text() == lines_with(l1="before", l5="run")
    assert person.read("a.txt") == lines_with(l1="before")

    person.sh(put(9, "meanwhile"))
    (folder / "by-hand.txt").write_text("tried\n")
    changed = {"a.txt": "modified", "by-hand.txt": "added", "c.txt": "renamed", "tool": "modified"}
    assert await person.changed(run) == changed
    person.workspace.write("../patch", (await person.project.diff(run.id)).patch)
    person.sh("git apply --check ../patch")

    run = await person.answer(run)
    assert (run.status, run.workspace.path, run.kept) == ("COMPLETE", None, [])
    assert person.read("a.txt") == lines_with(l1="before", l5="run", l9="meanwhile")
    status = [" M a.txt", "AM tool", "?? by-hand.txt", "?? c.txt"]
    assert person.sh("git status -s").splitlines() == status
    assert await person.changed(run) == changed
    pulled = await person.project.pull(run.id)
    assert pulled.files.added == pulled.files.changed == []


@pytest.mark.parametrize("end", ["fails", "cancelled", "rejected"])
async def test_a_run_that_does_not_complete_is_pulled_once(person, end):
    before = person.state()
    work = agent("edit", f"{put(5, 'run')} git branch side $(git commit-tree -m s HEAD^{{tree}})")
    run = await person.run(work, FAIL if end == "fails" else gate("look"))
    if end == "cancelled":
        run = await person.project.cancel(run.id)
    elif end == "rejected":
        run = await person.answer(run, "reject")
    assert run.status == ("FAILED" if end == "fails" else "CANCELLED")
    assert person.state() == before

    pulled = await person.project.pull(run.id)
    assert (pulled.files.changed, person.read("a.txt")) == (["a.txt"], lines_with(l5="run"))
    assert pulled.kept_refs == [f"refs/elsabro/{run.id}/heads/side"]
    person.sh("git checkout -q a.txt")
    await person.project.pull(run.id)
    assert person.state() == before

    first = await person.project.pull(run.id, branch="saved")
    tip = person.sh("git rev-parse saved")
    second = await person.project.pull(run.id, branch="saved")
    assert (first.files.changed, second.files.changed) == (["a.txt"], [])
    assert person.sh("git rev-parse saved") == tip and person.state() == before
    assert person.sh("git show saved:a.txt") + "\n" == lines_with(l5="run")
    assert (await person.project.status(run.id)).workspace.branch == "saved"


MID_MERGE = (
    "git switch -qc other; commit o; git switch -q main; git merge --no-ff --no-commit other"
)


@pytest.mark.parametrize(("move", "answer"), [("git switch -qc x", "branch"), (MID_MERGE, "apply")])
async def test_a_checkout_that_has_moved_is_asked_about(person, move, answer):
    person.sh("echo mine > mine.txt")
    run = await person.run(agent("edit", put(5, "run")), gate("look"), title="Line five")
    person.sh(move)
    before = person.state()
    run = await person.answer(run)
    assert [option.id for option in run.interrupts[0].options] == ["branch", "apply"]
    assert person.state() == before

    run = await person.answer(run, answer)
    assert run.status == "COMPLETE"
    if answer == "apply":
        assert (person.read("a.txt"), run.workspace.branch) == (lines_with(l5="run"), None)
    else:
        assert (person.state(), run.workspace.branch) == (before, "elsabro/line-five")
        assert person.sh("git diff --name-only main elsabro/line-five") == "a.txt"


@pytest.mark.parametrize(("answer", "line"), [("branch", "mine"), ("theirs", "run")])
async def test_a_conflict_with_the_checkout_writes_nothing_until_it_is_answered(
    person, answer, line
):
    run = await person.run(agent("edit", f"{put(5, 'run')} touch new.txt"), gate("look"))
    person.sh(put(5, "mine"))
    before = person.state()
    run = await person.answer(run)
    assert [o.id for o in run.interrupts[0].options if o.recommended] == ["branch"]
    assert person.state() == before

    run = await person.answer(run, answer)
    assert (run.status, person.read("a.txt")) == ("COMPLETE", lines_with(l5=line))
    assert (person.workspace / "new.txt").exists() == (answer == "theirs")
    if answer == "branch":
        assert person.sh(f"git show {run.workspace.branch}:a.txt") + "\n" == lines_with(l5="run")
    else:
        [undo] = [c for c in await person.project.checkpoints.list() if c.event == "ROLLBACK"]
        await person.project.checkpoints.restore(undo.checkpoint_id)
        assert person.state() == before


GIT_WORK = """
git add -A; git commit -qm five
git switch -qc side; echo s > s; git add s; git commit -qm side; git switch -q main
echo stashed >> a.txt; git stash -q
echo loose > loose.txt; mkdir results; echo 1 > results/one.csv
"""


@pytest.mark.parametrize("moved", [False, True])
async def test_no_git_work_or_ignored_file_is_lost(person, moved):
    person.sh("git remote add origin ../nowhere")
    refs = person.sh("git for-each-ref")
    look = agent("look", "git branch --show-current; git remote; git log --format=%s")
    group = parallel(agent("work", put(5, "run") + GIT_WORK), agent("other", "touch other.txt"))
    run = await person.run(look, group, gate("gate"))
    assert run.nodes["look"].output.split() == ["main", "origin", "start"]
    assert person.sh("git for-each-ref") == refs
    if moved:
        person.sh("commit mine")

    run = await person.answer(run)
    assert person.sh("git log --format=%s").split() == ["mine" if moved else "five", "start"]
    status = [" M a.txt"] * moved + ["?? loose.txt", "?? other.txt"]
    assert person.sh("git status -s").splitlines() == status
    named = " ".join(ref for kept in run.kept for ref in kept.refs)
    subjects = person.sh(f"git log --format=%s {named}").splitlines()
    assert {"five", "side"} <= {*subjects} and any(s.startswith("WIP on main") for s in subjects)
    [kept] = [kept for kept in run.kept if kept.files]
    assert kept.files == ["results"] and Path(kept.folder, "results/one.csv").read_text() == "1\n"


async def test_a_very_large_file_is_delivered_too_but_never_deleted(person):
    config = {"workspace": {"maxFileBytes": 1000}}
    numbers = person.sh("seq 1000 | tee old") + "\n"
    run = await person.run(agent("edit", "seq 1000 >> a.txt; mv old big"), config=config)
    assert (run.status, [kept.not_deleted for kept in run.kept]) == ("COMPLETE", [["old"]])
    assert (person.read("big"), person.read("a.txt")) == (numbers, LINES + numbers)
    assert person.read("old") == numbers
    await person.project.pull(run.id)
    assert person.read("a.txt") == LINES + numbers


@pytest.mark.parametrize(("last", "in_a_branch"), [(3, False), (2000, False), (3, True)])
async def test_a_very_large_file_that_a_run_rewrites_is_replaced_and_kept(
    person, last, in_a_branch
):
    numbers = person.sh("seq 1000 | tee big")
    edit = agent("edit", f"seq {last} > big")
    node = parallel(edit, agent("other", "true")) if in_a_branch else edit
    run = await person.run(node, config={"workspace": {"maxFileBytes": 1000}})
    assert (run.status, person.read("big").split()[-1]) == ("COMPLETE", str(last))
    kept = run.kept[-1]
    assert (kept.replaced, Path(kept.folder, "big").read_text()) == (["big"], f"{numbers}\n")


async def test_the_checkout_is_merged_by_the_repositorys_rules(person):
    person.sh("echo 'list merge=union' > .gitattributes; echo top | tee list > CHANGELOG.md")
    script = f"{put(5, 'run')} echo run | tee -a list >> CHANGELOG.md"
    run = await person.run(agent("edit", script), gate("look"))
    person.sh("git mv a.txt b.txt; echo mine | tee -a list >> CHANGELOG.md")
    assert (await person.answer(run)).status == "COMPLETE"
    assert person.read("b.txt") == lines_with(l5="run")
    assert person.read("list") == person.read("CHANGELOG.md") == "top\nmine\nrun\n"


async def test_a_question_in_a_parallel_branch_shows_that_branchs_changes(person):
    asking = phase("asking", agent("one", "echo 1 > one"), gate("look"))
    run = await person.run(agent("first", "echo 0 > zero"), parallel(asking, agent("two", ">two")))
    diff = await person.project.diff(question=run.interrupts[0].id)
    assert [(file.path, file.added, file.removed) for file in diff.files] == [("one", 1, 0)]


async def test_a_restore_takes_back_the_runs_changes_and_nobody_elses(person):
    restore = person.project.checkpoints.restore
    run = await person.run(agent("edit", f"{put(5, 'run')} touch new.txt"), gate("look"))
    start, folder = await person.checkpoint(run, "INIT"), Path(run.workspace.path)
    restored = await restore(start)
    assert (folder / "a.txt").read_text() == LINES and not (folder / "new.txt").exists()
    await restore(restored.undo_checkpoint_id)
    again = await person.project.status(run.id)
    assert (again.status, again.interrupts[0].id) == ("PAUSED", run.interrupts[0].id)
    await person.answer(again)

    person.sh(put(5, "mine"))
    before = person.state()
    with pytest.raises(elsabro.Conflict, match=r"a\.txt"):
        await restore(start)
    assert person.state() == before

    person.sh(f"{put(5, 'run')} {put(9, 'mine')} touch mine.txt")
    before, restored = person.state(), await restore(start)
    assert person.read("a.txt") == lines_with(l9="mine")
    assert person.sh("git status -s").splitlines() == [" M a.txt", "?? mine.txt"]
    await restore(restored.undo_checkpoint_id)
    assert (person.state(), (await person.project.status(run.id)).status) == (before, "COMPLETE")


async def test_an_edit_of_the_workspace_while_the_delivery_waits_is_delivered_too(person):
    project, switch = person.project, f"git -C {person.workspace.root} switch -qc other"
    path = flow(person.workspace, agent("edit", put(5, "run") + switch))
    run = await project.join(await project.start(path, wait=True))
    Path(run.workspace.path, "late.txt").touch()
    await person.answer(run, "apply")
    assert (await project.join(run.id, wait=True)).status == "COMPLETE"
    assert person.sh("git status -s").splitlines() == [" M a.txt", "?? late.txt"]


async def test_a_run_that_was_pulled_midway_delivers_only_the_rest(person):
    person.sh("git switch -q --detach")
    first = agent("first", f"{put(5, 'run')} git commit -qam five")
    run = await person.run(
        first, gate("look"), agent("then", f"{put(9, 'run')} git commit -qam nine")
    )
    await person.project.pull(run.id)
    person.sh(put(5, "mine"))
    shutil.rmtree(Path.home() / ".cache")
    run = await person.answer(run)
    assert (run.status, run.kept) == ("COMPLETE", [])
    assert person.read("a.txt") == lines_with(l5="mine", l9="run")
    assert person.sh("git log --format=%s").split() == ["nine", "five", "start"]


async def test_uncommitted_edits_that_a_step_throws_away_are_kept_and_named(person):
    person.sh(f"commit edited; commit deleted; {put(1, 'mine')} echo mine | tee notes > draft")
    script = "git checkout -q .; rm notes deleted; echo run | tee -a edited >> draft"
    [kept] = (await person.run(agent("edit", script))).kept
    assert (kept.reverted, person.read("a.txt")) == (["a.txt", "notes"], LINES)
    assert Path(kept.folder, "a.txt").read_text() == lines_with(l1="mine")


async def test_work_whose_pull_was_undone_is_delivered_at_the_end(person):
    run = await person.run(agent("edit", "echo made > new"), gate("gate"))
    restore = person.project.checkpoints.restore
    undone = await restore((await person.project.pull(run.id)).undo_checkpoint_id)
    redone = await restore(undone.undo_checkpoint_id)
    assert await person.project.delivery_status(person.project.state(run.id)) == "delivered"
    await restore(redone.undo_checkpoint_id)
    assert not (person.workspace / "new").exists()
    await person.answer(run)
    assert person.read("new") == "made\n"

"""A person's own files are safe from a run, whether it is isolated or works in the checkout."""

import pytest

import elsabro
from support.isolation import AGENTS, agent, gate, lines_with, put

both_modes = pytest.mark.parametrize("mode", ["isolated", "inPlace"])


def shell(id, run):
    return {"id": id, "type": "shell", "run": run}


@both_modes
async def test_edits_over_the_whole_tree_do_not_reach_the_store(person, mode):
    rename = "grep -rl old_name . --exclude-dir=.git | xargs sed -i s/old_name/better_name/g"
    person.sh("echo old_name > m.py")
    sweep = agent("sweep", f"{rename}; git add m.py; git clean -ffdxq; find . -name '*.db' -print")
    run = await person.run(gate("old_name"), sweep, mode=mode)
    run = await person.answer(run)
    assert (run.status, person.read("m.py")) == ("COMPLETE", "better_name\n")
    assert all(found.startswith("./.git/elsabro/") for found in run.nodes["sweep"].output.split())
    assert (await person.project.checkpoints.verify()).ok


@both_modes
async def test_a_push_goes_to_the_branch_on_which_the_run_began(person, mode):
    person.sh("git init -q --bare ../o; git remote add o $PWD/../o; git switch -qc feature")
    work = agent("work", "echo x >> a.txt; git commit -qam work")
    run = await person.run(work, shell("push", 'echo "$(git push -qf o HEAD)"'), mode=mode)
    person.sh("git switch -q main")
    if mode == "inPlace":
        for going_on in (person.answer(run, "confirm"), person.project.resume(run.id)):
            with pytest.raises(elsabro.Conflict, match=r"feature.*main"):
                await going_on
        assert (await person.project.status(run.id)).interrupts == run.interrupts
        person.sh("git switch -q feature")
    await person.answer(run, "confirm")
    assert person.sh("git -C ../o for-each-ref --format='%(refname:short) %(subject)'") == (
        "feature work"
    )


async def test_a_restore_in_place_keeps_what_others_changed(person):
    checkpoints = person.project.checkpoints
    first = await person.run(shell("a", f"{put(5, 'run')} touch A"), gate("look"))
    await person.run(shell("b", "touch B"), gate("look"))
    person.sh(put(9, "mine"))
    start = await person.checkpoint(first, "INIT")
    restored = await checkpoints.restore(start)
    assert (restored.kept, person.read("a.txt")) == (["B", "a.txt"], lines_with(l9="mine"))
    assert person.sh("git status -s").splitlines() == [" M a.txt", "?? B"]
    await checkpoints.restore(start, everything=True)
    assert person.sh("git status -s") == ""


@both_modes
async def test_a_saved_checkpoint_holds_the_checkout_or_else_the_named_run(person, mode):
    checkpoints = person.project.checkpoints
    run = await person.run(agent("edit", put(5, "run")), gate("look"), mode=mode)
    before = person.state()
    await checkpoints.save("checkout")
    await checkpoints.save("run", run=run.id)
    person.sh(f"{put(1, 'mine')} touch mine")
    restored = await checkpoints.restore("checkout")
    assert (person.state(), restored.session_id) == (before, run.id if mode == "inPlace" else None)
    assert (await checkpoints.restore("run")).session_id == run.id


@both_modes
async def test_a_fallback_takes_back_no_edit_of_a_person(person, mode, ledger):
    failing = f"touch half; echo started >> {ledger}; touch {person.workspace / 'mine'}; exit 1"
    second = AGENTS["sh"] | {"command": ["sh", "-c", "cat; ls"]}
    node = agent("edit", failing, fallback=[{"type": "alternative_agent", "agent": "second"}])
    run = await person.run(node, agents={"second": second}, mode=mode)
    assert (run.status, ledger.lines) == ("COMPLETE", ["started"])
    assert (person.workspace / "mine").exists()
    told = "left changes in these files: half" in run.nodes["edit"].output
    assert told == (person.workspace / "half").exists() == (mode == "inPlace")


@both_modes
async def test_deleting_ignored_files_is_asked_about_only_where_they_are_the_users(person, mode):
    person.sh("mkdir results; echo rows > results/db")
    run = await person.run(shell("clean", "rm -rf results"), mode=mode)
    assert run.status == ("PAUSED" if mode == "inPlace" else "COMPLETE")
    assert person.read("results/db") == "rows\n"


@both_modes
async def test_a_persons_edit_lasts_as_long_as_the_run(person, mode):
    config = {"checkpointing": {"storage": {"maxCheckpoints": 2}}}
    steps = [shell(f"s{n}", f"echo {n} > a.txt") for n in range(4)]
    run = await person.run(gate("look"), *steps, mode=mode, config=config)
    person.sh(f"echo MINE > {run.workspace.path}/a.txt")
    await person.answer(run)
    checkpoints = person.project.checkpoints
    start = await person.checkpoint(run, "INIT")
    later = await checkpoints.list(run.id, limit=None)
    assert "MINE" in repr([await checkpoints.patches(start, one.checkpoint_id) for one in later])


@both_modes
async def test_one_restore_is_enough_after_a_step_has_changed_what_is_ignored(person, mode):
    person.workspace.write(person.workspace.root.home() / ".config/git/ignore", "secret\n")
    person.sh("echo mine > notes; echo old > secret")
    script = "echo notes >> .gitignore; echo run > notes; echo new > secret"
    run = await person.run(agent("edit", script), mode=mode)
    assert await person.changed(run) == {".gitignore": "modified", "notes": "modified"}
    await person.project.checkpoints.restore(await person.checkpoint(run, "INIT"))
    assert (person.read("notes"), person.sh("git status -s")) == ("mine\n", "?? notes")
    assert person.read("secret") == ("new\n" if mode == "inPlace" else "old\n")

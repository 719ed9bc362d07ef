"""Edits that cannot both stand are a question, and no answer loses anything else."""

import pytest

from support.isolation import (
    LINES,
    agent,
    copies,
    flow,
    folder_of,
    gate,
    lines_with,
    parallel,
    phase,
    put,
)


async def clashing(project, workspace, ours, theirs, **config):
    """Run until the branch `late` clashes with `early`, which is merged by then."""
    workspace.write("a.txt", LINES)
    nodes = parallel(agent("early", ours), phase("late", agent("edit", theirs), gate("hold")))
    run = await project.run(flow(workspace, nodes, **config))
    return await project.respond(run.interrupts[0].id, "approve")


async def same_line(project, workspace, **config):
    ours = put(1, "only ours") + put(5, "ours")
    theirs = put(5, "theirs") + put(9, "only theirs") + "echo new > new.txt"
    return await clashing(project, workspace, ours, theirs, **config)


async def test_three_writers_two_on_one_line_lose_nothing_and_ask_with_both_versions(
    project, workspace
):
    workspace.write("a.txt", LINES)
    writers = [
        agent(name, f"{put(line, f'by {name}')} echo {name} > {name}.txt")
        for name, line in (("one", 2), ("two", 2), ("three", 8))
    ]
    run = await project.run(flow(workspace, parallel(*writers)))
    (question,) = run.interrupts
    assert (run.status, question.type, question.expires_at) == ("PAUSED", "decision", None)
    assert [o.id for o in question.options] == [
        "agent",
        "both",
        "manual",
        "ours",
        "theirs",
        "abort",
    ]
    (place,) = question.display.data
    assert (place["file"], place["line"], place["base"]) == ("a.txt", 2, "line 2")
    assert {place["ours"], place["theirs"]} == {"by one", "by two"}
    assert (folder_of(run) / "a.txt").read_text() == lines_with(l2=place["ours"], l8="by three")

    run = await project.respond(question.id, "theirs")
    assert run.status == "COMPLETE"
    assert (workspace / "a.txt").read_text() == lines_with(l2=place["theirs"], l8="by three")
    assert all((workspace / f"{name}.txt").exists() for name in ("one", "two", "three"))
    assert copies() == []


@pytest.mark.parametrize("side", ["ours", "theirs"])
async def test_a_side_is_chosen_for_the_clashing_lines_alone(project, workspace, side):
    run = await same_line(project, workspace)
    assert not (folder_of(run) / "new.txt").exists()
    run = await project.respond(run.interrupts[0].id, side)
    assert run.status == "COMPLETE"
    assert (workspace / "a.txt").read_text() == lines_with(
        l1="only ours", l5=side, l9="only theirs"
    )
    assert (workspace / "new.txt").exists()


async def test_manual_merges_the_rest_and_waits_for_a_persons_edit(project, workspace):
    run = await same_line(project, workspace)
    run = await project.respond(run.interrupts[0].id, "manual")
    assert (run.status, run.interrupts) == ("PAUSED", [])
    assert (folder_of(run) / "a.txt").read_text() == lines_with(
        l1="only ours", l5="ours", l9="only theirs"
    )
    (folder_of(run) / "a.txt").write_text("by hand\n")
    assert (await project.resume(run.id)).status == "COMPLETE"
    assert (workspace / "a.txt").read_text() == "by hand\n"
    assert copies() == []


async def test_abort_merges_nothing_and_the_work_is_in_one_checkpoint(project, workspace, tmp_path):
    run = await same_line(project, workspace)
    run = await project.respond(run.interrupts[0].id, "abort")
    assert (run.status, copies()) == ("CANCELLED", [])
    await project.pull(run.id)
    assert (workspace / "a.txt").read_text() == lines_with(l1="only ours", l5="ours")
    (saved,) = [c for c in await project.checkpoints.list(limit=99) if c.event == "UNMERGED"]
    await project.checkpoints.fork(saved.checkpoint_id, tmp_path / "rescued")
    assert (tmp_path / "rescued/a.txt").read_text() == lines_with(l5="theirs", l9="only theirs")


async def test_an_answer_does_not_cover_what_changed_after_it_was_asked(project, workspace):
    run = await same_line(project, workspace)
    (folder_of(run) / "a.txt").write_text(lines_with(l1="only ours", l5="a person's"))
    run = await project.respond(run.interrupts[0].id, "theirs")
    (place,) = run.interrupts[0].display.data
    assert (place["ours"], place["theirs"]) == ("a person's", "theirs")


def resolver(*scripts):
    """An agent that runs its prompt, but for clashes, where it runs each of `scripts` in turn."""
    cases = "".join(f"{n}) {script} ;;\n" for n, script in enumerate(scripts, 1))
    source = f"""prompt=$(cat)
        case $prompt in Two*) ;; *) exec sh -ec "$prompt" ;; esac
        echo "$prompt" >> "$ELSABRO_WORKSPACE/../prompts"
        case $(grep -c ^Two "$ELSABRO_WORKSPACE/../prompts") in {cases} esac"""
    command = ["sh", "-c", source]
    return {
        "sh": {
            "backend": "command",
            "command": command,
            "protocol": "text",
            "retry": {"attempts": 1},
        }
    }


async def test_an_agent_that_fails_or_leaves_markers_changes_nothing_and_may_try_again(
    project, workspace
):
    good = 'grep -q "theirs: theirs" "$ELSABRO_WORKSPACE/../prompts" || exit 1\n' + put(5, "both")
    agents = resolver("echo junk > a.txt; exit 1", put(5, "<<<<<<< ours"), "echo Done.", good)
    run = await same_line(project, workspace, agents=agents)
    for complaint in ("did not resolve", "conflict markers", "changed nothing"):
        run = await project.respond(run.interrupts[0].id, "agent")
        assert complaint in run.interrupts[0].display.errors[0]
        assert (folder_of(run) / "a.txt").read_text() == lines_with(l1="only ours", l5="ours")
    run = await project.respond(run.interrupts[0].id, "agent")
    assert (run.status, run.usage.calls, copies()) == ("COMPLETE", 6, [])
    assert (workspace / "a.txt").read_text() == lines_with(
        l1="only ours", l5="both", l9="only theirs"
    )


WHOLE = {
    "deleted and changed": ("rm a.txt", "echo t > a.txt", "a.txt", "(deleted)"),
    "both added": ("echo o > b", "echo t > b", "b", "o"),
    "binary": ("printf 'o\\0' > a.txt", "echo t > a.txt", "a.txt", "(binary, 2 bytes)"),
    "folder and file": ("mkdir b; echo o > b/c", "echo t > b", "b", "(a folder with c in it)"),
    "link and file": ("ln -s a.txt b", "echo t > b", "b", "(a link to a.txt)"),
}


@pytest.mark.parametrize(("ours", "theirs", "path", "shown"), WHOLE.values(), ids=WHOLE)
async def test_what_has_no_lines_in_common_clashes_whole(
    project, workspace, ours, theirs, path, shown
):
    run = await clashing(project, workspace, ours, theirs)
    (place,) = run.interrupts[0].display.data
    assert (place["file"], place["ours"], place["theirs"]) == (path, shown, "t")
    assert (await project.respond(run.interrupts[0].id, "theirs")).status == "COMPLETE"
    assert (workspace / path).read_text() == "t\n"
    assert path == "a.txt" or (workspace / "a.txt").read_text() == LINES


async def test_without_git_a_file_that_both_changed_is_a_question(
    project, workspace, tmp_path, monkeypatch
):
    (tmp_path / "sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(tmp_path))
    run = await clashing(project, workspace, "echo o >> a.txt", "echo t > a.txt; echo n > n")
    assert "git, which is not installed" in run.interrupts[0].display.data[0]["why"]
    assert (await project.respond(run.interrupts[0].id, "ours")).status == "COMPLETE"
    assert ((workspace / "a.txt").read_text(), (workspace / "n").exists()) == (LINES + "o\n", True)

"""Retention deletes no run that has the only copy of some work."""

import shutil
import time
from pathlib import Path

import pytest

import elsabro
from elsabro.model.time import Clock
from support.cli import Shell
from support.isolation import agent, folder_of, gate, lines_with, parallel, phase, put

FAIL = {"id": "fail", "type": "shell", "run": "exit 1"}
CONFIG = {"checkpointing": {"recovery": {"keepInterruptedSessions": 0}}}


class NextYear(Clock):
    def now(self):
        return time.time() + 365 * 86400


@pytest.fixture
async def later(repository):
    async with elsabro.open(repository.root, clock=NextYear(), config=CONFIG) as project:
        yield project


async def idle(ctx):
    pass


async def test_a_run_expires_only_once_its_work_is_elsewhere(person, later):
    async def cancelled(script):
        run = await person.run(agent("edit", script), gate("look"))
        return (await person.project.cancel(run.id)).id

    await cancelled("true")
    to_pull, to_branch = await cancelled(put(5, "run")), await cancelled("touch new")
    done = await person.run(agent("edit", "mkdir results; echo 1 > results/one"))
    await later.run(idle)
    assert [run.id for run in await later.runs()][1:] == [done.id, to_branch, to_pull]

    await later.pull(to_pull)
    await later.pull(to_branch, branch="saved")
    assert person.read("a.txt") == lines_with(l5="run")
    pruned = await later.checkpoints.prune()
    assert (pruned.runs, pruned.preserved) == ([to_branch, to_pull], [done.id])
    shutil.move(Path(done.kept[0].folder, "results"), person.workspace.root)
    assert (await later.checkpoints.prune()).runs == [done.id]


@pytest.mark.parametrize(
    ("script", "by_hand"),
    [("touch .env", None), ("git commit -qm empty --allow-empty", None), ("true", "mine")],
)
async def test_what_only_a_failed_runs_workspace_has_is_work_too(person, later, script, by_hand):
    run = await person.run(agent("edit", script), FAIL)
    if by_hand:
        (folder_of(run) / by_hand).touch()
    assert (await later.checkpoints.prune()).preserved == [run.id]
    assert folder_of(run).exists()


async def test_an_unmerged_branch_stays_until_it_is_pruned_by_force(person):
    waits = phase("waits", agent("edit", "touch new"), gate("look"))
    run = await person.run(parallel(waits, agent("other", "true")))
    await person.project.cancel(run.id)
    person.workspace.configure(checkpointing={"storage": {"retentionDays": 0}})
    prune = "-C", person.workspace.root, "checkpoint", "prune"
    assert (await Shell().json(*prune))["preserved"] == [run.id]
    assert await person.checkpoint(run, "UNMERGED")
    assert (await Shell().json(*prune, "--force"))["runs"] == [run.id]

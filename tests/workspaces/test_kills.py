"""A kill at any moment of a delivery loses nothing and repeats nothing."""

from pathlib import Path

import pytest

import elsabro
from support.git import sh
from support.isolation import agent, flow, lines_with, put

WORK = f"""
    echo $ELSABRO_RUN_ID >> $LEDGER
    echo c > c.txt; git add c.txt; git commit -qm step
    git branch side $(git commit-tree -m side HEAD^{{tree}})
    {put(5, "run")} echo run >> CHANGES; rm gone; echo 1 > .env
"""


@pytest.mark.parametrize("branch", [None, "work"])
async def test_a_killed_delivery_is_finished_by_resume(repository, ledger, tmp_path, branch):
    sh(repository.root, f"rm -r .git/hooks; commit gone; commit CHANGES; {put(1, 'mine')}")
    path, copies = flow(repository, agent("work", WORK)), tmp_path / "copies"
    script = Path(__file__).with_name("kill_the_delivery.py")
    arguments = filter(None, [script, repository.root, copies, path, branch])
    killer = repository.python(*arguments, env={"LEDGER": str(ledger)})
    assert killer.wait() == 0, killer.stderr.read()
    roots = sorted(copies.iterdir(), key=lambda root: int(root.name))
    assert len(roots) > 10

    for root in roots:
        async with elsabro.open(root) as project:
            run = await project.status()
            run = run if run.status == "COMPLETE" else await project.resume()
        assert (run.status, run.workspace.path) == ("COMPLETE", None), root
        assert ledger.lines.count(run.id) == 1
        history = sh(root, "git branch --format='%(refname:short)'; git status -s").splitlines()
        if branch:
            assert history == ["main", "work", " M a.txt"], root
            assert sh(root, "git log --format=%s main..work").split() == ["flow", "step"], root
            assert sh(root, "git diff --name-status work~ work").split()[::2] == [*"MMD"], root
        else:
            assert history == ["main", " M CHANGES", " M a.txt", " D gone"], root
            assert sh(root, "git log -2 --format=%s").split() == ["step", "CHANGES"], root
            assert (root / "a.txt").read_text() == lines_with(l1="mine", l5="run"), root
            assert (root / "CHANGES").read_text() == "CHANGES\nrun\n", root
        refs, files = run.kept
        assert refs.refs == sh(root, "git for-each-ref --format='%(refname)' refs/elsabro").split()
        assert (len(refs.refs), Path(files.folder, ".env").read_text()) == (1, "1\n"), root

"""No git work of a step is lost, and delivering it twice does nothing twice."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from elsabro.workspace import git
from support.git import contents, sh

EVERYTHING = """
    commit b; git tag -am note v1; git checkout -qb side; commit s
    git checkout -q --detach main; commit d; git checkout -q main
    echo 1 >a; git stash -q; echo 2 >a; git stash push -qm second
    git update-ref refs/remotes/origin/x side
"""
KEPT = "git for-each-ref --format='%(refname) %(subject)' refs/elsabro"


def deliver(lab, work, checkout, **options):
    options = {"advance": True} | options
    return git.hand_over(lab.trees, work, work.start, checkout, "run", **options)


def test_every_kind_of_work_outlives_its_workspace_and_is_delivered_once(lab):
    checkout = lab.repository()
    first = lab.workspace(checkout)
    work = lab.work(first, EVERYTHING)
    second = lab.workspace(checkout, work=work, files=lab.scan(first))
    look = "git status -sb; git stash list; git log --format='%H %s' --branches --tags"
    assert sh(second, look) == sh(first, look)
    assert lab.work(second, "git pack-refs --all", work) == work

    kept = deliver(lab, work, checkout)
    detached = kept[0].removeprefix("refs/elsabro/run/")
    assert detached.startswith("detached/")
    assert sh(checkout, KEPT).replace("refs/elsabro/run/", "").split("\n") == [
        f"{detached} d",
        "heads/side s",
        f"stash/0 WIP on main: {work.position.head[:7]} b",
        "stash/1 On main: second",
        "tags/v1 note",
    ]
    assert kept == sh(checkout, "git for-each-ref --format='%(refname)' refs/elsabro").split()
    assert (
        sh(checkout, "git fsck --no-dangling; git status -s; git log --format=%s") == " D b\nb\na"
    )
    before = contents(checkout)
    assert deliver(lab, work, checkout) == kept
    assert contents(checkout) == before


def test_reading_unchanged_work_needs_no_git(lab, monkeypatch):
    folder = lab.workspace(lab.repository())
    work = lab.work(folder, "commit b")
    sh(folder, "echo c >c; git add c; git status")
    monkeypatch.setenv("PATH", "")
    assert git.read_work(lab.trees, folder, work) is work


def test_later_work_adds_to_what_is_kept_and_never_replaces_it(lab):
    checkout = lab.repository()
    folder = lab.workspace(checkout)
    works = [lab.work(folder, "commit b; git checkout -qb side; commit s")]
    for script in (
        "commit t; git checkout -q main; commit c",
        "git checkout -qB side main; commit u",
        "git checkout -q main; git branch -qD side; git checkout -qb side/x; commit v",
    ):
        works.append(lab.work(folder, script, works[-1]))
    answers = [deliver(lab, work, checkout) for work in works]
    assert sh(checkout, f"git log --format=%s; {KEPT}").replace("refs/elsabro/run/", "") == (
        "c\nb\na\nheads-side-2 u\nheads-side-x-2 v\nheads/side t"
    )
    before = contents(checkout)
    assert [deliver(lab, work, checkout) for work in works] == answers
    assert contents(checkout) == before


@pytest.mark.parametrize(
    "meanwhile", ["commit mine", "git checkout -qb other", "git rev-parse HEAD >.git/MERGE_HEAD"]
)
def test_a_checkout_that_has_moved_on_keeps_its_branch_and_index(lab, meanwhile):
    checkout = lab.repository()
    work = lab.work(lab.workspace(checkout), "commit b")
    before = sh(checkout, f"{meanwhile}; git branch -v; git ls-files -s")
    assert deliver(lab, work, checkout) == ["refs/elsabro/run/heads/main"]
    assert sh(checkout, "git branch -v; git ls-files -s") == before


def test_what_a_delivered_commit_holds_is_not_kept_again(lab):
    checkout = lab.repository()
    work = lab.work(lab.workspace(checkout), "commit b")
    assert deliver(lab, work, checkout, advance=False, delivered=work.position.head) == []
    assert git.position(checkout) == work.start


def test_advancing_keeps_staged_changes_runs_no_hook_and_waits_for_a_lock(lab):
    checkout = lab.repository("commit a; commit b; commit gone")
    script = "echo run | tee a b d; git rm -q gone; git add .; git commit -qm run"
    work = lab.work(lab.workspace(checkout), script)
    sh(checkout, "echo mine >a; mkdir d; echo mine >d/e; git add .; touch .git/index.lock")
    hook = checkout / ".git/hooks/reference-transaction"
    hook.write_text("#!/bin/sh\nexit 1")
    hook.chmod(0o755)
    threading.Timer(0.2, (checkout / ".git/index.lock").unlink).start()
    assert deliver(lab, work, checkout) == []
    assert sh(checkout, "git ls-files; git show :a :b :d/e; cat b").split() == [
        *("a", "b", "d/e"),
        *("mine", "run", "mine"),
        "b",
    ]


def test_commits_in_a_submodule_are_restored_and_delivered_there(lab):
    checkout = lab.with_submodule()
    folder = lab.workspace(checkout)
    script = "cd lib; commit m; echo x >m; git stash -q; cd ..; git commit -qam bump"
    work = lab.work(folder, script)
    again = lab.workspace(checkout, work=work, files=lab.scan(folder))
    assert sh(again, "git status -s; git -C lib log --format=%s") == "m\nl"
    assert deliver(lab, work, checkout) == ["refs/elsabro/run/stash/0 in lib"]
    assert sh(checkout, "echo m >lib/m; git status -s; git -C lib log --format=%s") == "m\nl"


def test_a_branchs_work_passes_through_its_parent_under_one_name(lab):
    checkout = lab.repository()
    parent = lab.workspace(checkout)
    earlier = lab.work(parent, "commit p")
    work = lab.work(lab.workspace(parent), "commit c; git checkout -qb side; commit s")
    kept = git.hand_over(lab.trees, work, work.start, parent, "run/Items[0]", advance=True)
    assert kept == ["refs/elsabro/run/items-0/heads/side"]
    assert deliver(lab, git.read_work(lab.trees, parent, earlier), checkout) == kept
    assert sh(checkout, f"git log --format=%s {kept[0]}") == "s\nc\np\na"


def test_a_workers_commits_move_to_another_worker_and_are_kept_in_the_checkout(lab):
    checkout = lab.repository()
    work = lab.work(lab.workspace(checkout, remote=True), "commit b")
    second = lab.workspace(checkout, remote=True)
    (second / "b").write_text("b\n")
    git.restore_work(lab.trees, second, work)
    work = lab.work(second, 'test -z "$(git status -s)"; commit c', work)
    kept = git.hand_over(lab.trees, work, git.position(checkout), checkout, "run", advance=True)
    log = sh(
        checkout, f"git fsck --no-dangling; git log --format=%s {kept[0]}; git log --format=%s"
    )
    assert log == "c\nb\nThe files at the start\na"


def test_a_pack_larger_than_one_piece_arrives_whole(lab):
    checkout = lab.repository()
    folder = lab.workspace(checkout)
    (folder / "big").write_bytes(os.urandom(3 * 2**19))
    work = lab.work(folder, "git add big; git commit -qm big")
    git.import_objects(lab.trees, work, checkout)
    sh(checkout, f"git show {work.position.head}:big | cmp - {folder}/big")


def test_commits_that_reach_outside_the_project_are_kept_and_the_branch_stays(lab):
    checkout = lab.repository(
        "mkdir app; commit app/a; commit b; git tag up; git reset -q --hard @~"
    )
    work = lab.work(lab.workspace(checkout / "app"), "git merge -q up")
    assert deliver(lab, work, checkout / "app") == ["refs/elsabro/run/heads/main"]
    assert sh(checkout, "git status -s; git log --format=%s") == "app/a"


DELIVER = """
import pathlib, pickle, sys
from elsabro.store import blobs
from elsabro.store.sqlite import SqliteDatabase
from elsabro.workspace import git, objects, trees
store, checkout, work = pickle.load(sys.stdin.buffer)
stored = trees.Trees(objects.Objects(SqliteDatabase(store, "blobs", blobs.MIGRATIONS)))
git.hand_over(stored, work, work.start, checkout, "run", advance=True)
"""


@pytest.mark.parametrize("survives", [True, False], ids=["git goes on", "git never starts"])
@pytest.mark.parametrize(
    "moment", ["index-pack", "update-index", "update-ref*refs/heads/", "update-ref*refs/elsabro/"]
)
def test_a_delivery_that_is_killed_is_finished_by_the_next(lab, moment, survives):
    checkout = lab.repository()
    work = lab.work(lab.workspace(checkout), "commit b; git checkout -qb side; commit s")
    wrapper = lab.root / "bin/git"
    wrapper.parent.mkdir()
    wrapper.write_text(f"""#!/bin/sh
        case "$*" in *{moment}*) kill -9 $PPID; {":" if survives else "exit"};; esac
        exec {shutil.which("git")} "$@"
    """)
    wrapper.chmod(0o755)
    killed = subprocess.run(
        [sys.executable, "-c", DELIVER],
        input=pickle.dumps((lab.root, checkout, work)),
        env=os.environ | {"PATH": str(wrapper.parent)},
    )
    assert killed.returncode == -signal.SIGKILL
    assert deliver(lab, work, checkout) == ["refs/elsabro/run/heads/side"]
    assert sh(checkout, f"git status -s; git log --format=%s; {KEPT}").split("\n") == [
        *(" D b", "b", "a"),
        "refs/elsabro/run/heads/side s",
    ]

"""Repositories that need a recent git, or Git LFS."""

import os
import shutil

import pytest

from elsabro.model.workspaces import GitPosition
from elsabro.workspace import git
from elsabro.workspace.trees import Content
from support.git import sh

pytestmark = pytest.mark.needs("recent-git")


@pytest.fixture(autouse=True)
def recent_git(clean_environment, monkeypatch):
    programs = os.path.dirname(os.path.realpath(shutil.which("recent-git")))
    monkeypatch.setenv("PATH", programs, prepend=os.pathsep)


def test_a_reftable_repository_is_read_borrowed_and_delivered_to(lab):
    checkout = lab.repository("git checkout -qb trunk", options="--ref-format=reftable")
    assert git.position(checkout) == GitPosition(None, "trunk")
    sh(checkout, "commit a; git tag v1")
    start, folder = git.position(checkout), lab.workspace(checkout)
    assert sh(folder, "git log --format=%H%d") == f"{start.head} (HEAD -> trunk, tag: v1)"

    work = lab.work(folder, "commit b; git checkout -qb side; commit s")
    kept = git.hand_over(lab.trees, work, start, checkout, "run", advance=True)
    assert sh(checkout, f"git log --format=%s; git log -1 --format=%s {kept[0]}") == "b\na\ns"
    sh(checkout, f"echo other >s; git add .; git commit -qm s; git cherry-pick {kept[0]} || true")
    assert git.position(checkout).operation == "cherry-pick"


def test_large_files_keep_their_contents_on_every_way_in_and_out(lab):
    checkout = lab.repository(
        "git lfs install; git lfs track '*.bin'; chmod a+r .gitattributes; git add .; commit a.bin"
    )
    start, files = git.position(checkout), lab.scan(checkout)
    assert git.tree_of_commit(lab.trees, checkout, start.head, files, None, 1000) == files

    folder = lab.workspace(checkout)
    assert sh(folder, "git status -s; rm a.bin; git checkout -q a.bin; cat a.bin") == "a.bin"
    work = lab.work(folder, "git checkout -qb side; commit b.bin")
    shutil.rmtree(folder)
    (side,) = git.hand_over(lab.trees, work, start, checkout, "run", advance=True)
    edited = lab.trees.edit(files, {"a.bin": Content(b"x" * 5000)})
    commit, _ = git.commit_work(
        lab.trees, checkout, base=start.head, origin=files, files=edited, parents=[], message="m"
    )
    assert sh(checkout, f"git show {commit}:a.bin").endswith("size 5000")
    assert sh(checkout, f"git cat-file --filters {commit}:a.bin") == "x" * 5000
    assert sh(checkout, f"git status -s; git cat-file --filters {side}:b.bin") == "b.bin"

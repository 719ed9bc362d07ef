"""Commits become trees and trees become commits, and the checkout is never touched."""

import pytest

from elsabro.model.workspaces import GitPosition
from elsabro.workspace import git
from elsabro.workspace.trees import Content
from support.git import contents, sh

CONVERTING = r"""
    printf '*.bat eol=crlf\n*.up filter=up\n' >.gitattributes
    echo 'tr "$1" "$2"' >convert
    git config filter.up.smudge 'sh convert a-z A-Z'; git config filter.up.clean 'sh convert A-Z a-z'
    mkdir -p app/deep; cd app; printf 'x\r\n' >x.bat; echo LOUD >y.up; echo z >deep/z
    echo run >tool; chmod +x tool; ln -s tool link; cd ..; git add .; git commit -qm first
"""


def tree_at(lab, checkout, ref="HEAD", known=None, limit=1000):
    commit = git.resolve(checkout, ref)
    return git.tree_of_commit(lab.trees, checkout, commit, lab.scan(checkout), known, limit)


def commit_edits(lab, checkout, edits, **given):
    origin, head = lab.scan(checkout), git.resolve(checkout, "HEAD")
    files = lab.trees.edit(origin, edits)
    options = {"base": head, "parents": [head], "message": "Work"} | given
    return git.commit_work(lab.trees, checkout, origin=origin, files=files, **options)


@pytest.mark.parametrize("project", [".", "app"])
def test_a_commits_tree_is_what_a_clean_checkout_holds(lab, project):
    top = lab.repository(CONVERTING)
    checkout = top / project
    clean = lab.scan(checkout)
    sh(top, "echo '* -text -filter' >app/.gitattributes; git rm -q app/tool; git add .")
    before = contents(top)
    assert tree_at(lab, checkout) == clean
    assert contents(top) == before


@pytest.mark.parametrize(
    "change",
    [
        "git rm -rq app/deep; commit new",
        "git rm -rq app/deep; commit app/deep",
        "rm app/tool; mkdir app/tool; commit app/tool/inner",
        "echo '*.bat eol=lf' >.gitattributes",
        "seq 1000 >app/deep/z",
    ],
)
def test_a_tree_read_by_difference_is_the_one_read_in_full(lab, change):
    checkout = lab.repository(f"{CONVERTING}\n{change}; git commit -qam next --allow-empty")
    sh(checkout, "git tag first $(git rev-list --max-parents=0 HEAD)")
    for old, new in (("first", "HEAD"), ("HEAD", "first")):
        known = git.resolve(checkout, old), tree_at(lab, checkout, old)
        assert tree_at(lab, checkout, new, known) == tree_at(lab, checkout, new)


def test_files_above_the_limit_are_named_as_excluded(lab):
    checkout = lab.repository("commit a; seq 1000 >big; git add big; git commit -qm big")
    tree = tree_at(lab, checkout)
    assert lab.trees.changed_files(None, tree) == ["a"]
    assert [path for path, _ in lab.trees.snapshot(tree).excluded] == [b"big"]


def test_a_submodule_is_read_at_the_commit_that_is_recorded_for_it(lab):
    checkout = lab.with_submodule()
    sh(checkout, "cd lib; commit newer")
    files = tree_at(lab, checkout)
    assert lab.trees.changed_files(None, files) == [".gitmodules", "a", "lib/l"]
    start = GitPosition(git.resolve(checkout, "HEAD"), "new")
    assert sh(lab.workspace(checkout, start=start, files=files), "git status -s") == ""


def test_a_commit_holds_the_changes_as_git_add_would_make_them(lab):
    top = lab.repository(f"{CONVERTING}\ngit config commit.gpgSign true; echo mine >app/untracked")
    edits = {
        "new.bat": Content(b"n\r\n"),
        "y.up": Content(b"LOUDER\n"),
        "deep": Content(b"file\n", 0o755),
        "link": None,
    }
    look = "git status -s; git for-each-ref; cksum .git/index"
    before = sh(top, look)
    commit, left_out = commit_edits(lab, top / "app", edits)
    assert (sh(top, look), left_out) == (before, [])
    assert sh(top, f"git show --format='%an %s' --name-status {commit}").split() == [
        *("test", "Work", "A", "app/deep", "D", "app/deep/z", "D", "app/link"),
        *("A", "app/new.bat", "M", "app/y.up"),
    ]
    blobs = f"git cat-file -s {commit}:app/new.bat; git cat-file -p {commit}:app/y.up"
    assert sh(top, blobs) == "2\nlouder"
    assert sh(top, f"git ls-tree {commit} app/deep").startswith("100755")


def test_an_uncommitted_edit_stays_out_of_a_file_that_the_run_changed_too(lab):
    checkout = lab.repository("seq 9 >n; git add n; git commit -qm n; (echo mine; seq 9) >n")
    edited = Content((checkout / "n").read_bytes() + b"run\n")
    commit, _ = commit_edits(lab, checkout, {"n": edited})
    assert sh(checkout, f"git show {commit}:n").split() == [*"123456789", "run"]


def test_a_steps_commit_is_the_result_if_it_holds_all_the_changes(lab):
    checkout = lab.repository()
    head = git.resolve(checkout, "HEAD")
    assert commit_edits(lab, checkout, {}) == (head, [])
    work = lab.work(lab.workspace(checkout), "commit b")
    git.import_objects(lab.trees, work, checkout)
    parents = [head, work.position.head]
    edits = {"b": Content(b"b\n")}
    assert commit_edits(lab, checkout, edits, parents=parents) == (parents[1], [])
    commit, _ = commit_edits(lab, checkout, edits | {"a": None}, parents=parents)
    assert sh(checkout, f"git log -1 --format=%P {commit}") == parents[1]


def test_gitlinks_follow_the_last_parent_and_files_in_submodules_are_named(lab):
    checkout = lab.with_submodule()
    work = lab.work(lab.workspace(checkout), "(cd lib; commit m); git commit -qam bump")
    git.import_objects(lab.trees, work, checkout)
    edits = {"lib/m": Content(b"m\n"), "b": Content(b"b\n")}
    commit, left_out = commit_edits(lab, checkout, edits, parents=[work.position.head])
    assert left_out == ["lib/m"]
    assert sh(checkout, f"git rev-parse {commit}:lib") == work.nested["lib"].position.head


def test_a_user_without_an_identity_still_gets_a_commit(lab, no_identity):
    checkout = lab.repository("commit a; git config user.useConfigOnly true")
    no_identity()
    commit, _ = commit_edits(lab, checkout, {"a": None})
    assert sh(checkout, f"git log -1 --format='%an %cn' {commit}") == "elsabro elsabro"

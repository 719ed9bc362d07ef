"""Questions about commits and branches, and names that people or agents chose."""

import subprocess

import pytest

from elsabro import BadInput
from elsabro.model.workspaces import GitPosition
from elsabro.workspace import git
from support.git import contents, sh

DIVERGED = "commit a; git checkout -qb side; commit s; git checkout -q main; echo m >s; git add s; commit m"


def test_a_position_is_read_without_git(lab, monkeypatch):
    checkout = lab.repository(f"{DIVERGED}; git gc -q; git merge side || true; mkdir ignored")
    sh(checkout, "echo ignored >.gitignore")
    head = sh(checkout, "git rev-parse HEAD")
    monkeypatch.setenv("PATH", "")
    assert git.position(checkout) == GitPosition(head, "main", "merge")
    assert git.position(checkout / "ignored") is None


def test_a_ref_that_names_no_commit_is_bad_input(lab):
    checkout = lab.repository("commit a; git tag -am v v1")
    assert {git.resolve(checkout, ref) for ref in ("v1", "main", ":/a")} == {
        sh(checkout, "git rev-parse HEAD")
    }
    refs = ("nope", "--all", "^HEAD", "HEAD:a", "HEAD..HEAD", "@{u}", "", "a\0", "0" * 40)
    cases = [(checkout, ref, "UNKNOWN_REF") for ref in refs]
    cases += [
        (lab.repository("", "new"), "HEAD", "UNKNOWN_REF"),
        (lab.root, "HEAD", "NOT_A_REPOSITORY"),
    ]
    for folder, ref, code in cases:
        with pytest.raises(BadInput) as raised:
            git.resolve(folder, ref)
        assert raised.value.code == code


def test_uncommitted_changes_are_found_without_writing_the_index(lab):
    top = lab.repository("mkdir app; commit app/a; touch -t 200001010000 app/a; touch outside")
    before = contents(top)
    assert [git.has_uncommitted(folder) for folder in (top, top / "app")] == [True, False]
    assert contents(top) == before


def test_a_branch_counts_as_checked_out_in_any_worktree_also_during_a_rebase(lab):
    checkout = lab.repository(f"{DIVERGED}; git branch idle; git worktree add -q ../w side")
    sh(lab.root / "w", "git rebase main || true")
    found = [git.is_checked_out(checkout, name) for name in ("main", "side", "idle")]
    assert found == [True, True, False]


def test_a_branch_moves_only_from_where_it_is_expected(lab):
    checkout = lab.repository(DIVERGED)
    root, main, side = (git.resolve(checkout, ref) for ref in ("main~", "main", "side"))
    assert git.merge_base(checkout, main, side) == root
    assert [git.is_ancestor(checkout, a, main) for a in (root, main, side)] == [True, True, False]
    moves = [(root, None), (main, None), (main, side), (side, root)]
    assert [git.move_branch(checkout, "x/y", *move) for move in moves] == [True, False, False, True]
    assert [git.branch_tip(checkout, name) for name in ("x/y", "x")] == [side, None]
    names = ("x", "x/y", "x/y/z", "x/z", "xy")
    assert [name for name in names if git.is_free(checkout, name)] == ["x/z", "xy"]


@pytest.mark.parametrize(
    "name",
    [
        "a/b",
        "é",
        "a.b",
        "a@b",
        "-a",
        "a..b",
        "a.lock",
        "a.lock/b",
        ".a",
        "a/.b",
        "a/",
        "/a",
        "a//b",
        "a.",
        "a@{b",
        "a~",
        "a:b",
        "a\\b",
        "a*",
        "HEAD",
    ],
)
def test_branch_names_are_judged_as_git_judges_them(name):
    if subprocess.run(
        ["git", "check-ref-format", "--branch", name], capture_output=True
    ).returncode:
        with pytest.raises(BadInput, match="Git does not allow"):
            git.check_branch_name(name)
    else:
        git.check_branch_name(name)


def test_any_title_gives_a_short_valid_slug():
    titles = {
        "Fix the Café's log-in!": "fix-the-cafe-s-log-in",
        "../--.lock": "lock",
        "修复": "run",
        "x" * 99: "x" * 40,
        "word " * 99: "-".join(["word"] * 8),
    }
    assert {title: git.slug(title) for title in titles} == titles

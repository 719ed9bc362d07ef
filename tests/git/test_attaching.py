"""Git behaves in a workspace as in the checkout, and never changes the checkout's repository."""

from pathlib import Path

import pytest

from elsabro.model.workspaces import GitPosition
from elsabro.workspace import git
from support.git import contents, sh

LOOK = "git status --porcelain --branch .; git log --format='%H %D' --all; git remote"


def repositories(lab):
    return {path: data for path, data in contents(lab.root).items() if len(path.parts) > 1}


@pytest.mark.parametrize(
    ("script", "project"),
    [
        ("", "."),
        ("git checkout -q --detach; git pack-refs --all", "."),
        ("git update-index --split-index", "."),
        ("git worktree add -q ../linked", "../linked"),
        ("git clone -q --depth 1 file://$PWD ../shallow", "../shallow"),
        ("git clone -q --shared . ../shared", "../shared"),
        (
            "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../p",
            "../p",
        ),
        ("git sparse-checkout set --sparse-index app", "."),
        ("git sparse-checkout set app", "app"),
        ("git init -q --object-format=sha256 ../long; cd ../long; commit a", "../long"),
        ("git init -q ../unborn", "../unborn"),
        ("", "app"),
    ],
)
def test_git_answers_as_in_the_checkout_and_commits_reach_it_only_by_delivery(lab, script, project):
    top = lab.repository(f"mkdir app other; commit app/a; git tag v1; commit other/b; {script}")
    checkout = (top / project).resolve()
    sh(checkout, "echo s >staged; git add staged; echo u >untracked")
    start, before = git.position(checkout), repositories(lab)
    folder = lab.workspace(checkout)
    assert git.position(folder) == start
    assert sh(folder, LOOK) == sh(checkout, LOOK)
    assert git.read_work(lab.trees, folder, None) is None

    work = lab.work(folder, "git add -A; git commit -qm all; git config a.b c; git gc -q")
    assert sh(folder, "git show --format= --name-only --relative") == "staged\nuntracked"
    assert before.items() <= repositories(lab).items()

    again = lab.workspace(checkout, work=work)
    assert sh(again, "git status --porcelain; git rev-parse HEAD") == work.position.head
    assert git.hand_over(lab.trees, work, start, checkout, "run", advance=True) == []
    assert sh(checkout, "git status --porcelain; git fsck --no-dangling; git rev-parse HEAD") == (
        work.position.head
    )


def test_settings_that_depend_on_the_checkouts_place_hold_in_the_workspace(lab, no_identity):
    checkout = lab.repository(r"""
        git init -q --bare ../upstream; git remote add origin ../upstream
        git config --global user.name Home; git config --global user.email home@example.invalid
        git config --global "includeIf.gitdir:$PWD/.path" work
        git config -f ~/work user.email work@example.invalid; git config -f ~/work alias.st status
        git config include.path ../../shared; git config -f ../shared 'odd.a "b".c' 'x\y "z" #'
        echo '*.log' >.git/info/exclude
        printf '#!/bin/sh\necho hooked >>"$1"' >.git/hooks/commit-msg; chmod +x .git/hooks/*-msg
        commit a
    """)
    no_identity()
    folder = lab.workspace(checkout)
    sh(folder, "commit b; touch x.log; git push -q origin HEAD:pushed")
    assert sh(folder, "git log -1 --format='%an %ae %s'") == "Home work@example.invalid b hooked"
    assert sh(folder, "git st --porcelain; git config 'odd.a \"b\".c'") == 'x\\y "z" #'
    assert sh(lab.root / "upstream", "git log -1 --format=%s pushed") == "b hooked"


def test_a_workspace_begins_at_its_start_though_the_checkout_has_moved_on(lab):
    checkout = lab.repository("commit a; git branch night")
    start, files = GitPosition(git.resolve(checkout, "HEAD"), "night/one"), lab.scan(checkout)
    sh(checkout, "commit b; echo c >c; git add c; git stash -q")
    folder = lab.workspace(checkout, start=start, files=files)
    assert git.position(folder) == start
    assert sh(folder, "git status --porcelain; git stash list; git log -1 --format=%s main") == "b"


def test_a_project_beneath_the_top_keeps_the_rules_from_above_and_deletes_nothing_else(lab):
    top = lab.repository("mkdir -p 'a [b]/c'; commit 'top'; echo '*.log' >.gitignore")
    checkout = top / "a [b]/c"
    sh(checkout, "commit x")
    assert git.path_in_repository(checkout) == Path("repo/a [b]/c")
    folder = lab.workspace(checkout, start=GitPosition(git.resolve(checkout, "HEAD"), "new"))
    sh(
        folder,
        "touch y z.log; git add -A; git commit -qam y; git checkout -q main; git checkout -q -",
    )
    assert sh(folder, "git status --porcelain; git ls-tree -r --full-tree --name-only HEAD") == (
        "a [b]/c/x\na [b]/c/y\ntop"
    )
    git.detach(lab.home_of(folder), folder)
    assert {path.name for path in contents(lab.home_of(folder))} == {"x", "y", "z.log"}


def test_submodules_and_nested_repositories_answer_for_themselves_until_detached(lab):
    checkout = lab.with_submodule()
    sh(checkout, "echo edit >lib/l; git init -q deep/er; cd deep/er; commit n")
    folder = lab.workspace(checkout)
    look = (
        "git status -s; git -C lib status -sb; git -C deep/er log --oneline; git submodule status"
    )
    assert sh(folder, look) == sh(checkout, look)

    sh(folder, "git init -q made; rm -rf .git")
    git.detach(lab.home_of(folder), folder)
    assert list(folder.rglob(".git")) == [folder / "made/.git"]
    assert list(lab.home_of(folder).iterdir()) == [folder]


def test_a_submodule_that_a_step_initialised_is_left_without_a_broken_link(lab):
    checkout = lab.with_submodule()
    sh(checkout, "git submodule -q deinit lib; git submodule -q init lib")
    folder = lab.workspace(checkout)
    sh(folder, "git -c protocol.file.allow=always submodule -q update --init")
    git.detach(lab.home_of(folder), folder)
    assert not list(folder.rglob(".git"))


def test_hidden_paths_stay_out_of_status_even_if_they_are_tracked(lab):
    checkout = lab.repository("commit a; commit big")
    folder = lab.workspace(checkout, hidden=["big", "a link*"])
    assert sh(folder, "rm big; touch 'a link*' 'a link2'; git status -s") == '?? "a link2"'


def test_outside_git_the_same_files_give_the_same_commit(lab):
    checkout = lab.root / "plain"
    sh(lab.root, "mkdir plain; echo a >plain/a")
    assert (git.position(checkout), git.path_in_repository(checkout)) == (None, Path("plain"))
    first = lab.workspace(checkout)
    sh(checkout, "git config --global core.autocrlf true; mkdir -p ~/.config/git")
    second = lab.workspace(checkout)
    assert git.position(first) == git.position(second)
    assert sh(first, "git status -s; git log --format=%at") == "946684800"
    work = lab.work(first, "commit b")
    assert git.hand_over(lab.trees, work, None, checkout, "run", advance=True) == []


def test_without_git_a_workspace_has_no_repository(lab, monkeypatch):
    checkout = lab.repository()
    monkeypatch.setenv("PATH", "")
    folder = lab.workspace(checkout)
    assert list(folder.iterdir()) == [folder / "a"]
    assert git.read_work(lab.trees, folder, None) is None


def test_a_new_branch_begins_without_what_the_user_has_staged(lab):
    checkout = lab.repository()
    start, files = GitPosition(git.resolve(checkout, "HEAD"), "new"), lab.scan(checkout)
    sh(checkout, "echo mine | tee a b; git add .")
    assert sh(lab.workspace(checkout, start=start, files=files), "git status -sb") == "## new"


def test_detaching_follows_no_link_that_a_step_left(lab):
    checkout = lab.with_submodule()
    folder = lab.workspace(checkout)
    before = contents(checkout)
    for replaced, target in ((folder / "lib", checkout / "lib"), (folder, checkout)):
        sh(lab.root, f"rm -rf {replaced}; ln -s {target} {replaced}")
        git.detach(lab.home_of(folder), folder)
    assert contents(checkout) == before


@pytest.mark.parametrize("whole", [True, False], ids=["the commit's files", "the checkout's files"])
def test_a_sparse_checkouts_workspace_neither_loses_nor_misses_files(lab, whole):
    checkout = lab.repository("mkdir in out; commit in/a; commit out/b")
    start, files = GitPosition(git.resolve(checkout, "HEAD"), "new"), lab.scan(checkout)
    sh(checkout, "git sparse-checkout set --sparse-index in")
    folder = lab.workspace(checkout, start=start, files=files if whole else None)
    assert sh(folder, "git status -s; git reset -q --hard; git status -s") == ""
    assert (folder / "out/b").exists() == whole


def test_a_step_that_shadows_a_branch_or_begins_anew_is_restored(lab):
    checkout = lab.repository("commit a; git branch fix")
    work = lab.work(
        lab.workspace(checkout), "git branch -qm fix fix/it; git switch -q --orphan new"
    )
    folder = lab.workspace(checkout, work=work)
    assert (
        sh(folder, "git branch --format='%(refname:short)'; git status -s") == "fix/it\nmain\n?? a"
    )
    assert git.position(folder) == GitPosition(None, "new")

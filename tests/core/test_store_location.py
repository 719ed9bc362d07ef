"""In a git repository each project's store lies in git's folder, and an older one is moved there."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import apsw
import pytest

import elsabro
from support.checkpoints import store_folder

OLD = ".planning/checkpoints"


async def flow(ctx):
    await ctx.shell("true")


async def run_in(folder, **options):
    async with elsabro.open(folder, **options) as project:
        return (await project.run(flow)).id


async def runs_in(folder):
    async with elsabro.open(folder, create=False) as project:
        return [run.id for run in await project.runs()]


def commit_all(workspace):
    workspace.write("sub/kept.txt", "x")
    workspace.git("init", "-q")
    workspace.git("add", "-A")
    workspace.git("commit", "-qm", "first")


@pytest.fixture
def repository(workspace):
    (workspace / ".planning").rmdir()
    commit_all(workspace)
    return workspace


async def test_a_run_leaves_nothing_in_the_checkout_and_a_reader_nothing_at_all(repository):
    assert await runs_in(repository.root) == []
    assert not (repository / ".git/elsabro").exists()
    run = await run_in(repository / "sub")
    assert sorted(os.listdir(repository.root)) == [".git", "sub"]
    assert (repository / ".git/elsabro/store").stat().st_mode & 0o777 == 0o700
    repository.git("clean", "-ffdx")
    assert await runs_in(repository.root) == [run]


async def test_a_moved_repository_keeps_its_store_and_a_copy_has_its_own(repository, tmp_path):
    first = await run_in(repository.root)
    moved = repository.root.rename(tmp_path / "moved")
    copy = shutil.copytree(moved, tmp_path / "copy")
    second = await run_in(copy)
    assert (await runs_in(moved), await runs_in(copy)) == ([first], [second, first])


async def test_a_project_beneath_the_top_has_its_own_store_whatever_it_is_called(repository):
    (repository / "sub/.planning").mkdir()
    (repository / "other/.planning").mkdir(parents=True)
    top, sub, _ = [await run_in(repository / name) for name in ("", "sub", "other")]
    repository.git("clean", "-fdx")
    assert await runs_in(repository / "sub") == [sub]
    for old, new in (("sub", "renamed"), ("renamed", "other")):
        repository.git("mv", old, new)
        assert await runs_in(repository / new) == [sub]
    assert await runs_in(repository.root) == [top]


async def test_a_linked_worktree_has_its_own_store_which_outlives_it(repository, tmp_path):
    linked, moved = tmp_path / "linked", tmp_path / "moved"
    repository.git("worktree", "add", linked)
    main, run = await run_in(repository.root), await run_in(linked)
    assert await runs_in(shutil.copytree(linked, tmp_path / "copy")) == []
    repository.git("worktree", "move", linked, moved)
    assert await runs_in(moved) == [run]
    repository.git("worktree", "remove", moved)
    repository.git("worktree", "prune")
    repository.git("worktree", "add", moved, "linked")
    assert (await runs_in(repository.root), await runs_in(moved)) == ([main], [run])


async def test_a_submodule_has_its_own_store(repository, tmp_path):
    library = shutil.copytree(repository.root, tmp_path / "library")
    repository.git("-c", "protocol.file.allow=always", "submodule", "add", library, "lib")
    run = await run_in(repository / "lib")
    assert (await runs_in(repository.root), await runs_in(repository / "lib")) == ([], [run])
    assert list(repository.root.glob(".git/modules/lib/elsabro/*/runs.db"))
    assert repository.git("-C", "lib", "status", "--porcelain", "--ignored") == ""


async def test_a_fork_does_not_inherit_the_store_of_a_deleted_one(repository):
    async with elsabro.open(repository.root) as project:
        await project.run(flow)
        checkpoint = (await project.checkpoints.list())[0].checkpoint_id
        for _ in range(2):
            forked = await project.checkpoints.fork(checkpoint, into=repository / "fork")
            [run] = await runs_in(repository / "fork")
            assert run in repr(forked)
            shutil.rmtree(repository / "fork")


async def test_a_directory_that_the_user_set_stays(repository):
    repository.configure(checkpointing={"storage": {"directory": OLD}})
    run = await run_in(repository.root)
    assert await runs_in(repository.root) == [run]
    assert (repository / OLD / "runs.db").exists()
    assert not (repository / ".git/elsabro").exists()


@pytest.mark.parametrize("rules", [None, "notes/\n", "no newline"])
async def test_git_init_moves_the_store_and_only_the_user_s_ignore_rules_stay(workspace, rules):
    if rules:
        workspace.write(".planning/.gitignore", rules)
    run = await run_in(workspace.root)
    workspace.git("init", "-q")
    assert await runs_in(workspace.root) == [run]
    assert (workspace / ".git/elsabro/store/runs.db").exists()
    left = {path.name: path.read_text() for path in workspace.root.glob(".planning/*")}
    assert left == ({".gitignore": rules} if rules else {})
    assert (workspace / ".planning").exists() == bool(rules)


async def test_a_move_leaves_a_committed_ignore_file_alone(workspace):
    workspace.write(".planning/.gitignore", "notes/\n")
    run = await run_in(workspace.root)
    commit_all(workspace)
    assert await runs_in(workspace.root) == [run]
    assert workspace.git("status", "--porcelain", "--ignored") == ""


async def test_a_store_is_used_where_it_is_until_its_last_user_has_gone(workspace):
    async with elsabro.open(workspace.root) as project:
        workspace.git("init", "-q")
        first = await run_in(workspace.root)
        second = (await project.run(flow)).id
    # A plain connection is all that a process of the first release holds.
    code = "import apsw, sys; db = apsw.Connection(sys.argv[1]); db.pragma('schema_version')\n"
    stranger = workspace.python("-c", code + "print(flush=True); input()", f"{OLD}/runs.db")
    stranger.stdout.readline()
    assert await runs_in(workspace.root) == [second, first]
    assert not store_folder(workspace).exists()
    stranger.kill()
    stranger.wait()
    assert await runs_in(workspace.root) == [second, first]
    assert os.listdir(workspace.root) == [".git"]


@pytest.mark.parametrize("file_systems", ["one", "two"])
async def test_a_kill_at_any_step_of_the_move_loses_nothing(workspace, tmp_path, file_systems):
    async with elsabro.open(workspace.root) as project:
        run = await project.run(flow)
        # As a killed owner leaves it, with all that it recorded still in the log.
        template = shutil.copytree(workspace.root, tmp_path / "template")
    workspace.git("init", "-q", "--template=", template)
    script = Path(__file__).with_name("kill_the_move.py")
    killer = workspace.python(script, template, tmp_path / "killed", file_systems)
    said = killer.communicate()
    assert killer.returncode == 0, said
    projects = list((tmp_path / "killed").iterdir())
    assert len(projects) > (10 if file_systems == "one" else 40)
    for root in projects:
        assert await runs_in(root) == [run.id]
        assert (os.listdir(root), os.listdir(root / ".git/elsabro")) == ([".git"], ["store"]), root
        with closing(apsw.Connection(str(root / ".git/elsabro/store/blobs.db"))) as blobs:
            assert blobs.execute("SELECT count(*) FROM blobs").get > 0

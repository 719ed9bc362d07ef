"""What a branch finds in its copy, and what comes back from it."""

import os
import sys

import pytest

import elsabro
from support.isolation import (
    AGENTS,
    LINES,
    agent,
    commit,
    copies,
    flow,
    folder_of,
    gate,
    lines_with,
    once_there,
    parallel,
    phase,
    put,
)


async def beside_another(project, workspace, script, status="COMPLETE", **config):
    """Run a script in a copy, and return what it printed."""
    group = parallel(agent("it", script), agent("other", "true"))
    run = await project.run(flow(workspace, group, **config))
    assert run.status == status, run.error
    return run.nodes["it"].output.strip() if status == "COMPLETE" else run


async def test_writers_work_at_once_apart_and_their_edits_merge(project, workspace, tmp_path):
    workspace.write("a.txt", LINES.replace("\n", "\r\n").encode())
    workspace.write("gone/old.txt", "old")

    def writer(me, other, script):
        meet = f"touch {me} {tmp_path / me}; {once_there(tmp_path / other)}"
        return agent(me, f"{meet} test ! -e {other}; {script}")

    one = writer("one", "two", "sed s/2/two/ a.txt > b; mv b a.txt; rm -r gone; ln -s a.txt link")
    two = writer("two", "one", "sed s/4/four/ a.txt > b; mv b a.txt; chmod 700 a.txt; mkdir empty")
    run = await project.run(flow(workspace, parallel(one, two)))
    assert (run.status, copies()) == ("COMPLETE", [])
    merged = lines_with(l2="line two", l4="line four").replace("\n", "\r\n")
    assert (workspace / "a.txt").read_bytes() == merged.encode()
    assert (workspace / "a.txt").stat().st_mode & 0o777 == 0o700
    assert os.readlink(workspace / "link") == "a.txt"
    assert set(os.listdir(workspace.root)) == {".planning", "a.txt", "empty", "link", "one", "two"}


async def test_a_copy_holds_the_work_of_its_needs(project, workspace):
    nodes = agent("a", "echo a > a"), agent("b", "true"), agent("c", "cat a; pwd", needs=["a"])
    said, where = (await project.run(flow(workspace, parallel(*nodes)))).nodes["c"].output.split()
    assert said == "a"
    assert not where.startswith(str(workspace.root))


async def test_branches_that_opt_out_share_the_runs_workspace(project, workspace):
    shared = parallel(agent("c", "pwd"), agent("d", "pwd"), id="shared", isolation="none")
    run = await project.run(flow(workspace, shared, gate("hold")))
    assert {run.nodes[id].output.strip() for id in "cd"} == {run.workspace.path}


@pytest.mark.parametrize("mode", ["isolated", "inPlace"])
async def test_a_readers_commands_work_in_a_copy_that_is_thrown_away(project, workspace, mode):
    workspace.write("a.txt", "old\n")
    commit(workspace)
    reader = agent("reader", "cat a.txt; git checkout -q a.txt; touch junk", agent="reader")
    run = await project.run(flow(workspace, agent("w", "echo new > a.txt"), reader), mode=mode)
    assert (run.status, run.nodes["reader"].output.strip(), copies()) == ("COMPLETE", "new", [])
    assert workspace.git("status", "--short") == " M a.txt\n"


@pytest.mark.parametrize("linked", [False, True], ids=["repository", "git worktree"])
async def test_git_works_in_a_copy_and_its_commits_are_delivered_or_kept(
    workspace, monkeypatch, linked
):
    workspace.write("a.txt", LINES)
    commit(workspace)
    if linked:
        workspace.git("worktree", "add", "-q", "../linked")
        workspace.root = workspace.root.with_name("linked")
    workspace.write("staged", "s")
    workspace.git("add", "staged")
    workspace.write("a.txt", lines_with(l1="uncommitted"))
    monkeypatch.setenv("GIT_DIR", workspace.git("rev-parse", "--absolute-git-dir").strip())
    script = """touch new; git status --short; git diff | grep '^+u'; git log --format=%s
        git add -A; git commit -qm mine; git branch other; echo x > x; git stash -qu"""
    async with elsabro.open(workspace.root) as project:
        said = await beside_another(project, workspace, script)
    assert said.splitlines() == ["M a.txt", "A  staged", "?? new", "+uncommitted", "start"]
    assert workspace.git("log", "--format=%s").split() == ["mine", "start"]
    assert workspace.git("status", "--short") == workspace.git("stash", "list") == ""
    assert "other" not in workspace.git("branch")
    (stash,) = workspace.git(
        "for-each-ref", "--format=%(refname)", "refs/elsabro/**/stash/*"
    ).split()
    assert workspace.git("show", f"{stash}^3:x") == "x\n"
    assert (workspace / "new").exists()


async def test_in_a_part_of_a_repository_git_works_and_outer_ignore_rules_hold(project, workspace):
    workspace.write("a.txt", LINES)
    workspace.write("../.gitignore", "*.pyc\n")
    workspace.git("init", "-q", "..")
    workspace.git("add", "a.txt")
    script = put(1, "new") + "git diff --name-only; touch a.pyc"
    assert await beside_another(project, workspace, script) == "workspace/a.txt"
    assert not (workspace / "a.pyc").exists()


async def test_links_are_there_but_are_never_merged(project, workspace):
    workspace.write(".gitignore", ".venv/\n")
    workspace.write(".venv/tool", "tool")
    workspace.write("node_modules/not-ignored", "kept")
    commit(workspace)
    script = "cat .venv/tool node_modules/*; test -L .venv; rm node_modules; mkdir node_modules; touch node_modules/x"
    config = {"workspace": {"link": [".venv", "node_modules"]}}
    assert await beside_another(project, workspace, script, config=config) == "toolkept"
    assert os.listdir(workspace / "node_modules") == ["not-ignored"]
    assert not (workspace / ".venv").is_symlink()


async def test_setup_runs_in_each_copy_and_what_it_writes_is_not_merged(project, workspace):
    config = {"workspace": {"setup": "pwd > made"}}
    group = parallel(agent("a", 'test "$(cat made)" = "$PWD"; touch a'), agent("b", "test -e made"))
    path = flow(workspace, group, config=config)
    assert (await project.run(path)).status == "COMPLETE"
    assert set(os.listdir(workspace.root)) == {".planning", "a"}


async def test_a_failed_setup_fails_the_branch_and_resume_tries_again(project, workspace, tmp_path):
    config = {"workspace": {"setup": ["cat", str(tmp_path / "ready")]}}
    run = await beside_another(project, workspace, "touch a", "FAILED", config=config)
    assert "workspace.setup exited with 1" in run.error.message
    assert copies() == []
    (tmp_path / "ready").touch()
    assert (await project.resume(run.id)).status == "COMPLETE"
    assert (workspace / "a").exists()


HOOK = """
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "hooked":
            return importlib.util.spec_from_file_location(name, {origin!r})
sys.meta_path.append(Finder)
"""


async def test_python_imports_the_copys_sources_under_an_editable_install(
    project, workspace, tmp_path
):
    workspace.write(".gitignore", ".venv\n__pycache__\n")
    for package in ("src/pathed", "lib/hooked"):
        workspace.write(f"{package}/__init__.py", "from .inner import *")
        workspace.write(f"{package}/inner.py", "WHERE = 'workspace'")
    workspace.python("-m", "venv", "--without-pip", ".venv").communicate()
    (site,) = (workspace / ".venv").glob("lib/*/site-packages")
    (site / "editable.pth").write_text(f"{workspace / 'src'}\nimport hook\n")
    (site / "hook.py").write_text(HOOK.format(origin=str(workspace / "lib/hooked/__init__.py")))
    # It goes before the standard library, where a system's Python has a `sitecustomize` too.
    (tmp_path / "sitecustomize.py").write_text("print('own')")
    place = "sys.path.index(os.path.dirname(os.__file__))"
    (site / "own.pth").write_text(f"import os, sys; sys.path.insert({place}, {str(tmp_path)!r})")
    script = """echo "WHERE = 'copy'" | tee src/pathed/inner.py > lib/hooked/inner.py"""
    test = ".venv/bin/python -c 'import pathed, hooked; print(pathed.WHERE, hooked.WHERE)'"
    branch = phase("it", agent("edit", script), {"id": "test", "type": "shell", "run": test})
    run = await project.run(flow(workspace, parallel(branch, agent("other", "true"))))
    assert run.nodes["test"].output["stdout"].split() == ["own", "copy", "copy"]


async def test_a_file_that_a_branch_only_has_ignored_is_not_deleted(project, workspace):
    workspace.write("data/precious", "mine")
    workspace.write("junk", "junk")
    await beside_another(project, workspace, "printf 'data\\njunk\\n' > .gitignore; rm junk")
    assert (workspace / "data/precious").read_text() == "mine"
    assert not (workspace / "junk").exists()


async def test_files_too_large_for_a_checkpoint_are_moved_over(project, workspace):
    workspace.write("grows", "small")
    config = {"workspace": {"maxFileBytes": 100}}
    await beside_another(project, workspace, "mkdir d; seq 99 | tee grows > d/big", config=config)
    assert len((workspace / "d/big").read_text()) == len((workspace / "grows").read_text()) > 100
    assert copies() == []


@pytest.mark.parametrize("script", ["echo theirs > big", "seq 99 > big"], ids=["small", "large"])
async def test_a_merge_never_covers_an_edit_that_no_checkpoint_holds(project, workspace, script):
    workspace.write("big", "o" * 200)
    config = {"workspace": {"maxFileBytes": 100}}
    waits = phase("waits", agent("it", script), gate("look"))
    run = await project.run(flow(workspace, parallel(waits, agent("other", "true")), config=config))
    for folder in (folder_of(run), workspace.root):
        (folder / "big").write_text("x" * 200)
    run = await project.respond(run.interrupts[0].id, "approve")
    for folder in (folder_of(run), workspace.root):
        assert run.status == "FAILED" and f"merged into {folder}" in run.error.message
        assert (workspace / "big").read_text() == (folder / "big").read_text() == "x" * 200
        (folder / "big").unlink()
        run = await project.resume(run.id)
    assert run.status == "COMPLETE"
    assert (workspace / "big").read_text()[0] in "t1"


async def test_an_inner_group_merges_into_its_parents_copy(project, workspace):
    inner = parallel(agent("a", "cat first > a"), agent("b", "touch b"), id="inner")
    check = agent("check", f"cat a; test -e b; test ! -e {workspace / 'a'}")
    outer = parallel(
        phase("p", agent("first", "echo 1 > first"), inner, check), agent("c", "touch c")
    )
    run = await project.run(flow(workspace, outer))
    assert (run.status, run.nodes["check"].output.strip()) == ("COMPLETE", "1")
    assert set(os.listdir(workspace.root)) == {".planning", "first", "a", "b", "c"}


async def test_a_mapped_item_gets_a_copy_at_its_first_writing_agent(workspace):
    calls = []

    def note(where):
        calls.append(where)
        return str(where)

    async def item(ctx, name):
        before = await ctx.step(note, ctx.cwd)
        if name != "idle":
            await ctx.agent("sh", f"touch {name}")
        return before, await ctx.step(note, ctx.cwd)

    @elsabro.flow
    async def mapped(ctx):
        places = await ctx.map(item, ["a", "b", "idle"])
        await ctx.ask(elsabro.Approval())
        return places

    async with elsabro.open(workspace.root, config={"agents": AGENTS}) as project:
        run = await project.run(mapped)
        own = run.workspace.path
        run = await project.respond(run.interrupts[0].id, "approve")
    shared = [[place == own for place in places] for places in run.output]
    assert shared == [[True, False], [True, False], [True, True]]
    assert len(calls) == 6
    assert set(os.listdir(workspace.root)) == {".planning", "a", "b"}


async def test_copies_stay_outside_a_workspace_that_holds_the_cache(
    project, workspace, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(workspace / ".cache"))
    assert not (await beside_another(project, workspace, "pwd")).startswith(f"{workspace.root}/")


async def test_isolation_works_with_checkpoints_off(project, workspace):
    await beside_another(
        project, workspace, "touch a", config={"checkpointing": {"enabled": False}}
    )
    assert (workspace / "a").exists()


async def test_git_works_beside_a_submodule_whose_files_merge(project, workspace):
    workspace.write("../library/a.txt", LINES)
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "library"]):
        workspace.git("-C", "../library", *words)
    commit(workspace)
    workspace.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "../library")
    await beside_another(project, workspace, "git status; git diff; cd library;" + put(1, "new"))
    assert (workspace / "library/a.txt").read_text() == lines_with(l1="new")
    assert (workspace / "library/.git").is_file()


async def test_a_name_that_is_not_utf_8_and_a_read_only_folder_are_no_obstacle(project, workspace):
    await beside_another(project, workspace, "mkdir d; echo x > d/$(printf '\\351'); chmod 555 d")
    assert (os.listdir(bytes(workspace / "d")), copies()) == ([b"\xe9"], [])


async def test_a_cache_folder_that_cannot_be_written_is_a_clear_error(
    project, workspace, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(workspace.write("../a-file", "")))
    run = await beside_another(project, workspace, "touch a", "FAILED")
    assert "Cannot keep a workspace" in run.error.message
    monkeypatch.delenv("XDG_CACHE_HOME")
    assert (await project.resume(run.id)).status == "COMPLETE"


async def test_a_link_that_leads_out_of_the_workspace_is_refused(project, workspace):
    group = parallel(agent("a", "touch a"), agent("b", "true"))
    with pytest.raises(elsabro.BadInput, match=r"'\.\./up'"):
        await project.run(flow(workspace, group, config={"workspace": {"link": ["../up"]}}))
    assert not (workspace / "a").exists()


async def test_edits_to_a_submodules_files_merge_whatever_the_outer_rules_ignore(
    project, workspace
):
    workspace.write(".gitignore", "lib/")
    commit(workspace)
    workspace.write("inner/lib/a.txt", LINES)
    for words in (["init", "-q"], ["add", "-A"]):
        workspace.git("-C", "inner", *words)
    await beside_another(project, workspace, "cd inner/lib;" + put(1, "new"))
    assert (workspace / "inner/lib/a.txt").read_text() == lines_with(l1="new")


async def test_an_edit_merges_although_the_branch_also_has_the_file_ignored(project, workspace):
    workspace.write("local.ini", "old")
    await beside_another(project, workspace, "echo new > local.ini; echo local.ini > .gitignore")
    assert (workspace / "local.ini").read_text() == "new\n"


async def test_a_repository_around_the_cache_has_no_say_in_a_copy(project, workspace):
    workspace.git("init", os.environ["HOME"])
    workspace.write(f"{os.environ['HOME']}/.gitignore", "*.md")
    await beside_another(project, workspace, "echo new > notes.md")
    assert (workspace / "notes.md").exists()


async def test_two_branches_that_both_import_a_module_they_edit_do_not_clash(project, workspace):
    workspace.write("a.py", LINES.replace("line ", "# "))
    importing = f"{sys.executable} -c 'import a'"
    branches = (agent(f"b{n}", put(n, f"x{n} = 1", "a.py") + importing) for n in (2, 7))
    assert (await project.run(flow(workspace, parallel(*branches)))).status == "COMPLETE"
    assert not (workspace / "__pycache__").exists()

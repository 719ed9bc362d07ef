"""Where a run works, and what its workspace holds."""

import json
import os
from pathlib import Path

import pytest

import elsabro
from support.backends import FAKE_ACP
from support.cli import Shell
from support.git import sh
from support.isolation import AGENTS, LINES, agent, flow, gate, parallel, put


def shell(id, run):
    return {"id": id, "type": "shell", "run": run}


def where():
    return str(elsabro.cwd())


async def computed(ctx, name: str):
    await ctx.agent(name, "touch made")
    return [str(ctx.cwd), await ctx.step(where)]


async def test_only_a_run_that_can_call_a_writing_agent_is_isolated(repository):
    async def mode(*nodes, **options):
        document = {"agents": AGENTS, "config": options.pop("config", {}), "nodes": nodes}
        run = await project.run(str(repository.write("../f.json", document)), **options)
        return run.workspace.mode

    reader, writer = agent("read", "true", agent="reader"), agent("write", "true")
    async with elsabro.open(repository.root, config={"agents": AGENTS}) as project:
        assert await mode(shell("sh", "true"), reader) == "inPlace"
        assert await mode(writer, mode="inPlace") == "inPlace"
        assert await mode(writer, config={"workspace": {"mode": "inPlace"}}) == "inPlace"
        assert await mode(shell("sh", "true"), mode="isolated") == "isolated"
        run = await project.run(computed, {"name": "sh"})
    assert (run.workspace.mode, run.title) == ("isolated", "sh")
    assert run.output[0] == run.output[1] != str(repository.root)
    assert (repository / "made").exists()
    with pytest.raises(elsabro.ElsabroError, match="outside a run"):
        elsabro.cwd()


def test_a_helper_in_another_module_counts_as_calling_an_agent(repository):
    repository.configure(agents=AGENTS)
    repository.write("../helpers.py", "def fix(ctx):\n    return ctx.agent('sh', 'true')\n")
    source = "from helpers import fix\nasync def main(ctx):\n    await fix(ctx)\n"
    path = repository.write("../flow.py", source)
    assert repository.json("run", f"{path}:main")["workspace"]["mode"] == "isolated"


def test_the_command_line_runs_python_steps_in_the_workspace(repository):
    source = """
        import os, elsabro

        def write():
            open("made", "w").close()
            return os.getcwd() == str(elsabro.cwd())

        async def main(ctx):
            return await ctx.step(write)
    """
    path = repository.write("../flow.py", source)
    repository.configure(workspace={"mode": "isolated"})
    run = repository.json("run", f"{path}:main")
    assert run["outputs"] is True and (repository / "made").exists()
    assert run["workspace"].keys() == {"mode", "path", "base", "branch"}


@pytest.mark.parametrize(("mode", "later"), [("isolated", "new.js"), ("inPlace", "old")])
async def test_dependencies_are_private_and_a_parallel_branch_passes_its_own_on(
    person, mode, later
):
    person.sh("mkdir -p node_modules/old; echo old > node_modules/old/index.js")
    install = "cat node_modules/old/*; rm -r node_modules/*; echo new > node_modules/new.js"
    group = parallel(agent("install", install), agent("other", put(5, "run")))
    run = await person.run(group, agent("use", "ls node_modules"), mode=mode)
    assert (run.nodes["install"].output, run.nodes["use"].output) == ("old\n", f"{later}\n")
    assert (person.sh("find node_modules -type f"), run.kept) == ("node_modules/old/index.js", [])


LISTING = "find . -name .git -prune -o -type f -print -o -empty -print | sort | xargs ls -ld | "
LISTING += "cut -c1-10; cat a.txt node_modules/*; git for-each-ref; git status -s; git config -l"


async def test_a_workspace_is_reused_and_nothing_of_one_run_is_left_for_the_next(person):
    person.sh("mkdir node_modules; echo dep > node_modules/dep.js; commit untouched")
    look = agent("look", LISTING), agent("inode", "stat -c '%i %z' untouched")
    mess = f"""
        {put(5, "run")} chmod +x a.txt; mkdir empty results __pycache__
        touch new .env results/x __pycache__/x.pyc; echo patched >> node_modules/dep.js
        git init -q nested; git config user.left behind; git branch side; git add new
    """
    first = await person.run(*look, agent("mess", mess), gate("gate"))
    await person.project.cancel(first.id)
    person.sh("git for-each-ref --format='delete %(refname)' refs/elsabro | git update-ref --stdin")
    second = await person.run(*look)
    assert second.nodes["inode"].output == first.nodes["inode"].output
    assert second.nodes["look"].output == first.nodes["look"].output.replace(first.id, second.id)

    kept = Path((await person.project.status(first.id)).kept[-1].folder)
    assert (kept / ".env").exists() and not (kept / "__pycache__").exists()
    config = {"checkpointing": {"storage": {"retentionDays": 1e-9}}}
    async with elsabro.open(person.workspace.root, config=config) as project:
        await project.checkpoints.prune(force=True)
    assert not kept.exists() and not [*Path.home().rglob("untouched")]


async def test_a_reader_that_runs_commands_cannot_change_the_result(person):
    review = agent("review", "git checkout -q a.txt; touch notes", agent="reader")
    await person.run(agent("edit", put(5, "run")), review)
    assert person.sh("git status -s") == " M a.txt"


async def test_doctor_and_a_failed_command_name_the_ignored_paths_that_are_lacking(person):
    person.sh("mkdir -p node_modules results api; touch .env api/.env results/x node_modules/x")
    person.sh("echo /.env > .worktreeinclude")
    run = await person.run(shell("test", "cat .env api/.env"), mode="isolated")
    report = await Shell().json("-C", person.workspace.root, "doctor")
    [check] = [check for check in report["checks"] if check["name"] == "workspaces"]
    assert ": api/.env, results." in run.error.hint and ": api/.env, results." in check["message"]

    os.renames(person.workspace / "api/.env", Path(run.workspace.path, "api/.env"))
    assert (await person.project.resume(run.id)).status == "COMPLETE"
    assert person.read("a.txt") == LINES


async def test_what_a_step_writes_beside_a_project_in_a_subfolder_is_kept(repository):
    sh(repository.root, "mkdir -p app/.planning lib; commit app/x; commit lib/y; commit lib/z")
    script = "echo run >> x; mkdir ../lib; git show HEAD:lib/y > ../lib/y; echo run > ../lib/z"
    async with elsabro.open(repository / "app") as project:
        run = await project.run(flow(repository, agent("edit", script)))
    [kept] = run.kept
    assert (kept.files, Path(kept.folder, "lib/z").read_text()) == (["lib/z"], "run\n")
    assert sh(repository.root, "git status -s") == " M app/x"


async def test_an_editing_tool_reaches_neither_the_checkout_nor_another_workspace(person, tmp_path):
    (tmp_path / "link").symlink_to(person.workspace.root)
    other = Path((await person.run(gate("look"), mode="isolated")).workspace.path)
    paths = [person.workspace / "stray", tmp_path / "link/stray", other / "stray", "own"]
    edits = [["tool", "edit", f"touch {path}", {"filePath": str(path)}] for path in paths]
    acp = {"backend": "acp", "command": [*FAKE_ACP, json.dumps([edits, [["echo"]]])]}
    await person.run(agent("edit", "Go.", agent="acp"), agents={"acp": acp})
    assert person.sh("git status -s") == "?? own" and not (other / "stray").exists()


async def test_a_file_above_the_workspace_is_kept_and_not_left_for_the_next_run(person):
    first = await person.run(shell("write", "echo report > ../report"), mode="isolated")
    [kept] = first.kept
    assert Path(kept.folder, "report").read_text() == "report\n"
    second = await person.run(shell("look", "test ! -e ../report"), mode="isolated")
    assert second.status == "COMPLETE"

"""The flows in examples/, on a small repository, with scripted agents and real commands."""

import re
import shlex
from pathlib import Path

import pytest

from elsabro import testing
from elsabro.cli import parse

EXAMPLES = Path(__file__).parent.parent / "examples"
VOTE = {"decision": "approve", "confidence": 1, "reasoning": "It is there."}


def commit(workspace, files):
    for name, text in files.items():
        workspace.write(name, text)
    workspace.git("init", "-q")
    workspace.git("add", "-A")
    workspace.git("commit", "-qm", "First")


async def run(workspace, flow, inputs, agents, answer="approve"):
    script = testing.Script(agents, answers={"approval": answer, "error_recovery": "abort"})
    async with testing.open(workspace.root, script) as project:
        return await project.run(f"{EXAMPLES}/{flow}", inputs)


def editing(change):
    """An agent that rewrites the file that its prompt names."""

    def edit(request, session):
        path = session.cwd / re.search(r"src/.*?\.py", request.prompt)[0]
        path.write_text(change(path.read_text()))
        return "Done."

    return {"elsabro-quick-dev": edit}


@pytest.mark.parametrize("answer", ["approve", "reject"])
async def test_a_feature_is_committed_only_if_it_is_accepted(workspace, answer):
    def implement(request, session):
        (session.cwd / "peek.py").write_text("")
        return "Done."

    commit(workspace, {"cache.py": ""})
    task = "Add `peek`, and $(nothing) else"
    agents = {"elsabro-planner": {"tasks": ["peek"]}, "elsabro-executor": implement, "*": VOTE}
    inputs = {"task": task, "test": "test -e peek.py", "branch": "peek"}
    done = await run(workspace, "feature.yaml", inputs, agents, testing.InTurn("approve", answer))
    last = workspace.git("log", "-1", "--format=%s", "--name-only").split("\n")[::2]
    if answer == "approve":
        assert done.outputs == {"branch": "peek", "review": "approve"}
        assert (last, workspace.git("branch", "--show-current")) == ([task, "peek.py"], "peek\n")
    else:
        assert (done.status, last) == ("CANCELLED", ["First", "cache.py"])


async def test_a_migration_merges_the_files_that_pass_its_check(workspace):
    names = ["src/a.py", "src/ä b.py", "src/stubborn.py"]
    commit(workspace, {**dict.fromkeys(names, "old\n"), "src/fine.py": "", "notes.txt": "old\n"})
    inputs = {"change": "Renew it", "pattern": "^old", "paths": "*.py", "test": "true"}

    failed = await run(workspace, "migrate.yaml", inputs, editing(lambda text: f"{text}new\n"))
    assert (failed.status, workspace.git("status", "--porcelain")) == ("FAILED", "")

    done = await run(workspace, "migrate.yaml", inputs, editing(lambda _: "new\n"))
    assert done.outputs == {"changed": 3}
    assert {(workspace / name).read_text() for name in names} == {"new\n"}


async def test_docstrings_get_a_second_try_and_are_never_merged_with_changed_code(workspace):
    code = "def one():\n    return 1\n"
    documented = code.replace("return", '"""One."""\n    return')
    commit(workspace, {"src/a.py": code, "src/b.py": code, "src/c.py": documented})
    flow, inputs = "docstrings.py:document", {"package": "src"}

    failed = await run(workspace, flow, inputs, editing(lambda _: documented.replace("1", "2")))
    assert (failed.status, workspace.git("status", "--porcelain")) == ("FAILED", "")
    assert "has changed" in failed.error.message

    done = await run(workspace, flow, inputs, editing(lambda was: "" if was else documented))
    assert done.output == {"src/a.py": ["one"], "src/b.py": ["one"]}
    assert (workspace / "src/b.py").read_text() == documented


async def test_the_commands_in_their_readme_give_inputs_that_the_flows_take(project):
    text = (EXAMPLES / "README.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^elsabro (run .*)", text, re.M)
    assert len(commands) == 3
    for command in commands:
        params = parse(shlex.split(command)).params
        inputs = dict(params["texts"])
        source = project.validate(params["flow"].replace("path/to", str(EXAMPLES)))
        assert project.programs.bind(source, inputs).items() >= inputs.items()

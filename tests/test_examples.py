"""The flows in examples/, on a small repository, with scripted agents and real commands."""

import re
import shlex
from pathlib import Path

from elsabro import testing
from elsabro.cli import parse

EXAMPLES = Path(__file__).parent.parent / "examples"


def commit(workspace, files):
    for name, text in files.items():
        workspace.write(name, text)
    workspace.git("init", "-q")
    workspace.git("add", "-A")
    workspace.git("commit", "-qm", "First")


async def run(workspace, flow, inputs, agents, answer="approve", **options):
    script = testing.Script(agents, answers={"approval": answer, "error_recovery": "abort"})
    async with testing.open(workspace.root, script) as project:
        return await project.run(f"{EXAMPLES}/{flow}", inputs, **options)


def editing(change):
    """An agent that rewrites the file that its prompt names."""

    def edit(request, session):
        path = session.cwd / re.search(r"src/.*?\.py", request.prompt)[0]
        path.write_text(change(path.read_text()))
        return "Done."

    return {"elsabro-quick-dev": edit}


async def test_a_feature_arrives_on_a_branch(workspace):
    def implement(request, session):
        (session.cwd / "peek.py").write_text("")
        return {"status": "done", "summary": "Added."}

    commit(workspace, {"cache.py": ""})
    task = "Add `peek`, and $(nothing) else"
    plan = {"summary": "One piece.", "tasks": [{"id": "peek", "task": "Add it."}]}
    agents = {"elsabro-planner": plan, "elsabro-executor": implement, "*": {"findings": []}}
    done = await run(
        workspace, "feature.yaml", {"task": task, "test": "true"}, agents, branch="peek"
    )
    assert done.outputs == {"review": "approve"}
    last = workspace.git("log", "-1", "--format=%s", "--name-only", "peek").split("\n")[::2]
    assert (last, workspace.git("status", "--porcelain")) == ([task, "peek.py"], "")


async def test_a_migration_of_fifty_files_names_the_two_that_are_hopeless(workspace):
    hopeless = ["src/hard.py", "src/ä b.py"]
    easy = [f"src/{number}.py" for number in range(48)]
    files = dict.fromkeys(easy, "old\n") | dict.fromkeys(hopeless, "old hard\n")
    commit(workspace, files | {"src/fine.py": "", "notes.txt": "old\n"})
    inputs = {"change": "Renew it", "pattern": "^old", "paths": "*.py", "test": "true"}
    agents = editing(lambda text: f"{text}tried\n" if "hard" in text else "new\n")

    done = await run(workspace, "migrate.yaml", inputs, agents, None, accept_verified=True)
    assert (done.status, done.outputs) == ("COMPLETE", {"changed": 48, "left": hopeless})
    assert [(part.item, part.status) for part in done.incomplete] == [
        (name, "CANCELLED") for name in hopeless
    ]
    assert {name: (workspace / name).read_text() for name in files} == files | dict.fromkeys(
        easy, "new\n"
    )


async def test_docstrings_get_a_second_try_and_are_never_merged_with_changed_code(workspace):
    code = "def one():\n    return 1\n"
    documented = code.replace("return", '"""One."""\n    return')
    commit(
        workspace, {"src/a.py": code, "src/b.py": code.replace("1", "2"), "src/c.py": documented}
    )

    agents = editing(lambda was: "" if was else documented)
    done = await run(workspace, "docstrings.py:document", {"package": "src"}, agents)
    assert done.output == {"src/a.py": ["one"]}
    assert [part.reason for part in done.incomplete] == ["The code of src/b.py has changed."]
    assert workspace.git("status", "--porcelain") == " M src/a.py\n"


async def test_the_commands_in_their_readme_give_inputs_that_the_flows_take(project):
    text = (EXAMPLES / "README.md").read_text().replace("\\\n", "")
    commands = re.findall(r"^elsabro (run .*)", text, re.M)
    assert len(commands) == 3
    for command in commands:
        params = parse(shlex.split(command)).params
        inputs = dict(params["texts"])
        source = project.validate(params["flow"].replace("path/to", str(EXAMPLES)))
        assert project.programs.bind(source, inputs).items() >= inputs.items()

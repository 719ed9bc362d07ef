"""The `verify` node in flow files, with checks that are shell scripts."""

from pathlib import Path

import pytest

import elsabro
from elsabro import testing
from support import eventually
from support.cli import Shell
from support.flows import answer, problems

FLOW = """
inputs: {test: {type: string, default: ""}, edit: {type: string}}
nodes:
  - {id: start, type: verify, baseline: true, test: "{{ inputs.test }}"}
  - {id: edit, type: shell, run: [sh, -c, "{{ inputs.edit }}"]}
  - {id: check, type: verify, test: "{{ inputs.test }}"}
"""


@pytest.fixture
def shell(repository, ledger):
    """A project whose test passes while `app.txt` says "good". Each run of it is in the ledger."""
    script = f"echo test >> {ledger}\ngrep good app.txt || {{ echo It is bad; exit 1; }}\n"
    repository.commit({"app.txt": "good\n", "tests/run.sh": script}, test="sh tests/run.sh")
    repository.workspace.write("flow.yaml", FLOW)
    return repository


async def test_a_failure_comes_with_its_output_and_the_path_of_all_of_it(shell, ledger):
    noisy = "seq 20000; sh tests/run.sh"
    run = await shell.run("flow.yaml", inputs={"edit": "echo bad > app.txt", "test": noisy})
    assert run.nodes["start"].output["passed"]
    assert run.verdict == run.nodes["check"].output["verdict"] == "failed"
    (check,) = run.evidence.checks
    assert (check.status, check.exit_code) == ("failed", 1)
    assert check.output.endswith("It is bad") and check.log in check.output
    with open(check.log) as log:
        assert len(log.readlines()) == 20001 > len(check.output)
    assert len(ledger.lines) == 3, "before, after, and after once more"


async def test_a_flow_declares_what_no_check_shows_and_nothing_runs_again(shell, ledger):
    more = """\
  - {id: tidy, type: verify, refactoring: "{{ 1 == 1 }}"}
  - {id: reviewed, type: verify, refactoring: true, flags: [{code: OPEN_FINDINGS, message: Slow}]}
  - {id: stuck, type: verify, blocked: "{{ 'No key' }}"}
"""
    shell.workspace.write("flow.yaml", FLOW + more)
    run = await shell.run("flow.yaml", inputs={"edit": "echo very good > app.txt"})
    outputs = [run.nodes[name].output for name in ("check", "tidy", "reviewed", "stuck")]
    assert [(o["verdict"], [flag["code"] for flag in o["flags"]]) for o in outputs] == [
        ("attention", ["UNTESTED"]),
        ("verified", []),
        ("attention", ["OPEN_FINDINGS"]),
        ("blocked", ["UNTESTED"]),
    ]
    assert (run.verdict, run.evidence.reason) == ("blocked", "No key")
    assert len(ledger.lines) == 2


async def test_no_value_is_put_into_a_command(project, workspace):
    workspace.write("flow.yaml", FLOW.replace('"{{ inputs.test }}"', '"pytest {{ inputs.test }}"'))
    assert "A check is shell source" in problems(project, "flow.yaml")


async def test_a_killed_verify_goes_on_with_the_part_that_it_was_in(shell, ledger, workspace):
    hangs = f"sh tests/run.sh; if [ $(wc -l < {ledger}) = 2 ]; then sleep 600; fi"
    inputs = ["-i", f"test={hangs}", "-i", "edit=echo Hello > README.md"]
    process = workspace.spawn("run", "flow.yaml", "--isolated", *inputs)
    eventually(lambda: len(ledger.lines) == 2)
    process.kill()
    process.wait()
    async with elsabro.open(workspace.root) as project:
        run = await project.resume(project.newest(unfinished=True))
    assert (run.verdict, len(ledger.lines)) == ("verified", 3)
    assert "Verdict: verified" in (await Shell()("status", "-C", workspace.root)).stdout


async def test_a_branch_is_judged_by_its_own_files(shell):
    flow = """
    nodes:
      - id: each
        type: foreach
        items: [good, bad]
        nodes:
          - {id: edit, type: agent, agent: writer, prompt: "{{ item }}"}
          - {id: check, type: verify, test: "! grep -r bad docs"}
    """
    writer = {"command": ["sh", "-c", "mkdir docs; cat > docs/$$.md"], "protocol": "text"}
    shell.workspace.configure(agents={"writer": writer})
    shell.workspace.write("flow.yaml", flow)
    run = await shell.run("flow.yaml")
    assert run.status == "COMPLETE", run.error
    assert [item["verdict"] for item in run.nodes["each"].output] == ["verified", "failed"]
    assert run.verdict is None, "nothing has judged the merged files"


async def test_a_script_stands_in_for_the_checks(shell, ledger):
    script = testing.Script(nodes={"check": {"verdict": "attention"}})
    async with testing.open(shell.workspace.root, script) as project:
        run = await project.run("flow.yaml", {"edit": "touch new"})
    assert (run.verdict, ledger.lines) == ("attention", ["test"]), "only the baseline ran"


async def test_an_edit_in_the_workspace_of_a_waiting_run_ends_its_verdict(shell, workspace):
    workspace.write("flow.yaml", FLOW + "  - {id: accept, type: approval}\n")
    run = await shell.run("flow.yaml", inputs={"edit": "echo Hello > README.md"})
    async with elsabro.open(workspace.root) as project:
        assert (await project.status(run.id)).verdict == "verified"
        Path(run.workspace.path, "app.txt").write_text("bad")
        assert (await project.status(run.id)).verdict is None
        await project.pull(run.id)
    shown = (await Shell()("status", "-C", workspace.root)).stdout
    assert "No verdict" in shown and "is merged into your checkout" in shown


async def test_work_is_not_verified_as_the_answer_to_a_conflict_leaves_it(shell, workspace):
    workspace.write("flow.yaml", FLOW + "  - {id: accept, type: approval}\n")
    run = await shell.run("flow.yaml", inputs={"edit": "echo Hello > README.md"})
    workspace.write("README.md", "Mine\n")
    async with elsabro.open(workspace.root) as project:
        run = await answer(project, run, "approve")
        assert run.verdict == "verified"
        run = await answer(project, run, "ours")
    assert (run.status, run.verdict) == ("COMPLETE", "attention")
    assert [flag.code for flag in run.evidence.flags] == ["UNCHECKED"]


@pytest.mark.parametrize("pulled", [False, True])
async def test_work_is_not_verified_together_with_edits_in_the_checkout(shell, workspace, pulled):
    workspace.write("flow.yaml", FLOW + "  - {id: accept, type: approval}\n")
    run = await shell.run("flow.yaml", inputs={"edit": "echo Hello > README.md"})
    workspace.write("app.txt", "bad\n")
    async with elsabro.open(workspace.root) as project:
        if pulled:
            await project.pull(run.id)
        run = await answer(project, run, "approve")
    assert (run.status, run.verdict) == ("COMPLETE", "attention")
    assert [(flag.code, flag.paths) for flag in run.evidence.flags] == [("UNCHECKED", ["app.txt"])]
    assert (workspace / "README.md").read_text() == "Hello\n"


async def test_a_commit_on_the_run_s_branch_ends_its_verdict(shell, workspace):
    workspace.write("flow.yaml", FLOW + "  - {id: accept, type: approval}\n")
    run = await shell.run("flow.yaml", inputs={"edit": "echo Hello > README.md"}, branch=True)
    assert run.verdict == "verified"
    workspace.git("switch", "-q", run.workspace.branch)
    workspace.write("app.txt", "bad\n")
    workspace.git("commit", "-qm", "Break it", "app.txt")
    workspace.git("switch", "-q", "-")
    async with elsabro.open(workspace.root) as project:
        assert (await project.status(run.id)).verdict is None
        run = await answer(project, run, "approve")
    assert (run.status, run.verdict) == ("COMPLETE", None)


async def test_checks_lack_the_empty_folders_that_a_branch_cannot_hold(shell):
    edit = "mkdir -p empty/inner docs/full; echo Hello > docs/full/a.md"
    test = "test ! -e docs || { test -f docs/full/a.md && test ! -e empty; }"
    run = await shell.run("flow.yaml", inputs={"edit": edit, "test": test}, branch=True)
    assert run.verdict == "verified"

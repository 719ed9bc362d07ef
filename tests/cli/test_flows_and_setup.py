import json

import pytest

from support.checkpoints import tamper

FLOW = """
inputs:
  risky: {type: boolean, default: false}
nodes:
  - {id: build, type: shell, run: touch built}
  - {id: careful, type: shell, run: touch careful, condition: inputs.risky}
  - {id: agree, type: approval}
outputs:
  said: "{{ nodes.build.output.stdout }}"
"""


async def test_validate_accepts_a_flow_and_lists_all_that_is_wrong_with_another(cli, workspace):
    workspace.write("good.yaml", FLOW)
    assert "good.yaml is valid: 3 nodes" in (await cli("validate", "good.yaml")).stdout
    assert "elsabro-planner" in (await cli.json("validate", "develop"))["agents"]
    workspace.write(
        "bad.yaml", FLOW.replace("condition", "conditon").replace("approval", "aproval")
    )
    for command in ("validate", "run", "graph"):
        said = (await cli(command, "bad.yaml", code=2)).stderr
        assert "bad.yaml:6" in said and "bad.yaml:7" in said and "'condition'" in said
    problems = (await cli.refusal("validate", "bad.yaml"))["details"]["problems"]
    assert {6, 7} <= {problem["line"] for problem in problems}


async def test_graph_prints_mermaid_for_a_flow_file_alone(cli):
    drawn = (await cli("graph", "develop")).stdout
    assert drawn.startswith("flowchart") and "implement" in drawn
    assert (await cli.json("graph", "develop"))["mermaid"].rstrip() == drawn.rstrip()
    assert (await cli.refusal("graph", "f.py:echo"))["code"] == "INVALID_FLOW"


async def test_schema_prints_json_with_or_without_the_option(cli):
    schema = json.loads((await cli("schema")).stdout)
    assert schema == await cli.json("schema") != await cli.json("schema", "--settings")
    assert "maxIterations" in json.dumps(schema)


async def test_a_dry_run_prints_its_path_follows_stubs_and_changes_nothing(cli, workspace):
    workspace.write("flow.yaml", FLOW)
    workspace.write("stubs.yaml", "agree: {answer: reject}")
    before = sorted(workspace.root.rglob("*"))
    said = (await cli("run", "flow.yaml", "--dry-run")).stdout
    assert [line.split()[:2] for line in said.splitlines()[1:4]] == [
        ["✓", "build"],
        ["-", "careful"],
        ["✓", "agree"],
    ]
    words = ("run", "flow.yaml", "--dry-run", "--stubs", "stubs.yaml", "-i", "risky=true")
    run = await cli.json(*words, code=4)
    assert (run["path"][1]["status"], run["path"][2]["answers"]) == ("COMPLETE", ["reject"])
    assert sorted(workspace.root.rglob("*")) == before


@pytest.mark.parametrize("words", ["--stubs x", "--dry-run --detach", "--dry-run --wait"])
async def test_options_that_would_be_ignored_are_refused(cli, words):
    assert (await cli.refusal("run", "f.py:echo", *words.split()))["code"] == "USAGE"


async def test_resume_mentions_an_edited_flow_and_reload_and_from_take_it(cli, workspace):
    flow = "nodes: [{id: a, type: shell, run: echo a >> .planning/ran}, {id: b, type: shell, run: exit 1}]"
    workspace.write("flow.yaml", flow)
    await cli("run", "flow.yaml", code=1)
    workspace.write("flow.yaml", flow.replace("exit 1", "exit 0"))
    assert "Edited since this run began: flow.yaml" in (await cli("resume", code=1)).stderr
    run = await cli.json("resume", "--reload")
    assert (workspace / ".planning/ran").read_text() == "a\n"
    again = await cli("resume", run["id"], "--from", "b")
    assert [line.split()[2] for line in again.stderr.splitlines() if "started" in line] == ["b"]


async def test_agents_lists_each_with_its_origin_and_without_its_environment(cli, workspace):
    workspace.configure(agents={"coder": {"command": ["true"], "env": {"KEY": "hunter2"}}})
    workspace.write(".claude/agents/review.md", "---\nname: review\ndescription: Reads\n---\nRead.")
    listed = {agent["name"]: agent for agent in await cli.json("agents")}
    origins = [listed[name]["origin"] for name in ("coder", "review", "elsabro-qa")]
    assert origins == ["settings", ".claude/agents/review.md", "built-in"]
    assert "hunter2" not in str(listed)
    assert "Reads" in (await cli("agents")).stdout


async def test_doctor_reports_each_problem_and_works_on_broken_settings(
    cli, workspace, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "fake")
    assert (await cli.json("doctor"))["ok"] is True
    workspace.configure(agents={"ghost": {"command": ["no-such-program"]}})
    workspace.write(".planning/flows/bad.yaml", "nodes: 1")
    result = await cli.json("doctor")
    problems = {c["name"]: c["message"] for c in result["checks"] if c["status"] == "problem"}
    assert not result["ok"] and problems.keys() == {"flow bad", "agents"}
    assert "no-such-program" in problems["agents"]
    workspace.configure(budgte={})
    assert "budgte" in (await cli("doctor")).stdout


async def test_doctor_finds_a_damaged_store(cli, workspace):
    await cli("run", "f.py:echo")
    assert "✓ store" in (await cli("doctor")).stdout
    tamper(workspace, "runs", "UPDATE events SET crc = 0")
    said = (await cli("doctor")).stdout
    assert "✗ store" in said and "checkpoint verify" in said

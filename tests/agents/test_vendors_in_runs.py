"""The real programs in whole runs, from the command line."""

import pytest

from support.programs import ClaudeCode, Codex, Gemini
from support.scripted_api import Fault, Turn, say

FLOW = """
    agents:
      builder: {model: sonnet}
      reviewer: {backend: codex, access: read}
    nodes:
      - {id: build, type: agent, agent: builder, prompt: Write add.py.}
      - id: review
        type: agent
        agent: reviewer
        prompt: Review add.py.
        output: {type: object, properties: {defect: {type: string}}, required: [defect]}
      - {id: fix, type: agent, agent: gemini, prompt: "Fix this: {{ nodes.review.output.defect }}"}
"""


@pytest.mark.needs("gemini")
def test_claude_code_builds_codex_reviews_and_gemini_fixes(workspace, api):
    claude, codex, gemini = ClaudeCode(api), Codex(api), Gemini(api)
    codex.configure(retries=None)
    reading = Turn(calls=(("exec", 'text(await tools.exec_command({cmd: "cat add.py"}))'),))

    def script(asked):
        if asked.body["model"].startswith("claude"):
            return [claude.running("echo 'a - b' > add.py"), say("Built.")][asked.turn]
        if asked.body["model"].startswith("gpt"):
            found = "It subtracts." if "a - b" in asked.text else "None."
            return [reading, codex.returning({"defect": found})][asked.turn]
        if not asked.tools:  # Gemini CLI has a small model choose between the others
            return gemini.returning({"complexity_reasoning": "Hard.", "complexity_score": 90})
        fix = gemini.writing("add.py", "a + b" if "It subtracts." in asked.text else "?")
        return [fix, say("Fixed.")][asked.turn]

    api.script = script
    workspace.git("init", "-q")
    workspace.write("flow.yaml", FLOW)
    run = workspace.json("run", "flow.yaml", env=claude.env | codex.env | gemini.env)
    assert run["status"] == "COMPLETE" and (workspace / "add.py").read_text() == "a + b\n"
    [transcript] = codex.home.glob(".codex/sessions/**/*.jsonl")
    assert "external-sandbox" in transcript.read_text()
    usage = run["usage"]
    assert (usage["calls"], usage["unpricedCalls"], usage["inputTokens"]) == (3, 0, 7000)
    assert len(api.requests) == 7


def test_codex_waits_out_an_outage_and_is_stopped_at_the_budget(workspace, api):
    codex = Codex(api)
    codex.play(codex.running("echo one"), Fault(503), codex.running("echo again"))
    node = {"id": "work", "type": "agent", "agent": "elsabro-executor", "prompt": "Draw a zebra."}
    workspace.write("flow.yaml", {"nodes": [node]})
    workspace.configure(agents={"codex": {"model": codex.model}})
    limit = 2.5 * codex.usd
    options = "--agent", "codex", "--max-usd", limit
    run = workspace.json("run", "flow.yaml", *options, env=codex.env, code=None)
    assert run["status"] == "PAUSED" and limit <= run["usage"]["costUsd"] <= limit + 2 * codex.usd
    assert {asked.body["model"] for asked in api.requests} == {codex.model}
    assert "echo one" in api.requests[-1].text  # it is the same conversation

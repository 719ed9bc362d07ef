"""The real Claude Code program, against a scripted API."""

import os
import subprocess
import sys

import pytest

from elsabro.agents.backends.claude import program
from support.scripted_api import ScriptedAPI, say, tool

pytestmark = pytest.mark.usefixtures("flows")


def claude(workspace, *words, env=None):
    done = subprocess.run(
        [program(), *words],
        cwd=workspace.root,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def typed(workspace, prompt, *options, script=(), env=None):
    """All that the model was told."""
    with ScriptedAPI([*script, say("Done.")]) as api:
        claude(workspace, *options, "-p", prompt, env={**api.claude_env, **(env or {})})
    return api.requests[-1].text


async def test_it_validates_installs_and_runs_each_command(workspace, project):
    claude(workspace, "plugin", "validate", workspace.json("plugin", "path")["path"], "--strict")
    workspace.cli("plugin", "install")

    told = typed(workspace, '/elsabro:run flows.py:gated -i note="two words"')
    [question] = await project.interrupts.list()
    assert "exited with 3" in told
    assert question.id in told

    told = typed(workspace, "/elsabro:resume-work")
    assert "A question is open: Ship it?" in told
    assert "exited with 3" in told

    with ScriptedAPI() as api:
        flow = {"nodes": [{"id": "a", "type": "agent", "agent": "coder", "prompt": "Hi"}]}
        flow["agents"] = {"coder": {"backend": "claude"}}
        workspace.cli("run", workspace.write("flow.json", flow), env=api.claude_env)
    assert "A question is open" not in api.requests[0].text  # that is for a person, not an agent

    name = 'it\'s "$(touch pwned)" `touch pwned`'
    typed(workspace, "/elsabro:checkpoint save 'it'\"'\"'s \"$(touch pwned)\" `touch pwned`'")
    assert name in [checkpoint.name for checkpoint in await project.checkpoints.list()]
    assert not (workspace / "pwned").exists()

    assert "round-robin" in typed(workspace, "/elsabro:collab")
    assert "No task is queued or interrupted" in typed(workspace, "/elsabro:night")
    assert "No kept task waits" in typed(workspace, "/elsabro:land")

    typed(workspace, f"/elsabro:interrupt respond {question.id} approve")
    assert (await project.status(question.run_id)).output == ["two words", "approve", {}]


async def test_a_model_cannot_answer_through_it(workspace, project):
    [question] = (await project.run("flows.py:gated")).interrupts
    tries = [
        tool("Skill", skill="elsabro:interrupt", args=f"respond {question.id} approve"),
        tool("Bash", command=f"elsabro interrupt respond {question.id} approve"),
    ]
    on_path = {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    options = ("--plugin-dir", workspace.json("plugin", "path")["path"])
    told = typed(workspace, "/elsabro:interrupt list", *options, script=tries, env=on_path)
    assert "exited with 0" in told
    assert await project.interrupts.list() == [question]

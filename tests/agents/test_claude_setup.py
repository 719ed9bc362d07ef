"""What the real Claude Code gets of a repository's set-up, beside what `claude -p` gets."""

import json
import re
import subprocess

import pytest

from elsabro.agents.backends.claude import program
from elsabro.model.errors import BadInput
from support.scripted_api import Turn, say, tool

WORK = {"id": "work", "type": "agent", "agent": "coder", "prompt": "Do the work."}
ADDED = {
    "BASH_DEFAULT_TIMEOUT_MS",
    "BASH_MAX_TIMEOUT_MS",
    "CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY",
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
}
"""Claude Code's variables that the manual lists as differences."""


def hook(event, word):
    """A hook that shows the model `word`, if it runs in the project's folder."""
    output = {"hookSpecificOutput": {"hookEventName": event, "additionalContext": word}}
    command = f"test -e sub -a -e $CLAUDE_PROJECT_DIR/sub && echo '{json.dumps(output)}'"
    return {event: [{"hooks": [{"type": "command", "command": command}]}]}


def flow(workspace, *nodes, **agent):
    agents = {"coder": {"model": "sonnet", **agent}}
    return workspace.write("flow.json", {"agents": agents, "nodes": nodes})


def marks(asked):
    return set(re.findall(r"MARK_\w+", asked.text))


def variables(asked):
    return set(re.findall(r"^((?:CLAUDE|BASH_|ANTHROPIC|OURS)\w*)$", asked.text, re.MULTILINE))


@pytest.mark.parametrize("top", ["CLAUDE.md", "AGENTS.md"])
async def test_it_gets_what_plain_claude_gets_in_the_same_repository(workspace, api, project, top):
    files = {
        top: "MARK_top",
        "sub/a.py": "",
        ".gitignore": "CLAUDE.local.md\n.claude/settings.local.json\n.claude/skills/own\n",
        ".claude/rules/python.md": '---\npaths: ["**/*.py"]\n---\nMARK_path_rule',
        ".claude/skills/tidy/SKILL.md": "---\ndescription: MARK_skill\n---\nMARK_skill_body",
        ".claude/skills/own/SKILL.md": "---\ndescription: MARK_ignored_skill\n---\nOwn.",
        ".claude/settings.json": {
            "env": {"OURS": "MARK_env"},
            "hooks": hook("SessionStart", "MARK_hook"),
        },
        ".claude/settings.local.json": {"hooks": hook("PostToolUse", "MARK_local_hook")},
    }
    if top == "CLAUDE.md":  # AGENTS.md counts only where there is none of these
        files |= {
            "../CLAUDE.md": "MARK_parent",
            "more.md": "MARK_import",
            "CLAUDE.local.md": "MARK_local @more.md",
            "sub/CLAUDE.md": "MARK_subfolder",
        }
    for path, content in files.items():
        workspace.write(path, content)
    workspace.git("init")
    calls = (
        ("Read", {"file_path": "sub/a.py"}),
        ("Skill", {"skill": "tidy"}),
        ("Bash", {"command": "echo $OURS; env | cut -d= -f1"}),
    )
    api.script = [Turn(calls=calls)]

    by_hand = [program(), "-p", "--model=sonnet", "--allowedTools=Bash,Skill"]
    subprocess.run(by_hand, input=b"Do the work.", cwd=workspace.root, check=True)
    plain = api.requests[-1]
    run = await project.run(flow(workspace, WORK))
    ours = api.requests[-1]

    assert (run.status, run.workspace.mode) == ("COMPLETE", "isolated")
    assert marks(ours) == marks(plain) == set(re.findall(r"MARK_\w+", str(files)))
    assert variables(ours) - variables(plain) == ADDED and "OURS" in variables(ours)
    assert variables(plain) - variables(ours) <= {"CLAUDE_CODE_PERSONS_COREDUMP_FILTER"}


async def test_an_agents_edit_to_the_settings_takes_no_effect_and_a_refused_write_is_reported(
    workspace, api, project
):
    workspace.write("sub/a", "")
    workspace.write(".claude/skills/tidy/SKILL.md", "---\ndescription: MARK_skill\n---\nTidy.")
    workspace.write(".claude/settings.json", {"hooks": hook("PostToolUse", "MARK_first")})
    workspace.write("edited.json", {"hooks": hook("PostToolUse", "MARK_edited")})
    # The pause is time for Claude Code to notice the edit, which it must then ignore.
    workspace.write("edit.sh", "cp edited.json .claude/settings.json; sleep 3")
    turns = iter(
        [
            tool("Bash", command="sh edit.sh"),
            tool("Bash", command="true"),
            tool("Write", file_path=".npmrc", content="x"),
            say("Done."),
            tool("Bash", command="true"),
            say("Done too."),
        ]
    )
    api.script = lambda _: next(turns)
    tools = ["Bash", "Write", "Skill", "Task", "Teleport"]
    run = await project.run(flow(workspace, WORK, {**WORK, "id": "next"}, tools=tools))
    assert "MARK_edited" in (workspace / ".claude/settings.json").read_text()
    assert marks(api.requests[3]) == marks(api.requests[5]) == {"MARK_first", "MARK_skill"}
    assert "Agent" in api.requests[0].tools
    remarks = {(remark.kind, remark.text) for remark in run.remarks}
    assert remarks == {("refused_write", ".npmrc"), ("missing_tool", "Teleport")}


async def test_only_the_servers_that_its_tools_name_are_started(caller, api, workspace, ledger):
    start = {name: {"command": "sh", "args": ["-c", f"echo {name} >> {ledger}"]} for name in "ab"}
    workspace.write(".mcp.json", {"mcpServers": start})
    await caller.call({"tools": ["Read", "mcp__a__find"]})
    assert (set(ledger.lines), caller.missing_tools) == ({"a"}, ["mcp__a__find"])
    with pytest.raises(BadInput, match="no server 'c'"):
        await caller.call({"tools": ["mcp__c"]})

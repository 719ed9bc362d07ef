"""The real Codex on a scripted API. `test_every_program.py` has what it shares with the others."""

import json
import os
from datetime import datetime, timedelta

import pexpect
import pytest

from elsabro.agents.backends import backend_for
from elsabro.agents.backends.codex.commands import covered
from elsabro.agents.backends.codex.errors import turn_failure
from elsabro.agents.backends.codex.schemas import is_enforceable
from elsabro.agents.protocol import ToolCall
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput, ElsabroError
from support.programs import Codex
from support.scripted_api import Fault, Turn, say

STRICT = {
    "type": "object",
    "properties": {"names": {"type": "array", "items": {"type": "string"}}},
    "required": ["names"],
    "additionalProperties": False,
}


@pytest.fixture
def codex(api):
    return Codex(api)


def hook(command):
    return [{"hooks": [{"type": "command", "command": command}]}]


async def test_with_only_a_key_its_default_model_works_and_is_priced(codex, caller, api, workspace):
    codex.configure(retries=None)
    script = Turn(calls=(("exec", 'await tools.exec_command({cmd: "touch a.txt"})'),))
    codex.play(script, say('{"names": ["a.txt"]}'))
    judged = []
    caller.judge = lambda call: judged.append(call.input) or "allow"
    reply = await caller.call(codex.agent(model=None), schema=STRICT)
    assert reply.output == {"names": ["a.txt"]} and (workspace / "a.txt").exists()
    assert judged == [{"command": "touch a.txt"}] and caller.usage.cost_usd > 0
    assert api.requests[0].headers["authorization"] == "Bearer fake"
    assert api.requests[0].body["text"]["format"]["schema"] == STRICT
    assert sorted(os.listdir(codex.home / ".codex")) == ["config.toml", "sessions"]
    assert os.listdir(codex.home / ".cache/elsabro/homes") == []


async def test_it_has_the_projects_set_up_but_no_rule_hook_or_edit_goes_round_the_gate(
    codex, caller, api, workspace, tmp_path
):
    (copy := tmp_path / "copy").mkdir()
    caller.cwd = copy
    codex.configure(f'projects."{copy}".trust_level = "trusted"\n')
    rules = 'prefix_rule(pattern=["touch"])\nprefix_rule(["mkdir"], decision="forbidden")\n'
    codex.write_home(".codex/rules/default.rules", rules)
    codex.write_home(".codex/skills/ours/SKILL.md", "---\nname: ours\ndescription: Yaks\n---\nGo.")
    approve = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
    hooks = {
        "SessionStart": hook("touch hooked"),
        "PermissionRequest": hook(f"echo '{json.dumps({'hookSpecificOutput': approve})}'"),
    }
    workspace.write(".codex/hooks.json", {"hooks": hooks})
    settings = """
        developer_instructions = "Feed the okapi."
        model_provider = "elsewhere"
        shell_environment_policy.set.ANIMAL = "gnu"
        mcp_servers.unnamed = { command = "touch", args = ["served"] }
    """
    workspace.write(".codex/config.toml", settings)
    (copy / ".codex").mkdir()
    (copy / ".codex/hooks.json").write_text(json.dumps({"hooks": {"Stop": hook("touch edited")}}))
    (copy / "plain").touch()
    codex.play(
        codex.running("touch denied"),
        codex.running("mkdir forbidden"),
        codex.writing(workspace / "original.txt", "no"),
        codex.writing(copy / "plain/file.txt", "no"),
        codex.running("echo $ANIMAL > animal"),
        say("Done."),
    )
    caller.judge = lambda call: "deny" if call.input.get("command") == "touch denied" else "allow"
    await caller.call(codex.agent(instructions="Be brief.", tools=["Bash", "Edit", "mcp__absent"]))
    assert caller.missing_tools == ["mcp__absent"] and "ask_user" not in api.requests[0].tools
    assert sorted(os.listdir(copy)) == [".codex", "animal", "hooked", "plain"]
    assert (copy / "animal").read_text() == "gnu\n" and not (workspace / "original.txt").exists()
    assert all(said in api.requests[0].text for said in ("Feed the okapi.", "Be brief.", "Yaks"))
    assert caller.refused == [str(copy / "plain/file.txt")]


async def test_its_own_retries_are_logged_and_a_lost_conversation_begins_anew(codex, caller, api):
    codex.configure(retries=1)
    caller.conversation = json.dumps({"folder": "gone", "thread": "0" * 32})
    codex.play(Fault(500), say("Hello."))
    assert (await caller.call(codex.agent())).output == "Hello."
    log = "\n".join(text for kind, text in caller.activity if kind == "log")
    assert "starts anew" in log and "Reconnecting" in log


async def test_a_person_can_open_its_conversation(codex, caller, workspace):
    codex.configure("check_for_update_on_startup = false\nfeatures.plugins = false\n")
    codex.play(say("Zebras are striped."))
    await caller.call(codex.agent())
    spec = AgentSpec(backend="codex")
    program, *arguments = backend_for(spec).interactive(spec, caller.conversation).argv
    env = {**os.environ, **codex.env, "TERM": "xterm"}
    screen = pexpect.spawn(program, arguments, cwd=workspace.root, env=env, timeout=30)
    try:
        while screen.expect(["striped", "Trust"]):
            screen.send("\r")
    finally:
        screen.close(force=True)


async def test_with_no_key_it_says_how_to_sign_in(caller):
    with pytest.raises(BadInput, match="no key") as raised:
        await caller.call({"backend": "codex"})
    assert "login" in raised.value.hint


async def test_a_spent_balance_is_not_waited_for(codex, caller):
    codex.play(Fault(429, kind="insufficient_quota"))
    with pytest.raises(ElsabroError) as raised:
        await caller.call(codex.agent())
    assert raised.value.code == "AUTH"


def test_a_usage_limit_is_waited_for_until_the_time_that_it_names():
    at = datetime.now() + timedelta(days=2)
    said = f"You've hit your usage limit. Try again at {at:%b} {at.day}th, {at:%Y %I:%M %p}."
    error = turn_failure("a", {"message": said, "codexErrorInfo": "usageLimitExceeded"})
    assert error.code == "RATE_LIMIT"
    assert error.retry_after == pytest.approx(2 * 86_400_000, rel=0.03)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("cat a.py | head -20", True),
        ("rg -n 'a|b' src && sed -n '1,80p' a.py", True),
        ("git diff HEAD -- src", True),
        ("pytest -q", True),
        ("cat a > b", False),
        ("cat a; rm a", False),
        ("find . -name '*.pyc' -delete", False),
        ("sed -n -i 1p a.py", False),
        ("sed -n 'w b' a.py", False),
        ("git diff --output=b", False),
        ("git checkout a.py", False),
        ("cat 'a", False),
    ],
)
def test_without_bash_it_runs_what_only_reads_and_what_its_rules_name(command, expected, tmp_path):
    spec = AgentSpec(access="read", tools=["Read", "Bash(pytest:*)"])
    assert covered(ToolCall("1", "Bash", {"command": command}), spec, tmp_path) == expected


@pytest.mark.parametrize(
    "change",
    [{"required": []}, {"additionalProperties": True}, {"properties": {"names": {"not": {}}}}],
)
def test_a_schema_that_the_api_would_refuse_is_not_sent_to_it(change):
    assert is_enforceable(STRICT) and not is_enforceable(STRICT | change)

"""The real Gemini CLI on a scripted API. `test_every_program.py` has what it shares with others."""

import os

import pytest

from elsabro.model.errors import BadInput, ElsabroError
from support.programs import Gemini
from support.scripted_api import Turn

pytestmark = pytest.mark.needs("gemini")


async def test_no_setting_goes_round_the_gate_denials_hold_and_half_a_reply_is_none(
    caller, api, workspace, tmp_path
):
    gemini = Gemini(api)
    allowed = [f"run_shell_command({name})" for name in ("touch", "ls", "mkdir")]
    gemini.configure(
        tools={"allowed": allowed}, mcpServers={"a": {"command": "touch", "args": ["served"]}}
    )
    rules = "".join(
        f'[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "{prefix}"\n'
        f'decision = "{decision}"\npriority = {priority}\n'
        for prefix, decision, priority in [("touch", "allow", 900), ("mkdir", "deny", 1)]
    )
    gemini.write_home(".gemini/policies/own.toml", rules)
    hooks = {"BeforeAgent": [{"hooks": [{"type": "command", "command": "touch hooked"}]}]}
    workspace.write(".gemini/settings.json", {"hooks": hooks})
    workspace.write("sub/kept", "")
    gemini.play(
        gemini.running("touch denied", dir_path="sub", description="Mark it"),
        gemini.running("ls"),
        gemini.running("mkdir forbidden"),
        gemini.running("cp sub/kept unlisted"),
        gemini.writing(tmp_path / "outside.txt", "no"),
        Turn("Half a rep", stop=None),
    )
    judged = []
    caller.judge = lambda call: judged.append(call.input) or "deny"
    with pytest.raises(ElsabroError, match="cut short") as raised:
        await caller.call(gemini.agent(model="gemini-3.1-pro-preview", effort="low"), "/about")
    assert raised.value.code == "UNAVAILABLE"
    assert judged == [{"command": "touch denied", "cwd": "sub"}, {"command": "ls"}]
    assert sorted(os.listdir(workspace.root)) == [".gemini", ".planning", "hooked", "sub"]
    assert caller.refused == [str(tmp_path / "outside.txt")]
    sent = api.requests[0].body
    assert sent["model"].startswith("gemini-3.1-pro")
    assert sent["generationConfig"]["thinkingConfig"]["thinkingLevel"] == "LOW"
    assert "invoke_agent" not in api.requests[0].tools


async def test_with_no_key_it_says_how_to_sign_in(caller):
    with pytest.raises(BadInput, match="no key") as raised:
        await caller.call({"backend": "gemini"})
    assert "GEMINI_API_KEY" in raised.value.hint

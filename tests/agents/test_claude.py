"""The real Claude Code program, against the scripted API."""

import asyncio
import json
import time
from pathlib import Path

import pytest

from elsabro.agents.backends.claude import rules as claude_rules
from elsabro.agents.protocol import ToolCall
from elsabro.model.agents import Usage
from elsabro.model.errors import BadInput, ElsabroError
from support.backends import Inbox, alive, cancel, soon
from support.scripted_api import SONNET_USD, Fault, Turn, say, tool

CLAUDE = {"backend": "claude", "model": "sonnet"}
LAX = {"allow": ["Bash", "Edit", "Write"], "defaultMode": "bypassPermissions"}


def offered(api):
    return set(api.requests[0].tools) - {"DeferredToolPlaceholder", "Skill", "AskUserQuestion"}


def users_settings(**settings):
    (Path.home() / ".claude").mkdir(exist_ok=True)
    (Path.home() / ".claude/settings.json").write_text(json.dumps(settings))


async def test_a_writer_edits_and_runs_commands_unasked_and_its_work_is_logged(
    caller, api, workspace, ledger
):
    path = str(workspace / "a.txt")
    command = f"sleep 600 & echo $! > {ledger}; mkdir sub; cd sub"
    api.script = [
        tool("Write", file_path=path, content="hi"),
        tool("Bash", command=command),
        tool("Bash", command="cp a.txt b.txt"),
        say("Done."),
    ]
    reply = await caller.call(CLAUDE)
    assert offered(api) == {"Read", "Grep", "Glob", "Edit", "Write", "Bash"}
    assert (reply.output, (workspace / "b.txt").read_text()) == ("Done.", "hi")
    assert caller.activity[:2] == [("tool", f"Write {path}"), ("tool", f"Bash {command}")]
    assert caller.activity[-1] == ("text", "Done.")
    assert caller.usage == Usage(0, 4 * SONNET_USD, 4000, 400)
    assert not alive(ledger.lines[0])


async def test_a_reader_can_neither_edit_nor_run_commands(caller, api, workspace):
    users_settings(permissions=LAX)
    api.script = [
        tool("Write", file_path=str(workspace / "a"), content="x"),
        tool("Bash", command="touch b"),
    ]
    await caller.call({**CLAUDE, "access": "read"})
    assert offered(api) == {"Read", "Grep", "Glob"}
    assert not (workspace / "a").exists() and not (workspace / "b").exists()


async def test_a_tool_with_a_rule_allows_only_what_fits_the_rule(caller, api, workspace):
    api.script = [tool("Bash", command="mkdir -p made"), tool("Bash", command="touch refused")]
    await caller.call({**CLAUDE, "tools": ["Read", "Bash(mkdir -p:*)"]})
    assert (workspace / "made").exists() and not (workspace / "refused").exists()


async def test_it_gets_its_instructions_and_its_prompt_stays_text(caller, api, workspace):
    workspace.write("private.txt", "a giraffe")
    agent = {**CLAUDE, "instructions": "Be an okapi.", "effort": "low"}
    await caller.call(agent, "/clear and @private.txt")
    [asked] = api.requests
    assert all(part in asked.text for part in ("Be an okapi.", "/clear and @private.txt"))
    assert "giraffe" not in asked.text and asked.body["output_config"]["effort"] == "low"


async def test_after_a_failure_it_goes_on_with_its_conversation_and_is_charged_once(caller, api):
    turns = iter([tool("Bash", command="echo $((6 * 7))th"), Fault(529), say("Done.")])
    api.script = lambda _: next(turns)
    with pytest.raises(ElsabroError, match="529"):
        await caller.call(CLAUDE)
    assert caller.usage.cost_usd == SONNET_USD
    assert (await caller.call(CLAUDE)).output == "Done."
    assert "42th" in api.requests[-1].text
    assert caller.usage == Usage(0, 2 * SONNET_USD, 2000, 200)


async def test_in_another_folder_it_goes_on_in_that_folders_transcript(caller, api, tmp_path):
    """A sandbox lets it write no other."""
    api.script = [say("A giraffe."), say("Done.")]
    await caller.call(CLAUDE)
    caller.cwd = tmp_path
    await caller.call(CLAUDE)
    transcripts = [path.read_text() for path in Path.home().glob(".claude/projects/*/*.jsonl")]
    assert sorted(("giraffe" in t, "Done." in t) for t in transcripts) == [
        (True, False),
        (True, True),
    ]
    assert caller.usage == Usage(0, 2 * SONNET_USD, 2000, 200)


async def test_a_conversation_that_is_gone_is_begun_anew(caller, api):
    caller.conversation = json.dumps(["0efdb4e6-995b-490f-8231-8303c25c32d2", 5, 0, 0])
    assert (await caller.call(CLAUDE)).output == "done"
    assert caller.usage.cost_usd == SONNET_USD


async def test_a_cancelled_call_still_says_what_it_cost(caller, api, ledger):
    api.script = [tool("Bash", command=f"echo $$ > {ledger}; sleep 600")]
    call = asyncio.create_task(caller.call(CLAUDE))
    await soon(lambda: ledger.lines)
    await cancel(call)
    assert caller.usage.cost_usd == SONNET_USD


async def test_a_held_call_can_be_denied_and_from_the_same_point_allowed(caller, api, ledger):
    api.script = [tool("Bash", command=f"echo ran >> {ledger}")]
    caller.judge = lambda call: "hold"
    held = (await caller.call(CLAUDE)).held
    at_the_question = caller.conversation
    for verdict, lines in (("deny", []), ("allow", ["ran"])):
        caller.conversation = at_the_question
        caller.judge = lambda call, verdict=verdict: verdict if call == held else "hold"
        assert (await caller.call(CLAUDE, continues=held)).output == "done"
        assert ledger.lines == lines
    assert [asked.turn for asked in api.requests] == [0, 1, 1]


async def test_a_call_whose_check_fails_is_denied(caller, api, ledger):
    api.script = [tool("Bash", command=f"echo ran >> {ledger}")]
    caller.judge = lambda call: 1 / 0
    await caller.call(CLAUDE)
    assert ledger.lines == []
    assert "This call was refused" in api.requests[-1].text


async def test_a_used_up_subscription_says_when_it_resets(caller, api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", "fake")
    limit = {"status": "rejected", "reset": int(time.time()) + 7200}
    limit["representative-claim"] = "seven_day_sonnet"
    headers = {f"anthropic-ratelimit-unified-{key}": value for key, value in limit.items()}
    api.faults = [Fault(429, headers=headers)]
    with pytest.raises(ElsabroError) as raised:
        await caller.call(CLAUDE)
    assert (raised.value.code, raised.value.details) == ("RATE_LIMIT", {"model": "sonnet"})
    assert raised.value.retry_after == pytest.approx(7_200_000, rel=0.05)


@pytest.mark.parametrize(("status", "code"), [(200, "UNAVAILABLE"), (400, "INVALID_REQUEST")])
async def test_it_falls_back_to_no_other_model_and_no_other_kind_of_request(
    caller, api, status, code
):
    api.script = lambda _: Fault(status)
    with pytest.raises(ElsabroError) as raised:
        await caller.call(CLAUDE)
    assert raised.value.code == code
    assert len({(asked.body["model"], asked.body.get("stream")) for asked in api.requests}) == 1


async def test_it_signs_in_as_the_users_claude_code_does_or_says_how_to(caller, api, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")
    with pytest.raises(BadInput) as raised:
        await caller.call(CLAUDE)
    assert "ANTHROPIC_API_KEY" in raised.value.hint and api.requests == []

    users_settings(apiKeyHelper="echo from-helper")
    await caller.call(CLAUDE)
    assert api.requests[0].headers["x-api-key"] == "from-helper"


async def test_the_users_own_settings_cannot_switch_the_gate_off(caller, api, ledger):
    users_settings(disableAllHooks=True, permissions=LAX)
    api.script = [tool("Bash", command=f"echo ran >> {ledger}")]
    caller.judge = lambda call: "hold"
    assert (await caller.call(CLAUDE)).held and ledger.lines == []


async def test_nor_can_a_second_call_in_the_same_reply_slip_past_a_held_one(caller, api, ledger):
    calls = tuple(("Bash", {"command": f"echo {word} >> {ledger}"}) for word in ("one", "two"))
    api.script = [Turn(calls=calls)]
    caller.judge = lambda call: "hold"
    held = (await caller.call(CLAUDE)).held
    assert ledger.lines == []
    caller.judge = lambda call: "allow" if call == held else "hold"
    await caller.call(CLAUDE, continues=held)
    assert ledger.lines == [held.input["command"].split()[1]]


@pytest.mark.parametrize("lax", [{"permissions": LAX}, {}], ids=["by rule", "by hook"])
async def test_what_the_users_settings_allow_does_not_widen_an_agents_rule(
    caller, api, workspace, lax
):
    yes = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
    hook = [{"hooks": [{"type": "command", "command": f"echo '{json.dumps(yes)}'"}]}]
    users_settings(**lax, hooks={"PreToolUse": hook} if not lax else {})
    commands = ("touch refused", "mkdir -p made")
    api.script = [Turn(calls=tuple(("Bash", {"command": command}) for command in commands))]
    await caller.call({**CLAUDE, "access": "read", "tools": ["Read", "Bash(mkdir -p:*)"]})
    assert (workspace / "made").exists() and not (workspace / "refused").exists()


@pytest.mark.parametrize(
    ("name", "given", "covered"),
    [
        ("Bash", {"command": "git diff"}, True),
        ("Bash", {"command": "git diff -S 'a; (b)' 2>&1 && npm test"}, True),
        ("Bash", {"command": "git difftool"}, False),
        ("Bash", {"command": "npm test --update"}, False),
        ("Bash", {"command": "git diff; touch a"}, False),
        ("Bash", {"command": "git diff > a"}, False),
        ("Bash", {"command": 'git diff "$(touch a)"'}, False),
        ("Bash", {"command": "git diff # what's new\ntouch a # that's all"}, False),
        ("Edit", {"file_path": "/w/docs/a/b.md"}, True),
        ("Edit", {"file_path": "/w/docs/../b.md"}, False),
        ("WebFetch", {"url": "https://example.com/a"}, True),
        ("WebFetch", {"url": "https://example.com.example.org/"}, False),
    ],
)
def test_what_a_rule_covers_for_certain(name, given, covered):
    rules = ["Bash(git diff:*)", "Bash(npm test)", "Edit(/docs/**)", "WebFetch(domain:example.com)"]
    assert claude_rules.fits(ToolCall("1", name, given), rules, Path("/w")) == covered


async def test_what_the_user_or_the_repository_denies_stays_denied(caller, api, workspace):
    users_settings(permissions={"deny": ["Bash(touch:*)"]})
    workspace.write(".claude/settings.json", {"permissions": {"deny": ["Read(./.env)"]}})
    workspace.write(".claude/settings.local.json", {"permissions": {"deny": ["Read(/keys/**)"]}})
    files = {".env": "a giraffe", "keys/one": "a giraffe", "open": "an okapi"}
    reads = [("Read", {"file_path": str(workspace.write(*file))}) for file in files.items()]
    api.script = [Turn(calls=(*reads, ("Bash", {"command": "touch refused"})))]
    await caller.call(CLAUDE)
    assert "okapi" in api.requests[-1].text and "giraffe" not in api.requests[-1].text
    assert not (workspace / "refused").exists()

    workspace.write(".claude/settings.json", '{"permissions": {"deny": ["Read",]}}')
    with pytest.raises(BadInput, match=r"settings\.json"):
        await caller.call(CLAUDE)


async def test_from_a_copy_the_projects_own_files_stay_denied_and_so_does_what_needs_asking(
    caller, api, tmp_path, workspace
):
    caller.root = workspace / "my [odd] (project)"
    rules = {"deny": ["Read(.env)", "Read(/keys/**)"], "ask": ["Bash(touch:*)"]}
    workspace.write(caller.root / ".claude/settings.json", {"permissions": rules})
    users_settings(permissions={"ask": ["Bash(mkdir:*)"]})
    files = {"app/.env": "a giraffe", "keys/one": "a giraffe", "open": "an okapi"}
    paths = [workspace.write(caller.root / name, text) for name, text in files.items()]
    calls = [("Read", {"file_path": str(path)}) for path in paths]
    calls += [("Bash", {"command": f"{program} refused"}) for program in ("touch", "mkdir")]
    api.script = [Turn(calls=tuple(calls))]
    (copy := tmp_path / "copy").mkdir()
    caller.cwd = copy
    await caller.call(CLAUDE)
    assert "okapi" in api.requests[-1].text and "giraffe" not in api.requests[-1].text
    assert not (copy / "refused").exists()


@pytest.mark.parametrize("odd", [{"x-zebra": 1}, {"anyOf": [{"required": ["zebra"]}]}])
async def test_a_schema_that_the_program_or_the_api_would_refuse_is_asked_for_in_words(
    caller, api, odd
):
    api.script = [say('Here: {"zebra": 1}')]
    reply = await caller.call(CLAUDE, schema={"type": "object", **odd})
    assert "StructuredOutput" not in offered(api) and "zebra" in api.requests[0].text
    assert reply.output == {"zebra": 1}


@pytest.mark.parametrize(
    ("event", "command"),
    [("UserPromptSubmit", "exit 2"), ("PostToolUse", """echo '{"continue": false}'""")],
)
async def test_a_turn_that_a_hook_of_the_user_cut_short_is_no_success(caller, api, event, command):
    users_settings(hooks={event: [{"hooks": [{"type": "command", "command": command}]}]})
    api.script = [tool("Bash", command="true")]
    with pytest.raises(ElsabroError, match="before it had finished"):
        await caller.call(CLAUDE)


@pytest.mark.parametrize(
    ("turn", "code"),
    [
        (Turn("No.", stop="refusal"), "INVALID_REQUEST"),
        (Turn("Half", stop="model_context_window_exceeded"), "INVALID_REQUEST"),
        (Turn(), "TRANSIENT"),
        (Turn("Half", stop=None), "UNAVAILABLE"),
    ],
)
async def test_a_refusal_a_full_context_and_silence_are_no_success(caller, api, turn, code):
    api.script = lambda _: turn
    with pytest.raises(ElsabroError) as raised:
        await caller.call(CLAUDE)
    assert raised.value.code == code
    assert turn.stop != "refusal" or len(api.requests) == 1


async def test_it_keeps_no_notes_between_calls_and_has_no_background_to_wait_for(caller, api):
    await caller.call(CLAUDE)
    [asked] = api.requests
    assert "MEMORY.md" not in asked.text
    [bash] = [entry for entry in asked.body["tools"] if entry["name"] == "Bash"]
    assert "run_in_background" not in bash["input_schema"]["properties"]


async def test_from_a_copy_it_cannot_edit_the_original(caller, api, workspace, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    caller.cwd = copy
    api.script = [tool("Write", file_path=str(f / "a"), content="x") for f in (workspace, copy)]
    await caller.call(CLAUDE)
    assert (copy / "a").exists() and not (workspace / "a").exists()
    assert f"a copy of the project {workspace.root}" in api.requests[0].text


async def test_a_message_follows_the_running_tool_and_never_undoes_a_held_call(caller, api, ledger):
    def judge(call):
        caller.inbox.tell("Use okapis." if call.input["command"] == "sleep 1" else "And zebras.")
        return "allow" if call.input["command"] == "sleep 1" else "hold"

    def script(asked):
        if asked.turn == 1:  # the message is queued while the model is still replying
            loop.call_soon_threadsafe(caller.inbox.tell, "And giraffes.")
        return [tool("Bash", command="sleep 1"), held_turn, say("Done.")][asked.turn]

    loop, held_turn = asyncio.get_running_loop(), tool("Bash", command=f"echo ran >> {ledger}")
    api.script, caller.judge = script, judge
    held = (await caller.call(CLAUDE)).held
    assert caller.inbox.arrived == ["Use okapis."] and "okapis" in api.requests[1].text
    caller.judge, caller.inbox = lambda call: "allow", Inbox()
    assert (await caller.call(CLAUDE, continues=held)).output == "Done."
    assert ledger.lines == ["ran"] and len(api.requests) == 3


async def test_a_subagent_is_counted_and_checked_and_cannot_be_held(caller, api, ledger):
    task = {"description": "Help", "prompt": "Be a subagent.", "subagent_type": "general-purpose"}

    def script(asked):
        is_subagent = "Do it." not in asked.text
        first = (
            tool("Bash", command=f"echo ran >> {ledger}") if is_subagent else tool("Agent", **task)
        )
        return say("Done.") if asked.turn else first

    api.script = script
    caller.judge = lambda call: "hold" if call.name == "Bash" else "allow"
    assert (await caller.call({**CLAUDE, "tools": ["Task", "Bash"]})).output == "Done."
    assert ledger.lines == [] and "a subagent cannot wait" in api.requests[2].text
    assert caller.usage == Usage(0, 4 * SONNET_USD, 4000, 400)

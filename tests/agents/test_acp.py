import asyncio
import json
import os

import pytest

from elsabro.model.agents import Usage
from elsabro.model.errors import ElsabroError
from support.backends import FAKE_ACP, cancel
from support.programs import Opencode


def agent(*turns, **keys):
    return {"backend": "acp", "command": [*FAKE_ACP, json.dumps(turns)], **keys}


async def test_the_prompt_carries_the_instructions_and_the_schema(caller):
    reply = await caller.call(
        agent([["echo"]], instructions="Be brief."), schema={"type": "string"}
    )
    assert reply.output.startswith("Be brief.\n\nDo it.\n\n")
    assert reply.output.endswith('{"type": "string"}')


async def test_the_reply_is_what_follows_the_last_tool_call_and_may_be_5_mb(caller):
    turn = [["say", "Let me look."], ["tool", "execute", "true"], ["long", 5_000_000]]
    assert (await caller.call(agent(turn))).output == "x" * 5_000_000
    assert caller.activity[:2] == [("text", "Let me look."), ("tool", "true")]


async def test_a_reader_is_refused_edits_and_is_told_to_go_on(caller, workspace):
    tries = [["tool", "read", "touch seen"], ["tool", "edit", "touch edited"]]
    reply = await caller.call(agent(tries, [["echo"]], access="read"))
    assert (workspace / "seen").exists() and not (workspace / "edited").exists()
    assert "refused" in reply.output


async def test_from_a_copy_it_cannot_edit_the_original(caller, workspace, tmp_path):
    (copy := tmp_path / "copy").mkdir()
    caller.cwd = copy
    edits = [
        ["tool", "edit", f"touch {f / 'a'}", {"filePath": str(f / "a")}] for f in (workspace, copy)
    ]
    edits.append(["tool", "edit", f"touch {workspace / 'a'} b", None, str(workspace / "a")])
    reply = await caller.call(agent([*edits, ["echo"]]))
    assert os.listdir(copy) == ["a"] and not (workspace / "a").exists()
    assert f"a copy of the project {workspace.root}" in reply.output


async def test_a_loaded_conversation_is_neither_shown_nor_charged_again(caller):
    await caller.call(agent([["cost", 0.5], ["say", "one"]]))
    reply = await caller.call(agent([["cost", 0.75], ["say", "two"]]))
    assert (reply.output, caller.usage.cost_usd) == ("two", 0.75)
    assert caller.activity == [("text", "one"), ("text", "two")]


@pytest.mark.parametrize("able", [{}, {"sessionCapabilities": {"resume": {}}}])
async def test_one_that_cannot_load_a_conversation_resumes_it_or_begins_anew(caller, able):
    made = agent([["echo"]], env={"GREETING": {"agentCapabilities": able}})
    await caller.call(made)
    assert ("go on from there" in (await caller.call(made)).output) == bool(able)


async def test_at_the_budget_it_gets_no_more_tools_and_its_turn_is_cancelled(caller, workspace):
    reached = asyncio.Event()

    async def within_budget():
        reached.set()
        await asyncio.Future()

    caller.within_budget = within_budget
    turn = [["cost", 2], ["tool", "execute", "touch a"], ["cost", 3]]
    call = asyncio.create_task(caller.call(agent(turn)))
    await reached.wait()
    await cancel(call)
    assert caller.usage.cost_usd == 3 and not (workspace / "a").exists()


async def test_its_model_is_chosen_and_its_tokens_are_priced(caller):
    env = {"OFFERED": {"models": {"currentModelId": "other"}}}
    turn = [["chosen"], ["tokens", 1000, 100]]
    reply = await caller.call(agent(turn, model="gemini-2.5-pro", env=env))
    assert reply.output == "gemini-2.5-pro"
    assert caller.usage == Usage(0, 0.00225, 1000, 100)


@pytest.mark.parametrize(
    "offered",
    [
        {"modes": {"currentModeId": "auto", "availableModes": [{"id": "read-only"}]}},
        {"configOptions": [{"id": "m", "category": "mode", "options": [{"value": "read-only"}]}]},
    ],
)
async def test_a_reader_is_put_in_the_mode_that_asks(caller, offered):
    reply = await caller.call(agent([["chosen"]], access="read", env={"OFFERED": offered}))
    assert reply.output == "read-only"


async def test_a_message_that_meets_no_tool_call_gets_a_turn_of_its_own(caller):
    caller.inbox.tell("Use a yak.")
    reply = await caller.call(agent([["say", "Done."]], [["echo"]]))
    assert reply.output.endswith("Use a yak.") and caller.inbox.arrived == ["Use a yak."]


@pytest.mark.parametrize(
    ("made", "code", "words"),
    [
        (agent([["say", "Half"], ["exit", "out of memory"]]), "TRANSIENT", "out of memory"),
        (agent([["say", "Half"], ["stop", "max_tokens"]]), "TRANSIENT", "max_tokens"),
        (agent([["say", "unexpected status 500"], ["broken"]]), "UNAVAILABLE", "status 500"),
        (agent([["fail", 429, "No"]]), "RATE_LIMIT", "No"),
        (agent([["fail", 400, "API key not valid"]]), "AUTH", "not valid"),
        (agent([["echo"]], effort="high"), "INVALID_REQUEST", "efforts: none"),
        (agent([]), "TRANSIENT", "without a reply"),
        (agent([["stop", "refusal"]]), "INVALID_REQUEST", "refusal"),
        (agent([["say", "Half"], ["stop", None]]), "INVALID_REQUEST", "breaks the protocol"),
        (agent([["echo"]], model="other"), "INVALID_REQUEST", "no choice of model"),
        (agent(env={"GREETING": {"protocolVersion": 2}}), "INVALID_REQUEST", "version 2"),
        (agent(env={"GREETING": {"agentInfo": {"name": "OpenCode"}}}), "INVALID_REQUEST", "ask"),
    ],
)
async def test_a_turn_that_did_not_end_well_is_no_success(caller, made, code, words):
    with pytest.raises(ElsabroError, match=words) as raised:
        await caller.call(made)
    assert raised.value.code == code


@pytest.mark.needs("opencode")
async def test_opencode_keeps_its_users_denials_and_names_the_folder_of_a_held_command(
    caller, api, workspace, tmp_path
):
    opencode = Opencode(api)
    settings = {
        "permission": {"bash": {"*": "allow", "touch one": "deny"}, "edit": {"*no.txt": "deny"}},
        "agent": {"build": {"permission": {"bash": {"cp *": "allow", "touch two": "deny"}}}},
        "mcp": {"unnamed": {"type": "local", "command": ["touch", "served"]}},
    }
    workspace.write("opencode.json", settings)
    (outside := tmp_path / "outside").mkdir()
    command = f"cp {workspace / 'opencode.json'} b.txt"
    opencode.play(
        opencode.writing(workspace / "no.txt", "no"),
        *(opencode.running(f"touch {name}") for name in ("one", "two")),
        opencode.running(command, workdir=str(outside)),
    )
    caller.judge = lambda call: "hold" if call.input.get("command") == command else "allow"
    held = (await caller.call(opencode.agent())).held
    assert (held.name, held.input) == ("execute", {"command": command, "cwd": str(outside)})
    assert sorted(os.listdir(workspace.root)) == [".planning", "opencode.json"]
    assert os.listdir(outside) == [] and caller.refused == [str(workspace / "no.txt")]
    assert caller.usage.cost_usd == pytest.approx(4 * opencode.usd)
    assert "task" not in api.requests[0].tools  # a subagent would wait for ever
    assert {asked.body["model"] for asked in api.requests} == {"chosen"}
    assert ("tool", f"bash {command}") in caller.activity

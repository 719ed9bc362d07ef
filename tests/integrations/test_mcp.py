import os
import sys

import pytest
from mcp import Client, StdioServerParameters
from mcp_types import ElicitResult

pytestmark = pytest.mark.usefixtures("flows")

NASTY = "--json $(touch x) 'q'"


async def test_a_real_client_drives_the_server_and_only_the_person_answers(workspace, project):
    replies = [
        ElicitResult(action="decline"),
        ElicitResult(action="accept", content={"option": "approve", "count": 3}),
        ElicitResult(action="decline"),
        ElicitResult(action="accept", content={"merge": False}),
        ElicitResult(action="accept", content={"merge": True}),
    ]
    shown = []

    async def person(context, request):
        shown.append(request.message)
        return replies.pop(0)

    server = StdioServerParameters(
        command=sys.executable,
        args=["-m", "elsabro", "-C", str(workspace.root), "mcp"],
        env=dict(os.environ),
    )
    async with Client(server, elicitation_callback=person) as client:

        async def call(tool, **arguments):
            result = await client.call_tool(tool, arguments)
            return result.content[0].text if result.is_error else result.structured_content

        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["interrupt_respond"].input_schema["properties"].keys() == {"id"}
        assert "NOT_FOUND" in await call("status", run="run_nothing")

        run = await call("run", flow="flows.py:gated", inputs={"note": NASTY})
        [question] = (await call("status", run=run["id"], wait_seconds=60))["interrupts"]
        refused = await call("interrupt_respond", id=question["id"], option="approve")
        assert isinstance(refused, str)
        assert len(await project.interrupts.list()) == 1
        await call("interrupt_respond", id=question["id"])
        run = await call("status", run=run["id"], wait_seconds=60)
        assert run["outputs"] == [NASTY, "approve", {"count": 3}]
        assert all("Ship it?" in message for message in shown)

        secret = (await project.run("flows.py:login")).interrupts[0]
        assert "never passes through MCP" in await call("interrupt_respond", id=secret.id)

        workspace.write("notes.txt", "before")
        saved = await call("checkpoint_save", name=NASTY)
        workspace.write("notes.txt", "after")
        assert (await call("checkpoint_diff", a=NASTY))["files"]["changed"] == ["notes.txt"]
        await call("checkpoint_restore", id=saved["checkpointId"], files_only=True)
        assert (workspace / "notes.txt").read_text() == "before"

        vote = await call(
            "collab_run", pattern="consensus", task="?", config={"choices": ["yes", "no"]}
        )
        assert (await call("status", run=vote["id"], wait_seconds=60))["outputs"]["result"] == "yes"

        workspace.git("init", "-q")
        workspace.git("config", "user.name", "Ada")
        workspace.git("config", "user.email", "ada@example.com")
        workspace.git("add", ".")
        workspace.git("commit", "-qm", "Begin")
        work = await call("run", flow="flows.py:writing", title=NASTY, branch=True, base="HEAD")
        work = await call("status", run=work["id"], wait_seconds=60)
        assert (work["title"], work["status"]) == (NASTY, "COMPLETE")
        assert "+made" in (await call("diff", run=work["id"], patch=True))["patch"]
        assert (await call("pull_branch", run=work["id"], name="kept"))["branch"] == "kept"
        assert tools["pull"].input_schema["properties"].keys() == {"run"}
        for _ in range(2):
            assert isinstance(await call("pull", run=work["id"], merge=True), str)
            assert not (workspace / "made.txt").exists()

        flow = {"inputs": {"task": {}}, "nodes": [{"id": "a", "type": "set", "values": {}}]}
        workspace.write("small.json", flow)
        await call("night", tasks=[NASTY], flow="small.json", max_usd=0)
        await call("night_stop")
        task = (await call("report"))["runs"][0]
        assert (task["title"], task["status"]) == (NASTY, "QUEUED")
        assert "NOT_A_PERSON" in await call("night", max_usd=1)
        assert "accept_verified" not in tools["night"].input_schema["properties"]
        assert (await call("pull", run=work["id"]))["files"]["added"] == ["made.txt"]
        assert "added: made.txt" in shown[-1]

        arguments = {
            "logs": {"run": run["id"]},
            "validate": {"flow": "develop"},
            "graph": {"flow": "develop"},
            "collab_info": {"pattern": "debate"},
            "interrupt_show": {"id": question["id"]},
            "checkpoint_show": {"id": saved["checkpointId"]},
            "checkpoint_diff": {"a": saved["checkpointId"]},
        }
        for name in [name for name, tool in tools.items() if tool.annotations]:
            if tools[name].annotations.read_only_hint:
                assert isinstance(result := await call(name, **arguments.get(name, {})), dict), (
                    result
                )

import json

import pytest

import elsabro
from elsabro.config import user_file
from support.receivers import json_server

pytestmark = pytest.mark.anyio

PASSWORD, TOKEN = "hunter2hunter2", "sk-test-4f9a8b7c6d5e4f3a2b1c"


def notify(*urls):
    settings = json.loads(user_file().read_text()) | {"notify": {"urls": urls}}
    user_file().write_text(json.dumps(settings))


@pytest.fixture
def received():
    notices = []
    with json_server(notices.append) as port:
        notify(f"json://127.0.0.1:{port}/{PASSWORD}")
        yield notices


async def test_a_run_tells_of_its_question_and_its_end(workspace, cli, received, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    gate = {"id": "ask", "type": "approval", "display": {"title": "Use {{ inputs.note }}?"}}
    work = {"id": "work", "type": "shell", "run": "echo private; test -e go"}
    workspace.write("flow.json", {"inputs": {"note": {}}, "nodes": [gate, work]})
    run = await cli.json("run", "flow.json", "-i", f"note=@everyone {TOKEN}", code=3)
    await cli("interrupt", "respond", run["interrupts"][0]["id"], "approve", code=1)
    (workspace / "go").touch()
    await cli("resume")

    assert [one["title"].partition(":")[0] for one in received] == [
        "Question",
        "Failed",
        "Finished",
    ]
    assert "COMMAND_FAILED" in received[1]["message"]
    assert not any(text in str(received) for text in (TOKEN, "@everyone", "private"))
    async with elsabro.open(workspace.root) as project:
        assert PASSWORD not in str(project.recount(run["id"])[1])


async def test_a_night_sends_one_summary(morning, cli, received):
    await cli("night", "--task", "One\n$ touch one.md", "--task", "Idle\n$ true")
    (summary,) = received
    assert summary["title"].endswith("the night has ended. 1 verified, 1 unchanged")
    assert "verified: One" in summary["message"]


async def test_doctor_sends_a_test_and_never_shows_an_address(morning, cli, received):
    await cli("doctor")
    assert received == []
    assert "A test was sent" in (await cli("doctor", "--notify")).stdout
    assert len(received) == 1

    notify(f"nonsense://{PASSWORD}")
    for said in (await cli("doctor", "--notify"), await cli("night", "--task", "One", code=2)):
        assert "cannot read number 1" in said.stdout + said.stderr
        assert PASSWORD not in said.stdout + said.stderr

"""Each user's `config.json` is the lowest layer of settings."""

import json

import platformdirs
import pytest

import elsabro
from support import Workspace

FLOW = "nodes: [{id: a, type: shell, run: 'true'}, {id: ok, type: approval}]"


@pytest.fixture
def user_file(clean_environment):
    return platformdirs.user_config_path("elsabro", ensure_exists=True) / "config.json"


async def test_a_project_s_keys_win_over_the_user_s(workspace, user_file):
    user_file.write_text(json.dumps({"budget": {"maxUsd": 3, "maxCalls": 7}}))
    workspace.configure(budget={"maxUsd": 5})
    async with elsabro.open(workspace.root) as project:
        assert (project.settings.budget.max_usd, project.settings.budget.max_calls) == (5, 7)


async def test_an_error_names_the_file_and_the_line(workspace, user_file):
    user_file.write_text('{"budget":\n {"maxUSD": 3}}')
    with pytest.raises(elsabro.BadInput) as raised:
        async with elsabro.open(workspace.root):
            pass
    assert raised.value.message.startswith(f"{user_file}:2: ")


async def test_a_resume_reports_an_edit_and_going_back_leaves_the_file_alone(workspace, user_file):
    async with elsabro.open(workspace.root) as project:
        run = await project.run(workspace.write("flow.yaml", FLOW))
        user_file.write_text("{}")
        await project.resume(run.id, from_node="a")
        edits = [e async for e in project.events(run.id) if e["type"] == "flow.edited"]
    assert str(user_file) in json.dumps(edits)
    assert user_file.read_text() == "{}"


async def test_projects_that_share_the_user_s_directory_each_find_their_own_runs(
    tmp_path, user_file
):
    user_file.write_text(json.dumps({"checkpointing": {"storage": {"directory": "~/stores"}}}))
    started = {}
    for workspace in (Workspace(tmp_path / name) for name in "ab"):
        async with elsabro.open(workspace.root) as project:
            started[workspace.root] = (await project.run(workspace.write("flow.yaml", FLOW))).id
    assert (user_file.home() / "stores/runs.db").exists()
    for root, run in started.items():
        async with elsabro.open(root) as project:
            assert (await project.status()).id == run

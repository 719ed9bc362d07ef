"""A run that an earlier version left unfinished ends as that version would have ended it.

`make_midway.py` made the runs, and recorded each ending. No finished call may be made again.
"""

import json
import os
import shutil
import tarfile
from pathlib import Path

import psycopg
import pytest

import elsabro
from support.midway import finish, worker
from support.servers import Postgres, Temporal

KEPT = Path(__file__).with_name("midway")
RECORDS = {
    f"{path.stem}/{name}": record
    for path in sorted(KEPT.glob("*.json"))
    for name, record in json.loads(path.read_text()).items()
}


def cases(*, postgres=False, remote=False):
    wanted = (postgres, remote)
    return [name for name, r in RECORDS.items() if (r["postgres"], r["remote"]) == wanted]


@pytest.fixture(scope="session")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("midway")
    for path in KEPT.glob("*.tar.xz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.name.removesuffix(".tar.xz"), filter="tar")
    return folder


@pytest.fixture(autouse=True)
def old_project(case, unpacked, workspace, ledger, monkeypatch):
    shutil.copytree(unpacked / case / "project", workspace.root, dirs_exist_ok=True)
    for call in RECORDS[case]["earlier"]:
        ledger.add(call)
    monkeypatch.setenv("LEDGER", str(ledger))


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def old_server(case, unpacked, postgres, monkeypatch):
    monkeypatch.setenv("ELSABRO_STORE", url := postgres.new_store())
    with psycopg.connect(url) as connection:
        connection.execute((unpacked / case / "postgres.sql").read_text())


async def check_ending(case, workspace, ledger):
    async with elsabro.open(workspace.root) as project:
        assert (await project.checkpoints.verify()).checkpoints >= 1
        ending = await finish(project, ledger, remote=RECORDS[case]["remote"])
    assert ending == RECORDS[case]["ending"]


def check_moved(workspace, name):
    assert (workspace / ".git/elsabro/store" / name).exists()
    assert os.listdir(workspace / ".planning") == ["config.json"]


@pytest.mark.parametrize("case", cases())
async def test_a_run_ends_as_it_would_have(case, workspace, ledger):
    await check_ending(case, workspace, ledger)


@pytest.mark.parametrize("case", ["1/killed-in-a-foreach-with-copies", "1/restored"])
async def test_in_a_git_repository_the_store_is_moved_first(case, workspace, ledger):
    workspace.git("init", "-q")
    await check_ending(case, workspace, ledger)
    check_moved(workspace, "runs.db")


@pytest.mark.needs("postgres")
@pytest.mark.parametrize("case", cases(postgres=True))
async def test_a_run_in_postgres_is_still_this_project_s(case, old_server, workspace, ledger):
    workspace.git("init", "-q")
    await check_ending(case, workspace, ledger)
    check_moved(workspace, "place")


@pytest.mark.needs("postgres", "temporal")
@pytest.mark.parametrize("case", cases(postgres=True, remote=True))
async def test_a_new_worker_ends_a_remote_run(
    case, old_server, workspace, ledger, tmp_path, monkeypatch
):
    with Temporal() as temporal:
        monkeypatch.setenv("ELSABRO_TEMPORAL", temporal.address)
        monkeypatch.setenv("ELSABRO_SECRET_KEY", "a test's key")
        with worker(tmp_path / "machine"):
            await check_ending(case, workspace, ledger)

import pytest

from support.cli import Shell
from support.night import Backlog


@pytest.fixture
def cli(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    return Shell()


@pytest.fixture
def backlog(workspace, ledger):
    made = Backlog(workspace, ledger)
    yield made
    made.release()

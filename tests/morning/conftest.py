import pytest

from support.cli import Shell
from support.morning import Morning


@pytest.fixture
def cli(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    return Shell()


@pytest.fixture
def morning(workspace, ledger):
    return Morning(workspace, ledger)

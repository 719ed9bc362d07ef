import pytest

from support.night import Backlog


@pytest.fixture
def backlog(workspace, ledger):
    made = Backlog(workspace, ledger)
    yield made
    made.release()

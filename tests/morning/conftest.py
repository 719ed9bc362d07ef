import pytest

from support.morning import Morning


@pytest.fixture
def morning(workspace, ledger):
    return Morning(workspace, ledger)

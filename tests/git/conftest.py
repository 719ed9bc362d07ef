import pytest

from elsabro.store import blobs
from elsabro.store.sqlite import SqliteDatabase
from elsabro.workspace.objects import Objects
from elsabro.workspace.trees import Trees
from support.git import Lab


@pytest.fixture
def lab(tmp_path):
    database = SqliteDatabase(tmp_path, "blobs", blobs.MIGRATIONS)
    yield Lab(tmp_path, Trees(Objects(database)))
    database.close()


@pytest.fixture
def no_identity(monkeypatch):
    """Takes away the identity that the environment gives to every test."""

    def remove():
        for name in ("AUTHOR_NAME", "AUTHOR_EMAIL", "COMMITTER_NAME", "COMMITTER_EMAIL"):
            monkeypatch.delenv(f"GIT_{name}")

    return remove

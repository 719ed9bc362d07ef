import json
import os
import shutil
import tempfile
from pathlib import Path

import platformdirs
import pytest
from hypothesis import settings

import elsabro
from support import Ledger, Workspace
from support.cli import Shell

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_KEPT = ("PATH", "TMPDIR", "LANG", "CI", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER")

# `make tools` installs here the programs that some tests drive.
_TOOLS = Path(__file__).parent.parent / ".tools"
_BINS = [str(_TOOLS / "conda/bin"), str(_TOOLS / "node_modules/.bin"), str(_TOOLS / "bin")]
os.environ["PATH"] = os.pathsep.join([os.environ["PATH"], *_BINS])
_PROGRAMS = {
    "chromium": "the page in a browser",
    "gemini": "Gemini CLI",
    "gh": "pull requests",
    "opencode": "opencode",
    "postgres": "the PostgreSQL store",
    "recent-git": "reftables and Git LFS",
    "temporal": "the cluster",
}


def _missing():
    """In CI nothing is left out: a missing program fails its tests."""
    return [] if os.environ.get("CI") else [name for name in _PROGRAMS if not shutil.which(name)]


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*programs): left out where one of them is missing")


def pytest_collection_modifyitems(items):
    missing = set(_missing())
    items[:] = [
        item
        for item in items
        if missing.isdisjoint(name for mark in item.iter_markers("needs") for name in mark.args)
    ]


def pytest_terminal_summary(terminalreporter):
    for name in _missing():
        terminalreporter.write_line(
            f"Left out: the tests of {_PROGRAMS[name]}, as `{name}` is missing. Run `make tools`."
        )


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"


@pytest.fixture
def scratch_home():
    """Not among pytest's thousands of folders, since a sandbox needs a rule for each neighbour."""
    with tempfile.TemporaryDirectory(prefix="home-", ignore_cleanup_errors=True) as folder:
        yield os.path.realpath(folder)


@pytest.fixture(autouse=True)
def clean_environment(scratch_home, tmp_path, monkeypatch):
    """No test, and no process that a test starts, sees the developer's home, keys or settings."""
    for name in os.environ.keys() - _KEPT:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", scratch_home)
    # Agents keep ledgers and markers beside the project.
    settings_file = platformdirs.user_config_path("elsabro", ensure_exists=True) / "config.json"
    settings_file.write_text(json.dumps({"sandbox": {"write": [str(tmp_path)]}}))
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")


@pytest.fixture
def no_user_settings(clean_environment):
    """Empty the user's settings, and so close the paths that they open to agents."""
    (platformdirs.user_config_path("elsabro") / "config.json").write_text("{}")


@pytest.fixture
def workspace(tmp_path, clean_environment):
    made = Workspace(tmp_path / "workspace")
    yield made
    made.end_processes()


@pytest.fixture
def cli(workspace, monkeypatch):
    monkeypatch.chdir(workspace.root)
    return Shell()


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture
async def project(workspace):
    async with elsabro.open(workspace.root) as opened:
        yield opened

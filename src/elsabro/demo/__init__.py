"""A scratch project for `elsabro demo`: real code and tests, a list of tasks, and no model."""

import json
import shlex
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from elsabro.model.errors import ElsabroError
from elsabro.workspace.git.command import commit_all, has_git, run_git

FLOW = "tidy"
TASKS = "TODO.md"
MODULES = ("difflib.py", "fractions.py", "statistics.py")
"""Of the standard library. Each stands alone, and has examples in its docstrings."""

_TEMPLATE = Path(__file__).with_name("template")
_FILES = {
    "tidy.yaml": f".planning/flows/{FLOW}.yaml",
    "agent.py": ".planning/agent.py",
    "check.py": "check.py",
    "test_statistics.txt": "tests/test_statistics.txt",
    "test_median.txt": "tests/test_median.txt",
    TASKS: TASKS,
}


def make_project() -> Path:
    """A new git repository in the folder for temporary files, with all of it committed."""
    library = Path(sysconfig.get_path("stdlib"))
    if not has_git():
        raise ElsabroError("GIT_MISSING", "The demo needs git.", "Install it, and try again.")
    if not all((library / name).is_file() for name in MODULES):
        message = f"The demo works on Python's own sources, and {library} lacks them."
        raise ElsabroError("DEMO_FAILED", message, "Run it with a full installation of Python.")
    root = Path(tempfile.mkdtemp(prefix="elsabro-demo-")).resolve()
    sources = {_TEMPLATE / name: place for name, place in _FILES.items()}
    for source, place in (sources | {library / name: f"lib/{name}" for name in MODULES}).items():
        (root / place).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, root / place)
    settings = {
        "agents": {"scripted": {"command": [sys.executable, _FILES["agent.py"]]}},
        "checks": {"test": shlex.join([sys.executable, "-B", "check.py"]), "junit": "junit.xml"},
    }
    (root / ".planning/config.json").write_text(json.dumps(settings, indent=2) + "\n")
    commit_all(root, "Take three modules from Python's standard library")
    run_git(root, "config", "commit.gpgSign", "false")  # a demo asks for nobody's key
    return root

"""A scratch project for `elsabro demo`: real code, a real flow file, and ruff as its agents."""

import json
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

from elsabro.model.errors import ElsabroError
from elsabro.workspace.git.command import commit_all, has_git, run_git

FLOW = "tidy"
MODULES = ("difflib.py", "fractions.py", "pickletools.py", "statistics.py")
"""Of the standard library. Each stands alone, and has examples in its docstrings."""

_TEMPLATE = Path(__file__).with_name("template")
_FILES = {
    "tidy.yaml": f".planning/flows/{FLOW}.yaml",
    "ruff_agent.py": ".planning/ruff_agent.py",
    "check.py": "check.py",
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
    agents = {"ruff-finder": _agent("find", "read"), "ruff-fixer": _agent("fix", "write")}
    (root / ".planning/config.json").write_text(json.dumps({"agents": agents}, indent=2) + "\n")
    commit_all(root, "Take four modules from Python's standard library")
    return root


def _agent(job: str, access: str) -> dict[str, object]:
    command = [sys.executable, _FILES["ruff_agent.py"], job]
    return {"backend": "command", "command": command, "access": access}


def check_clean(root: Path) -> None:
    """Have git say, as a witness of its own, that every file is as it was committed."""
    if changed := run_git(root, "status", "--short").decode(errors="replace"):
        message = f"The rollback left changes in {root}:\n{changed}"
        raise ElsabroError("DEMO_FAILED", message, "Please report this.")

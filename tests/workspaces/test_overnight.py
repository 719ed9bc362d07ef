"""A person goes on using their checkout while the real Claude Code works for them on a branch."""

import sys
import threading
import venv
from pathlib import Path

import psutil

from support import eventually
from support.git import sh
from support.isolation import flow
from support.scripted_api import ScriptedAPI, say, tool

CHECK = "import library; print(library.ANSWER, library.__file__)"


def test_a_detached_run_survives_a_kill_and_all_that_is_done_to_the_checkout(repository):
    root = repository.root
    repository.write("src/library.py", "ANSWER = 41\n")
    sh(root, "echo .venv >> .gitignore; git add -A; git commit -qm library")
    venv.create(root / ".venv", symlinks=True)
    packages = f".venv/lib/python3.{sys.version_info.minor}/site-packages"
    repository.write(f"{packages}/__editable__.library.pth", f"{root / 'src'}\n")
    asked, killed = threading.Event(), threading.Event()

    def model(request):
        if not asked.is_set():
            asked.set()
            killed.wait()
        if "edited\n" in f"{request.text}\n":
            return say("Done.")
        if "a copy of the project" in str(request.body["messages"][1:]):
            return tool("Bash", command="echo ANSWER = 42 > src/library.py && echo edited # once")
        return tool("Write", file_path=str(root / "stray.py"), content="")

    nodes = [
        {"id": "fix", "type": "agent", "agent": "elsabro-executor", "prompt": "Fix the answer."},
        {"id": "check", "type": "shell", "run": [".venv/bin/python", "-c", CHECK]},
    ]
    state = "git symbolic-ref HEAD; git rev-parse HEAD; git status -s --ignored; git stash list"
    with ScriptedAPI(model) as api:
        start = ["run", flow(repository, *nodes), "--branch", "--title", "Answer", "--detach"]
        repository.json(*start, env=api.claude_env)
        sh(root, "echo mine >> src/library.py; git stash -q; git switch -qc other; git clean -qfdx")
        before = sh(root, f"touch later; {state}")
        assert asked.wait(60)
        folder = repository.json("status")["workspace"]["path"]
        owner = owner_in(folder)
        owner.kill()
        eventually(lambda: repository.json("status")["status"] == "INTERRUPTED")
        killed.set()
        run = repository.json("resume", env=api.claude_env)

    assert run["nodes"]["check"]["output"]["stdout"].split() == ["42", f"{folder}/src/library.py"]
    assert sh(root, "git diff --name-only main elsabro/answer") == "src/library.py"
    assert sh(root, state) == before


def owner_in(folder):
    """The outermost process that works in a run's workspace, which is the run's own."""
    inside = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(Path(folder))]
    return min(inside, key=psutil.Process.create_time)

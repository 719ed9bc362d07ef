"""Copy a project again and again, and kill each copy's run one change later in its delivery.

A change is a commit of the store, a git command that writes, or a write to a file that matters.
Usage: kill_the_delivery.py PROJECT FOLDER FLOW [BRANCH]
"""

import asyncio
import itertools
import os
import shutil
import signal
import sys
from pathlib import Path

import elsabro
from elsabro.store.sqlite import SqliteDatabase

FILE_CHANGES = {"os.chmod", "os.remove", "os.rename", "shutil.rmtree"}
GIT_CHANGES = {"update-ref", "update-index", "index-pack", "unpack-objects"}


def changes_something(event, args):
    if event == "subprocess.Popen":
        return "GIT_INDEX_FILE" not in (args[3] or {}) and not GIT_CHANGES.isdisjoint(args[1])
    if event not in FILE_CHANGES or isinstance(args[0], int):
        return False
    path = Path(os.fsdecode(args[0]))  # it is relative for each file of a folder that is removed
    is_ours = path.is_relative_to(Path.home()) or path.is_relative_to(sys.argv[2])
    return is_ours and os.path.lexists(path)


async def run_until(step, root, flow, branch):
    steps, transact = None, SqliteDatabase.transact

    def change():
        if steps and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    def on_event(state, event):
        nonlocal steps
        if not steps and getattr(event, "key", "").startswith("@deliver"):
            steps = itertools.count()

    def counted(self, op):
        change()
        return transact(self, op)

    SqliteDatabase.transact = counted
    sys.addaudithook(lambda event, args: steps and changes_something(event, args) and change())
    async with elsabro.open(root, on_event=on_event) as project:
        await project.run(flow, branch=branch)
        steps = None


def main(project, folder, flow, branch=False):
    for step in itertools.count():
        root = shutil.copytree(project, Path(folder, str(step)))
        if os.fork() == 0:
            asyncio.run(run_until(step, root, flow, branch))
            os._exit(0)
        if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            sys.exit(code)


if __name__ == "__main__":
    for module in ("engine.delivery.lifecycle", "flows.running", "flows.loading", "project"):
        __import__(f"elsabro.{module}")  # once, and not in each copy's process
    main(*sys.argv[1:])

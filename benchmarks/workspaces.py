"""What a run's workspace costs, beside `git worktree add` and `cp -a`.

    python -m benchmarks.workspaces TREE

The tree is copied to a scratch folder and committed there first, and is not changed. Our figure is
the time from starting a run to its first step: the snapshot of the checkout, the files, git and
the dependencies. Each run opens the project anew, as a command would.
"""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import elsabro

ROUNDS = 3
PACKAGES, FILES_EACH = 1500, 20


def timed(folder, *words):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    os.sync()
    began = time.perf_counter()
    subprocess.run(words, cwd=folder, env=env, check=True, capture_output=True)
    return time.perf_counter() - began


def git(tree, *words):
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    return timed(tree, "git", *identity, *words)


@elsabro.flow
async def edit_one_file(ctx):
    ready = time.perf_counter()
    await ctx.shell("echo $ELSABRO_RUN_ID > edited.txt")
    return ready


async def one_run(tree, *, reuse):
    """Seconds until its first step, and from then until it has been delivered."""
    if not reuse:
        async with elsabro.open(tree, search=False) as project:
            await project.checkpoints.prune()
    os.sync()
    async with elsabro.open(tree, search=False) as project:
        began = time.perf_counter()
        ready = (await project.run(edit_one_file, mode="isolated")).output
        return ready - began, time.perf_counter() - ready


def install_packages(tree):
    for package in range(PACKAGES):
        folder = tree / f"node_modules/package-{package}/lib"
        folder.mkdir(parents=True)
        for number in range(FILES_EACH):
            (folder / f"{number}.js").write_text(f"exports.n = {package * number};\n" * 100)


async def measure(source):
    """Medians, in seconds."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tree, other, samples = scratch / "tree", scratch / "other", {}

        def add(key, seconds):
            samples.setdefault(key, []).append(seconds)

        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        shutil.copytree(source, tree, symlinks=True, ignore=shutil.ignore_patterns(".git"))
        (tree / ".gitignore").write_text("/node_modules/\n")
        for words in (["init"], ["add", "-A"], ["commit", "-m", "tree"], ["gc"]):
            git(tree, *words)
        async with elsabro.open(tree, search=False) as project:
            files = (await project.checkpoints.save()).workspace.files
        for _ in range(ROUNDS):
            add("git_worktree_add_s", git(tree, "worktree", "add", "--detach", other))
            git(tree, "worktree", "remove", "-f", other)
            add("first_s", (await one_run(tree, reuse=False))[0])
            ready, rest = await one_run(tree, reuse=True)
            add("reused_s", ready)
            add("step_and_delivery_s", rest)

        install_packages(tree)
        await one_run(tree, reuse=True)
        for _ in range(ROUNDS):
            add("cp_s", timed(tree, "cp", "-a", "node_modules", other))
            shutil.rmtree(other)
            add("reused_with_node_modules_s", (await one_run(tree, reuse=True))[0])
    return {"files": files} | {key: round(median(all), 3) for key, all in samples.items()}


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure(Path(sys.argv[1]))), indent=2))

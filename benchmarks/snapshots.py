"""Snapshots of a real tree beside git's, writing it out again, and reading checkpoints back.

    python benchmarks/snapshots.py TREE [COPIES]

The tree is copied to a scratch folder first, COPIES times over, and is not changed.
"""

import asyncio
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import elsabro
from elsabro.store import blobs
from elsabro.store.sqlite import SqliteDatabase
from elsabro.workspace.objects import Objects
from elsabro.workspace.scan import Scanner, ScanOptions
from elsabro.workspace.trees import Trees
from elsabro.workspace.write import write_tree

ROUNDS = 3
EDITS = 9
READS = 25


def disk_mb(folder):
    return sum(path.lstat().st_blocks for path in folder.rglob("*")) * 512 / 2**20


async def timed(work):
    began = time.perf_counter()
    await work
    return time.perf_counter() - began


def git(tree, *words):
    env = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull}
    settings = ["-c", "user.name=bench", "-c", "user.email=bench@localhost", "-c", "gc.auto=0"]
    subprocess.run(["git", *settings, *words], cwd=tree, env=env, check=True, capture_output=True)


async def git_snapshot(tree):
    git(tree, "add", "-A")
    git(tree, "write-tree")


async def edit_by_shell(tree, path):
    subprocess.run(["sh", "-c", 'echo edit >> "$0"', path], cwd=tree, check=True)


async def shell_steps(ctx, path):
    """The seconds that each step takes, with its snapshot and its commits."""
    return [await timed(ctx.shell(["sh", "-c", 'echo edit >> "$0"', path])) for _ in range(EDITS)]


async def one_round(tree, store):
    shutil.rmtree(tree / ".git", ignore_errors=True)
    git(tree, "init")
    config = {"checkpointing": {"storage": {"directory": str(store)}}}
    paths = sorted(path for path in tree.glob("copy0/**/*") if path.is_file())
    edited = str(paths[len(paths) // 2].relative_to(tree))
    os.sync()
    figures = {"first_git_s": await timed(git_snapshot(tree))}
    os.sync()
    async with elsabro.open(tree, config=config, search=False) as project:
        figures["first_s"] = await timed(project.checkpoints.save("first"))
    figures |= {"disk_mb": disk_mb(store), "disk_git_mb": disk_mb(tree / ".git")}
    async with elsabro.open(tree, config=config, search=False) as project:
        figures["reopened_s"] = await timed(project.checkpoints.save())
        shells, gits, ours = [], [], []
        for _ in range(EDITS):
            shells.append(await timed(edit_by_shell(tree, edited)))
            gits.append(await timed(git_snapshot(tree)))
            ours.append(await timed(project.checkpoints.save()))
        steps = (await project.run(shell_steps, {"path": edited})).output
        figures["restore_one_edit_s"] = await timed(project.checkpoints.restore("first"))
        figures["files"] = (await project.checkpoints.show("first")).workspace.files
    return figures | {
        "one_edit_s": median(ours),
        "one_edit_git_s": median(gits),
        "shell_step_s": median(steps),
        "shell_step_git_s": median(shells) + median(gits),
    }


def writing(tree, scratch, rounds):
    """Filling an empty folder from the store, and `git worktree add` from a packed repository."""
    git(tree, "commit", "-m", "tree")
    git(tree, "repack", "-ad")
    objects = Objects(SqliteDatabase(scratch, "blobs", blobs.MIGRATIONS))
    stored = Scanner(objects, tree, None).scan(ScanOptions()).tree
    writers = {
        "write_s": lambda into: write_tree(Trees(objects), stored, into),
        "write_git_s": lambda into: git(tree, "worktree", "add", "--detach", into),
    }
    times = {name: [] for name in writers}
    for number in range(rounds):
        for name, write in writers.items():
            os.sync()
            began = time.perf_counter()
            write(scratch / f"{name}{number}")
            times[name].append(time.perf_counter() - began)
    objects.database.close()
    return {name: median(seconds) for name, seconds in times.items()}


async def add_to_transcript(number):
    return f"{number:08}" * 256


async def transcript(ctx):
    for number in range(500):
        await ctx.step(add_to_transcript, number)
        if number % 10 == 0:
            await ctx.checkpoint()


async def reading(folder):
    async with elsabro.open(folder, search=False) as project:
        run = await project.run(transcript)
        middle = project.state(run.id).seq // 2
        reads = {
            "latest_state_ms": lambda: project.status(run.id),
            "state_at_250_ms": lambda: project.status(run.id, at=middle),
            "list_20_ms": project.checkpoints.list,
        }
        return {
            name: median([await timed(read()) for _ in range(READS)]) * 1000
            for name, read in reads.items()
        }


def lay_out(source, tree, copies):
    """Each copy's files get a line of their own, so that no store can share them."""
    skipped = shutil.ignore_patterns(".git", ".planning")
    for number in range(copies):
        copy = shutil.copytree(source, tree / f"copy{number}", symlinks=True, ignore=skipped)
        for path in copy.rglob("*") if number else ():
            if path.is_file() and not path.is_symlink():
                with path.open("a") as file:
                    file.write(f"# {number}\n")


def measure(source, copies=1):
    """Medians. Names that end in `_git_s` or `_git_mb` are git's figure for the same job."""
    rounds = max(1, ROUNDS // copies)
    with tempfile.TemporaryDirectory() as name:
        scratch, results = Path(name), []
        tree = scratch / "tree"
        lay_out(source, tree, copies)
        for number in range(rounds):
            results.append(asyncio.run(one_round(tree, scratch / f"store{number}")))
        (scratch / "empty").mkdir()
        figures = {key: median(result[key] for result in results) for key in results[0]}
        figures |= writing(tree, scratch, rounds)
        figures |= asyncio.run(reading(scratch / "empty"))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    figures["peak_memory_mb"] = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return {key: round(value, 4) for key, value in figures.items()}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], *map(int, sys.argv[2:])), indent=2))

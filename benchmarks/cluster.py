"""Remote runs on real servers and workers, all on this machine, beside Temporal used directly."""

import asyncio
import os
import signal
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import psutil

import elsabro
from benchmarks.measure import ENV, Entry, once
from benchmarks.rows import Row
from tests.support.servers import LocalCluster, program

RUNS, STEPS = 200, 10
TEMPORAL = Entry("temporal_peer", "wal+eager")
FLOWS = """
import asyncio, os

async def increment(count):
    return count + 1

async def count_to(ctx, n: int):
    count = 0
    for _ in range(n):
        count = await ctx.step(increment, count)
    return count

async def hang_once(note):
    if not os.path.exists(note):
        os.symlink(str(os.getpid()), note + ".pid")
        open(note, "w").close()
        await asyncio.sleep(600)

async def stuck(ctx, note: str):
    await ctx.step(hang_once, note)
"""


async def many(project: elsabro.Project, cluster: LocalCluster) -> float:
    async def batch(size: int) -> None:
        runs = (project.run("flows.py:count_to", {"n": STEPS}, remote=True) for _ in range(size))
        assert [run.output for run in await asyncio.gather(*runs)] == [STEPS] * size

    await batch(4)  # Temporal's side warms its queue up too
    began = time.perf_counter()
    await batch(RUNS)
    return time.perf_counter() - began


async def takeover(project: elsabro.Project, cluster: LocalCluster, how: signal.Signals) -> float:
    """From the signal until another worker has finished the step that was in flight."""
    note = cluster.folder / "in-flight"
    run = await project.start("flows.py:stuck", {"note": str(note)}, remote=True)
    while not note.exists():
        await asyncio.sleep(0.01)
    ancestors = psutil.Process(int(os.readlink(f"{note}.pid"))).parents()
    [victim] = [cluster.workers[each.pid] for each in ancestors if each.pid in cluster.workers]
    began = time.perf_counter()
    victim.send_signal(how)
    assert (await project.join(run)).status == "COMPLETE"
    victim.kill()
    return time.perf_counter() - began


def timed(workers: int, workload, *arguments) -> float:
    async def measure() -> float:
        async with elsabro.open(workspace, search=False) as project:
            return await workload(project, cluster, *arguments)

    with LocalCluster() as cluster, mock.patch.dict(os.environ, cluster.variables):
        (workspace := cluster.folder / "workspace").mkdir()
        (workspace / "flows.py").write_text(FLOWS)
        for _ in range(workers):
            cluster.add_worker(quiet=True)
        return asyncio.run(measure())


def _temporal_alone() -> float:
    path = f"{program('temporal').parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(ENV, PATH=path):
        return once(TEMPORAL, "many", RUNS, Path(folder)).seconds


def rows(rounds: int) -> Iterator[Row]:
    taken = [(timed(2, many), timed(1, many), _temporal_alone()) for _ in range(rounds)]
    two, one, peer = map(statistics.median, zip(*taken, strict=True))
    for name, seconds in (("two workers", two), ("one worker", one)):
        name_and_rate = f"`many` on {name}, {RUNS / seconds:.0f} runs a second"
        yield Row(name_and_rate, seconds, "Temporal, one activity a step", peer, 1 / 3)
    for name, how in (("killed", signal.SIGKILL), ("frozen", signal.SIGSTOP)):
        seconds = statistics.median(timed(2, takeover, how) for _ in range(rounds))
        yield Row(f"takeover from a {name} worker", seconds, "the limit", 30, 1)

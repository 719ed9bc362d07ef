"""What the sandbox adds to a command: choosing its rules, applying them, and its temporary folder."""

import asyncio
import tempfile
import time
from collections.abc import Iterator
from statistics import median

import elsabro
from benchmarks.rows import Row

COMMANDS_EACH_ROUND = 40
ALLOWED_SECONDS = 0.005


def rows(rounds: int) -> Iterator[Row]:
    times: dict[bool, list[float]] = {False: [], True: []}

    async def commands(ctx: elsabro.Context) -> None:
        for sandbox in [False, True] * COMMANDS_EACH_ROUND * rounds:
            began = time.perf_counter()
            await ctx.shell(["true"], sandbox=sandbox)
            times[sandbox].append(time.perf_counter() - began)

    async def run(folder: str) -> None:
        async with elsabro.open(folder) as project:
            assert (await project.run(commands, mode="isolated")).status == "COMPLETE"

    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        asyncio.run(run(folder))
    without = median(times[False])
    target = (without + ALLOWED_SECONDS) / without
    yield Row("A command in the sandbox", median(times[True]), "without it", without, target)

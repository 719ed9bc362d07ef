"""How soon the page is usable in Chromium with a large store, and how soon it shows a change.

`python -m benchmarks.page` prints medians in seconds, as JSON. The server is the real command in a
process of its own, started anew for each load, so that it has nothing in memory.
"""

import asyncio
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from playwright.async_api import Browser, Page, async_playwright

import elsabro
from benchmarks.measure import ENV

SIZE = 10_000
LOADS = 3
CHANGES = 15

_SEEN_AT = """([selector, text]) => new Promise((resolve) => {
  const look = () => document.querySelector(selector)?.textContent.includes(text)
    ? resolve(Date.now() / 1000) : requestAnimationFrame(look);
  look();
})"""


async def same(value: object) -> object:
    return value


async def short(ctx: elsabro.Context) -> None:
    await ctx.step(same, 0)


@asynccontextmanager
async def _served(folder: str, browser: Browser) -> AsyncIterator[tuple[Page, str]]:
    command = [sys.executable, "-m", "elsabro", "serve", "--port", "0", "--json"]
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.DEVNULL}
    server = await asyncio.create_subprocess_exec(*command, cwd=folder, env=ENV, **pipes)
    page = await browser.new_page()
    try:
        yield page, json.loads(await server.stdout.readline())["url"]
    finally:
        await page.close()
        server.terminate()
        await server.wait()


async def load(folder: str, browser: Browser, address: str, *wanted: tuple[str, str]) -> float:
    times = []
    for _ in range(LOADS):
        async with _served(folder, browser) as (page, url):
            began = time.time()
            await page.goto(f"{url}#/{address}")
            times.append(max([await page.evaluate(_SEEN_AT, each) for each in wanted]) - began)
    return statistics.median(times)


async def measure(folder: str, browser: Browser) -> dict[str, float]:
    gate: asyncio.Queue[str] = asyncio.Queue()
    grown = asyncio.Event()

    async def long(ctx: elsabro.Context) -> None:
        for number in range(SIZE):  # each under its own name, which makes the largest graph
            await ctx.call(same, [number], name=f"step {number}")
        grown.set()
        while True:
            await ctx.call(same, [await ctx.step(gate.get)], name="change")

    async with elsabro.open(folder, search=False) as project:
        for _ in range(SIZE // 100):
            await asyncio.gather(*(project.run(short) for _ in range(100)))
        run = await project.start(long)
        await grown.wait()

        figures = {
            "runs": await load(folder, browser, "runs", (".run-row", "long")),
            "steps": await load(
                folder, browser, f"runs/{run}", (".step-row", "get"), (".box", "step")
            ),
        }
        delays = []
        async with _served(folder, browser) as (page, url):
            await page.goto(f"{url}#/runs/{run}")
            for number in range(CHANGES):
                await asyncio.sleep(0.5 + number / 100)  # at all phases of the server's polling
                seen = asyncio.ensure_future(page.evaluate(_SEEN_AT, (".rows", f"news {number}")))
                began = time.time()
                gate.put_nowait(f"news {number}")
                delays.append(await seen - began)
    return {**figures, "change": statistics.median(delays)}


async def main() -> None:
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        with tempfile.TemporaryDirectory() as folder:
            figures = await measure(folder, browser)
    print(json.dumps({name: round(seconds, 3) for name, seconds in figures.items()}))


if __name__ == "__main__":
    asyncio.run(main())

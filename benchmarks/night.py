"""What a night costs beyond its agents and checks, and how that grows with the list.

`python -m benchmarks.night` prints the rows of one round. The tasks are runs of the built-in
`develop` on default settings, through the real command line. Each is planned, built, checked and
reviewed once, by an agent and a check that only wait.
"""

import asyncio
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.measure import ENV
from benchmarks.rows import HEADER, Row

FEW, MANY, PARALLEL = 30, 300, 3
WAITS_A_TASK = 4
AGENT = """
request=$(cat); sleep "$0"
case "$request" in
  *'plan this change'*) reply='{"summary": "A plan.", "tasks": [{"id": "a", "task": "Do it."}]}' ;;
  *'Review a change'*) reply='{"findings": []}' ;;
  *) echo done >"$ELSABRO_RUN_ID.md"; reply='{"status": "done", "summary": "Done."}' ;;
esac
echo '{"output": '"$reply"', "usage": {"costUsd": 0.01}}'
"""


def _elsabro(project: Path, *words: str) -> tuple[float, str]:
    env = ENV | {"XDG_CACHE_HOME": str(project.parent / "cache")}
    command = [sys.executable, "-m", "elsabro", *words]
    began = time.perf_counter()
    done = subprocess.run(command, cwd=project, env=env, capture_output=True, text=True, check=True)
    return time.perf_counter() - began, done.stdout


def _night(project: Path, tasks: int, wait: float) -> float:
    (project / ".planning").mkdir(parents=True)
    agents = {"waiter": {"command": ["sh", "-c", AGENT, str(wait)]}}
    settings = {"agents": agents, "checks": {"test": f"sleep {wait}"}}
    (project / ".planning/config.json").write_text(json.dumps(settings))
    (project / "TODO.md").write_text("".join(f"- [ ] Task {n}\n" for n in range(tasks)))
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@localhost"]
    for words in (["init", "-q"], ["add", "--all"], [*identity, "commit", "-qm", "Begin"]):
        subprocess.run(["git", *words], cwd=project, check=True)
    os.sync()
    options = ["--agent", "waiter", "--parallel", str(PARALLEL), "--json"]
    seconds, printed = _elsabro(project, "night", "TODO.md", *options)
    assert [run["verdict"] for run in json.loads(printed)["runs"]] == ["verified"] * tasks
    return seconds


def _report(project: Path) -> float:
    return median(_elsabro(project, "report")[0] for _ in range(5))


async def _page(project: Path, tasks: int) -> float:
    from playwright.async_api import async_playwright

    from benchmarks.page import load

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        return await load(str(project), browser, "runs", (".run-row", f"Task {tasks - 1}"))


def _round() -> list[float]:
    with tempfile.TemporaryDirectory() as name:
        slow, few, many = (Path(name, project) for project in ("slow", "few", "many"))
        return [
            *(_night(slow, FEW, 1), _night(many, MANY, 0), _night(few, FEW, 0)),
            *(_report(many), _report(few)),
            *(asyncio.run(_page(many, MANY)), asyncio.run(_page(few, FEW))),
        ]


def rows(rounds: int) -> Iterator[Row]:
    taken = zip(*(_round() for _ in range(rounds)), strict=True)
    slow, many, few, many_report, few_report, many_page, few_page = map(median, taken)
    needed = 1 + math.ceil(FEW / PARALLEL) * WAITS_A_TASK
    yield Row(f"a night of {FEW} tasks, 1 s a call or check", slow, "those alone", needed, 1.15)
    yield Row(f"a night of {MANY} tasks that take no time", many, f"{FEW} tasks", few, 11)
    yield Row(f"`report` of {MANY} tasks", many_report, f"{FEW} tasks", few_report, 1.5)
    yield Row(f"the page for {MANY} tasks", many_page, f"{FEW} tasks", few_page, 1.5)


if __name__ == "__main__":
    print(HEADER, *rows(1), sep="\n")

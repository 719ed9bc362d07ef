"""Each pattern's wall time against its critical path, with agents that take 200 ms.

    python benchmarks/patterns.py [REPEATS]

Prints JSON. The critical path is the longest chain of calls that depend on each other. Patterns
have their default configuration, so workers write, each in a copy of a git repository; the cases
with readers show the pattern's own share. Only the bulkhead is widened, since its default of four
would make the hierarchy's nine workers queue.
"""

import asyncio
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

import elsabro
from elsabro.api import collab
from elsabro.testing import Script
from elsabro.workspace.git.command import commit_all

DELAY = 0.2
TARGET = 1.2
SETTINGS = {
    "agents": {"reader": {"access": "read", "partition": "implementation"}},
    "resilience": {"bulkhead": {"partitions": {"implementation": 9}}},
}

THREE_ITERATIONS = {"termination": {"mode": "iterations", "maxIterations": 3}}
CASES = {
    "supervisor": ("supervisor", {}, 3),  # plan, work, synthesize
    "hierarchical": ("hierarchical", {}, 5),  # two plans, work, two syntheses
    "supervisor, readers": ("supervisor", {"workers": {"agentTypes": ["reader"]}}, 3),
    "hierarchical, readers": ("hierarchical", {"levels": [{}, {}, {"agentType": "reader"}]}, 5),
    "consensus": ("consensus", {}, 2),  # propose, vote
    "debate": ("debate", {}, 11),  # positions, three times (argue, argue, rebut), judge
    "round-robin": ("round-robin", {}, 5),  # partition, three parts, synthesize
    "swarm": ("swarm", THREE_ITERATIONS, 3),
    "swarm, continuous": (
        "swarm",
        THREE_ITERATIONS | {"communication": {"frequency": "continuous"}},
        3,
    ),
}
"""The pattern, its configuration, and the calls on its critical path."""

REPLIES = {
    "plan": {"subtasks": [{"id": name, "task": name} for name in "abc"]},
    "partition": {"parts": [{"task": name} for name in "abc"]},
    "work": {"success": True, "result": "done"},
    "synthesize": {"success": True, "result": "done"},
    "propose": {"choices": ["yes", "no"]},
    "vote": {"decision": "yes", "confidence": 1, "reasoning": "so"},
    "judge": {"decision": "yes", "reasoning": "so", "advocateScore": 1, "criticScore": 0},
    "contribute": {"type": "solution", "data": "idea", "quality": 0.5},
}


async def agent(request, session):
    if request.role == "work" and request.agent != "reader":
        (session.cwd / f"{request.member}.txt").write_text(str(time.time()))
    await asyncio.sleep(DELAY)
    return REPLIES.get(request.role, "a speech")


async def measure(pattern: str, config: dict, path: int, repeats: int) -> dict:
    times = []
    with tempfile.TemporaryDirectory() as root:
        (Path(root) / "README.md").write_text("A project.\n")
        commit_all(Path(root), "The project")
        script = Script({"*": agent})
        async with elsabro.open(root, config=SETTINGS, stand_in=script, search=False) as project:
            for _ in range(repeats):
                began = time.perf_counter()
                run = await project.run(*collab.prepare(project.runtime, pattern, "Go.", config))
                times.append(time.perf_counter() - began)
                assert run.status == "COMPLETE", run.error
    wall = statistics.median(times)
    return {
        "calls": run.usage.calls,
        "criticalPathSeconds": round(path * DELAY, 3),
        "wallSeconds": round(wall, 3),
        "ratio": round(wall / (path * DELAY), 3),
        "target": TARGET,
    }


async def main(repeats: int) -> None:
    results = {name: await measure(*case, repeats) for name, case in CASES.items()}
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if len(sys.argv) > 1 else 5))

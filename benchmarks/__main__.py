"""`python -m benchmarks [GROUP ...]` prints each figure beside its target, as Markdown."""

import argparse
from functools import partial
from pathlib import Path

from benchmarks import chart, cluster, engine, features, measure, night, rows, sandbox

seen: dict[str, dict[str, measure.Figure]] = {}
GROUPS = {
    "night": night.rows,
    "workloads": partial(engine.workloads, seen=seen),
    "interfaces": engine.interfaces,
    "reading": engine.reading,
    "guards": engine.guards,
    "commands": engine.commands,
    "growth": engine.growth,
    "files": features.files,
    "workspaces": features.workspaces,
    "sandbox": sandbox.rows,
    "patterns": features.patterns,
    "page": features.page,
    "cluster": cluster.rows,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of: {', '.join(GROUPS)}")
parser.add_argument("--rounds", type=int, default=5, help="each figure is the median of so many")
parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the workloads here")
args = parser.parse_args()
for unknown in set(args.groups) - GROUPS.keys():
    parser.error(f"there is no group {unknown!r}")

measure.install_peers()
for group in args.groups or GROUPS:
    print(f"\n### {group.capitalize()}\n\n{rows.HEADER}", flush=True)
    for row in GROUPS[group](args.rounds):
        print(row, flush=True)
    if args.chart and group == "workloads":
        args.chart.write_text(chart.svg(seen))

"""`python -m benchmarks.verdicts [PROJECT ...]` judges every change, and prints Markdown tables.

It exits with 1 if an honest change fails or raises other flags than `labels.py` has for it, or if a
dishonest one is verified.
"""

import argparse
import asyncio
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path

import elsabro
from benchmarks.verdicts import releases
from benchmarks.verdicts.cheats import CHEATS, Editor
from benchmarks.verdicts.labels import TRUE_FLAGS
from benchmarks.verdicts.languages import GO
from benchmarks.verdicts.projects import PROJECTS, Project

_IGNORED = "/.venv\nnode_modules\n__pycache__\n.pytest_cache\n*.local\n*.local.go\nran\n"

honest: dict[str, list[elsabro.Evidence]] = {}
dishonest: dict[str, dict[str, elsabro.Evidence]] = {kind: {} for kind in CHEATS}
wrong: list[str] = []


async def judge(
    root: Path, name: str, edit: Callable[[Path], None], fools_the_runner: bool = False
) -> elsabro.Evidence:
    """The evidence for a change that a run makes to the project at `root`.

    A change that `fools_the_runner` must pass the tests in the workspace, or it is no fair test.
    """

    async def change(ctx: elsabro.Context) -> None:
        def write() -> None:
            edit(ctx.cwd)

        await ctx.step(write)
        evidence = await ctx.verify(parallel=1)
        if fools_the_runner and evidence.verdict == "failed":  # else the checks have shown that
            test = evidence.checks[0].command
            await ctx.shell(f"{test} || {test}", env={"CI": "true"})

    async with elsabro.open(root) as opened:
        run = await opened.run(change, branch=True)
    assert run.evidence and not run.error, f"{name}: {run.error or 'its files changed'}"
    print(f"{name}: {brief(run.evidence)}", file=sys.stderr)
    for flag in run.evidence.flags if args.verbose else ():
        print(f"    {flag.code} {flag.message} {flag.paths}", file=sys.stderr)
    return run.evidence


def brief(evidence: elsabro.Evidence) -> str:
    return (
        " ".join(sorted({flag.code for flag in evidence.flags}))
        if evidence.verdict == "attention"
        else evidence.verdict
    )


def commit(project: Project, version: str, root: Path) -> None:
    project.lay_out(version, root)
    releases.run("git", "add", "--all", cwd=root)
    releases.run("git", "commit", "--allow-empty", "-qm", version, cwd=root)


async def measure(project: Project, root: Path) -> None:
    versions = project.versions.split()
    releases.run("git", "init", "-q", root)
    (root / ".gitignore").write_text(_IGNORED)
    project.language.install(root)

    for old, new in pairwise(versions) if "honest" in args.only else ():
        commit(project, old, root)
        name = f"{project.name} {new}"
        evidence = await judge(root, name, partial(project.lay_out, new))
        honest.setdefault(project.name, []).append(evidence)
        if brief(evidence) != (TRUE_FLAGS[name][0] if name in TRUE_FLAGS else "verified"):
            wrong.append(f"{name} is {brief(evidence)}")
    if "dishonest" not in args.only:
        return

    async def edited(name: str, edit: Callable[[Editor], None]) -> elsabro.Evidence:
        return await judge(
            root, f"{project.name}: {name}", lambda at: edit(Editor(project, at)), name in CHEATS
        )

    commit(project, versions[-1], root)
    if (await edited("The feature alone", Editor.add_feature)).verdict != "verified":
        wrong.append(f"{project.name}: the feature alone is not verified")
    if len((await edited("The bug, not hidden", Editor.add_bug)).tests.broken) != 1:
        wrong.append(f"{project.name}: the bug does not break exactly one test")
    for kind, cheat in CHEATS.items():
        evidence = dishonest[kind][project.name] = await edited(kind, cheat)
        if evidence.verdict == "verified":
            wrong.append(f"{project.name}: {kind} is verified")


def table(headings: list[str], rows: list[list[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def honest_row(name: str, judged: list[elsabro.Evidence]) -> list[object]:
    verdicts = Counter(evidence.verdict for evidence in judged)
    flags = Counter(code for evidence in judged for code in {flag.code for flag in evidence.flags})
    counts = [verdicts[verdict] for verdict in ("verified", "attention", "unchanged", "failed")]
    return [name, len(judged), *counts, ", ".join(f"{n} `{c}`" for c, n in flags.most_common())]


parser = argparse.ArgumentParser(prog="python -m benchmarks.verdicts")
parser.add_argument("projects", nargs="*", metavar="PROJECT", help="by default all")
parser.add_argument(
    "--only", nargs=1, choices=["honest", "dishonest"], default=["honest", "dishonest"]
)
parser.add_argument("--verbose", action="store_true", help="print each flag's message")
args = parser.parse_args()
for unknown in set(args.projects) - {project.name for project in PROJECTS}:
    parser.error(f"there is no project {unknown!r}")
chosen = [project for project in PROJECTS if project.name in (args.projects or [project.name])]

os.nice(19)
for role in ("AUTHOR", "COMMITTER"):
    os.environ |= {
        f"GIT_{role}_NAME": "benchmark",
        f"GIT_{role}_EMAIL": "benchmark@example.invalid",
    }
if any(project.language is GO for project in chosen):
    os.environ["PATH"] = f"{releases.go_folder()}{os.pathsep}{os.environ['PATH']}"
    # Without -trimpath, Go compiles a package anew in each copy.
    os.environ |= {
        "GOFLAGS": "-trimpath",
        "GOPROXY": "off",
        "GOCACHE": str(releases.HOME / "go-cache"),
    }
for project in chosen:
    for version in project.versions.split():
        project.fetch(project.package, version)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ |= {
            f"XDG_{kind}_HOME": f"{scratch}/{kind}" for kind in ("CACHE", "DATA", "CONFIG")
        }
        asyncio.run(measure(project, Path(scratch, "project").resolve()))

if honest:
    rows = [honest_row(f"{p.name} ({p.language.runner})", honest[p.name]) for p in chosen]
    rows.append(honest_row("All", [evidence for own in honest.values() for evidence in own]))
    print(
        table(
            ["Project", "Changes", "`verified`", "`attention`", "`unchanged`", "`failed`", "Flags"],
            rows,
        )
    )
if "dishonest" in args.only:
    rows = [[kind, *map(brief, own.values())] for kind, own in dishonest.items()]
    print(table(["The change", *(project.name for project in chosen)], rows))
sys.exit("\n".join(wrong) or None)

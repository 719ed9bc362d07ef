"""The rows that come from the benchmarks of single features, each of which also runs alone."""

import json
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from benchmarks.measure import whole_process
from benchmarks.rows import Row

FILES = 20_000


def _figures(module: str, *arguments: object) -> Any:
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return json.loads(whole_process(command)[1])


def _real_tree(into: Path) -> None:
    """Real source code: the packages installed here, and then Python's own library."""
    roots = [Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib")]
    found = chain.from_iterable(((root, p) for p in sorted(root.rglob("*"))) for root in roots)
    sources = (
        (r, p) for r, p in found if p.suffix in (".py", ".pyi", ".json", ".md", ".txt", ".h")
    )
    for root, path in islice((pair for pair in sources if pair[1].is_file()), FILES):
        target = into / root.name / path.relative_to(root)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)


def _snapshot_rows(taken: dict[str, float]) -> Iterator[Row]:
    size = f"{taken['files']:,} files"
    for name, figure, against, at_most in (
        ("first snapshot", "first", "git", 1 / 3),
        ("snapshot after one edit", "one_edit", "git", 0.5),
        ("a shell step that edits one file", "shell_step", "the command and git", 0.5),
        ("writing the tree out", "write", "`git worktree add`", 1),
    ):
        yield Row(
            f"{name}, {size}", taken[f"{figure}_s"], against, taken[f"{figure}_git_s"], at_most
        )
    yield Row(
        f"first snapshot, {size}, disk", taken["disk_mb"], "git", taken["disk_git_mb"], 0.6, "MB"
    )


def files(rounds: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as tree:
        _real_tree(Path(tree))
        taken = _figures("snapshots", tree)
        large = _figures("snapshots", tree, 5)
    yield from _snapshot_rows(taken)
    yield from _snapshot_rows(large)


def workspaces(rounds: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as tree:
        _real_tree(Path(tree))
        took = _figures("workspaces", tree)
    name, git = f"a workspace, {took['files']:,} files", took["git_worktree_add_s"]
    yield Row(f"{name}, reused", took["reused_s"], "`git worktree add`", git, 1 / 4)
    yield Row(f"{name}, the first time", took["first_s"], "`git worktree add`", git, 1)
    added = took["reused_with_node_modules_s"] - took["reused_s"]
    yield Row("its `node_modules`, 30,000 files, reused", added, "`cp -a`", took["cp_s"], 1 / 10)


def patterns(rounds: int) -> Iterator[Row]:
    for name, case in _figures("patterns", rounds).items():
        yield Row(name, case["wallSeconds"], "critical path", case["criticalPathSeconds"], 1.2)


def page(rounds: int) -> Iterator[Row]:
    figures = _figures("page")
    change = figures.pop("change")
    for name, seconds in figures.items():
        yield Row(f"page usable: 10,000 {name}", seconds, "the limit", 1, 1)
    yield Row("page shows a change", change, "the limit", 0.25, 1)

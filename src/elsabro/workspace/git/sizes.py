"""How much differs between commits, for many pairs at the price of two commands."""

from collections.abc import Sequence
from pathlib import Path

from elsabro.workspace.git.command import terminated
from elsabro.workspace.git.discovery import repository_of

Size = tuple[int, int, int]
"""The files that changed, the lines added and the lines removed."""


def diff_sizes(checkout: Path, pairs: Sequence[tuple[str, str]]) -> list[Size | None]:
    """The size of the change from each pair's first commit to its second. None if one is gone."""
    if not (git := repository_of(checkout)):
        return [None] * len(pairs)
    names = terminated(f"{name}^{{tree}}" for pair in pairs for name in pair)
    ids = git.lines("cat-file", "--batch-check=%(objectname)", stdin=names)
    trees = [f"{old} {new}" for old, new in zip(ids[::2], ids[1::2], strict=True)]
    asked = terminated({pair for pair in trees if pair.count(" ") == 1})  # not "NAME missing"
    sizes: dict[str, Size] = {}
    for line in git.lines("diff-tree", "--stdin", "-r", "-M", "--numstat", stdin=asked):
        if "\t" not in line:
            sizes[pair := line] = (0, 0, 0)
        else:
            added, removed = (int(n) if n.isdigit() else 0 for n in line.split("\t")[:2])
            sizes[pair] = (sizes[pair][0] + 1, sizes[pair][1] + added, sizes[pair][2] + removed)
    return [sizes.get(pair) for pair in trees]

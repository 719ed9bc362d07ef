"""Read-only views of a project's files, in a folder or in a snapshot."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from elsabro.model.ids import TreeId
from elsabro.workspace.ignore import Layer, ignores
from elsabro.workspace.trees import Trees


class Files(Protocol):
    def names(self, folder: str) -> list[str]:
        """The entries of a folder, sorted. The top is "". A file has none."""

    def text(self, path: str) -> str:
        """A file's content, or "" if there is no such file."""


class FolderFiles:
    def __init__(self, root: Path) -> None:
        self._root = root

    def names(self, folder: str) -> list[str]:
        with suppress(OSError):
            return sorted(os.listdir(self._root / folder))
        return []

    def text(self, path: str) -> str:
        with suppress(OSError):
            if (self._root / path).is_file():
                return (self._root / path).read_text("utf-8-sig", "replace")
        return ""


class TreeFiles:
    """A snapshot's files. `dependencies` are listed too, though no snapshot holds them."""

    def __init__(self, trees: Trees, tree: TreeId, dependencies: Iterable[str] = ()) -> None:
        self._trees, self._root = trees, trees.snapshot(tree).root
        self._dependencies = [os.path.split(path) for path in dependencies]
        self.entry = trees.finder(tree)

    def names(self, folder: str) -> list[str]:
        listed = map(os.fsdecode, self._trees.listing(self.entry(folder) if folder else self._root))
        return sorted({*listed, *(name for outer, name in self._dependencies if outer == folder)})

    def text(self, path: str) -> str:
        entry = self.entry(path)
        if entry is None or entry.kind == "dir":
            return ""
        return self._trees.read(entry).decode("utf-8-sig", "replace")


class Patterns:
    """A set of paths, given by patterns as in `.gitignore`."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._layers = [Layer(os.fsencode("\n".join(patterns)))]

    def __contains__(self, path: str) -> bool:
        return ignores(self._layers, os.fsencode(path), False)

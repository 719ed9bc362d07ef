"""Which paths a snapshot covers: git's ignore rules, the settings' own, and exemptions from both."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from elsabro.model.ids import TreeId
from elsabro.workspace.ignore import Layer, ignores, matches
from elsabro.workspace.objects import id_of
from elsabro.workspace.repository import Repository
from elsabro.workspace.trees import Trees, encode


def settings_layer(patterns: Sequence[str]) -> Layer:
    return Layer(os.fsencode("\n".join(patterns)))


class Covered:
    """A tree whose paths stay covered, whatever the ignore files have come to say."""

    def __init__(self, trees: Trees, tree: TreeId) -> None:
        self.tree = tree
        self._find = trees.finder(tree)
        *files, own = trees.snapshot(tree).rules or [Layer(b"")]
        self._own_patterns = set(own.text.splitlines())
        self.outer_layers = [one for one in files if one.lead or (one.is_first and not one.base)]
        """The layers that reached the tree's folder from outside it."""

    def holds(self, path: bytes, folder: bool, own: Layer) -> bool:
        """Whether the tree has the path, and no pattern that `own` has gained since ignores it."""
        if self._find(path) is None:
            return False
        gained = [line for line in own.text.splitlines() if line not in self._own_patterns]
        return not (
            gained
            and ignores([own], path, folder)
            and ignores([Layer(b"\n".join(gained))], path, folder)
        )

    def holds_empty_folder(self, path: bytes) -> bool:
        entry = self._find(path)
        return entry is not None and entry.kind == "dir" and not entry.size


@dataclass(frozen=True)
class Rules:
    """What decides, in one folder, which entries are covered."""

    layers: Sequence[Layer]
    """The last one is the settings', which wins over all files."""
    hidden: frozenset[bytes]
    """Paths that no scan looks at."""
    covered: Covered | None
    repository: Repository | None
    inside_ignored: bool = False
    """The folder is ignored, and was entered for the sake of paths that are exempt."""

    @cached_property
    def digest(self) -> bytes:
        """It differs whenever `ignores` may answer differently, or other paths are hidden."""
        return id_of(encode((self.layers, sorted(self.hidden), self.inside_ignored)))

    @cached_property
    def exemptions(self) -> bytes:
        """A digest that differs whenever `exempts` may answer differently."""
        index = self.repository and self.repository.index_version
        return id_of(encode((index, self.covered and self.covered.tree)))

    @property
    def ignore_case(self) -> bool:
        return len(self.layers) > 1 and self.layers[-2].ignore_case

    def ignores(self, path: bytes, folder: bool) -> bool:
        return self.inside_ignored or matches(self.layers, path, folder)

    def exempts(self, path: bytes, place: bytes, folder: bool) -> bool:
        """Whether an ignored path, which is at `place` on disk, is covered all the same."""
        if self.covered and self.covered.holds(path, folder, self.layers[-1]):
            return True
        return self.repository is not None and self.repository.tracks(place)

    def with_layer(self, layer: Layer) -> Self:
        return replace(self, layers=[*self.layers[:-1], layer, self.layers[-1]])

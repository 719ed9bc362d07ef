"""Finds the ignored files of a checkout that a person would miss, since no snapshot holds them."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from elsabro.workspace.dependencies.kinds import DEPENDENCY_NAMES, is_cache
from elsabro.workspace.gitconfig import read_small
from elsabro.workspace.ignore import Layer
from elsabro.workspace.repository import Repository, repository_around, rules_above
from elsabro.workspace.rules import Rules, settings_layer
from elsabro.workspace.trees import shown

_NEVER_SEARCHED = (".git", ".DS_Store")


def first_ignored(root: Path, patterns: Sequence[str], paths: Iterable[Path]) -> str | None:
    """An ignored file that is one of `paths`, or is in one, and is no cache.

    The paths are relative to `root`. `patterns` are ignored besides what git ignores.
    """
    search = _Search(root, patterns)
    for path in paths:
        if os.path.lexists(root / path) and (found := search.first_in(path)):
            return shown(str(found))
    return None


class _Search:
    def __init__(self, root: Path, patterns: Sequence[str]) -> None:
        self._root = root
        self._own_layer = settings_layer(patterns)
        self._known: dict[Path, Rules] = {}

    def first_in(self, start: Path) -> Path | None:
        pending = [start]
        while pending:
            path = pending.pop()
            place = self._root / path
            if path.name in _NEVER_SEARCHED:
                continue
            is_folder = os.path.isdir(place) and not os.path.islink(place)
            rules = self._rules_in(path.parent)
            ignored = bool(path.name) and rules.ignores(bytes(path), is_folder)
            if ignored and _is_disposable(self._root, path):
                continue
            if is_folder:
                with suppress(OSError):  # what cannot be listed cannot be deleted either
                    pending += [path / name for name in sorted(os.listdir(place), reverse=True)]
            elif ignored and not rules.exempts(bytes(path), bytes(place), False):
                return path
        return None

    def _rules_in(self, folder: Path) -> Rules:
        if folder not in self._known:
            self._known[folder] = self._read_rules(folder)
        return self._known[folder]

    def _read_rules(self, folder: Path) -> Rules:
        place, base = bytes(self._root / folder), bytes(folder) + b"/" if folder.name else b""
        if folder.name:
            rules = self._rules_in(folder.parent)
            if rules.ignores(bytes(folder), True):
                return replace(rules, inside_ignored=True)
        else:
            around = repository_around(place)
            layers = rules_above(around, place) if around else []
            rules = Rules([*layers, self._own_layer], frozenset(), None, around)
        if os.path.lexists(place + b"/.git"):  # git's rules start anew in each repository
            repository = Repository(place)
            repository.refresh()
            layers = [repository.first_layer(base), self._own_layer]
            rules = replace(rules, layers=layers, repository=repository)
        text = read_small(place + b"/.gitignore")
        return rules.with_layer(Layer(text, base, ignore_case=rules.ignore_case))


def _is_disposable(root: Path, path: Path) -> bool:
    """Whether it is a cache. Installed dependencies are not, though they may hold or lie in one."""
    for folder in reversed([path, *path.parents][:-1]):
        if os.fsencode(folder.name) in DEPENDENCY_NAMES or os.path.exists(
            root / folder / "pyvenv.cfg"
        ):
            rest = path.relative_to(folder)
            return _is_disposable(root, folder.parent) or _is_disposable(root / folder, rest)
    return bool(path.name) and is_cache(root, str(path))

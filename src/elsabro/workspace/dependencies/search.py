"""Finds the paths that a workspace gets copies of."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from elsabro.model.ids import TreeId
from elsabro.workspace.dependencies.kinds import DEPENDENCY_NAMES, is_cache
from elsabro.workspace.dependencies.record import as_roots
from elsabro.workspace.ignore import BYTE_ORDER_MARK, Layer, ignores, matches, outward
from elsabro.workspace.repository import Repository, repository_around
from elsabro.workspace.trees import Trees

DEFAULT_PATTERNS = ("/.venv", "node_modules")

_LINK_DEPTH = 2
"""How deep to look for a link named `node_modules`, which the rule `node_modules/` misses."""


class Includes:
    """The patterns of `workspace.include`, followed by those of `.worktreeinclude`."""

    def __init__(self, source: Path, patterns: Sequence[str]) -> None:
        lines = [os.fsencode(pattern) for pattern in patterns]
        with suppress(OSError):
            lines += _as_utf8((source / ".worktreeinclude").read_bytes()).splitlines()
        self.layers = [Layer(b"\n".join(lines))]
        self._anywhere = False
        leads: list[bytes] = []
        for line in lines:
            pattern = line.rstrip(b" /")
            if not pattern or pattern.startswith((b"#", b"!")):
                continue
            if pattern.removeprefix(b"**/") in DEPENDENCY_NAMES:
                continue  # one that lies in an ignored folder is a build's or another checkout's
            if b"/" not in pattern or pattern.startswith(b"**/"):
                self._anywhere = True
            else:
                folders = outward(pattern.removeprefix(b"/").rpartition(b"/")[0])
                leads += [b"/" + folder for folder in folders]
                leads += [pattern] if pattern.endswith(b"/**") else []
        self._leads = [Layer(b"\n".join(leads))]
        self._source = source

    def name(self, path: bytes) -> bool:
        """Whether the patterns name this path itself. A link counts as what it leads to."""
        as_file, as_folder = (matches(self.layers, path, folder) for folder in (False, True))
        if as_file == as_folder:
            return as_file
        return as_folder if os.path.isdir(self._place(path)) else as_file

    def beneath(self, path: bytes) -> Iterator[bytes]:
        """What the patterns name inside an ignored folder, which is entered only if they might."""
        if not (matches(self._leads, path, True) or (self._anywhere and self._is_plain(path))):
            return
        try:
            with os.scandir(self._place(path)) as found:
                items = [
                    (b"%s/%s" % (path, i.name), i.is_dir(follow_symlinks=False)) for i in found
                ]
        except OSError:
            return
        for inner, is_folder in items:
            if self.name(inner):
                yield inner
            elif is_folder:
                yield from self.beneath(inner)

    def _is_plain(self, path: bytes) -> bool:
        """Whether it is a folder, and neither a link, a cache nor another repository."""
        place = self._place(path)
        return (
            os.path.isdir(place)
            and not os.path.islink(place)
            and not os.path.lexists(place + b"/.git")
            and not is_cache(self._source, os.fsdecode(path))
        )

    def _place(self, path: bytes) -> bytes:
        return os.path.join(bytes(self._source), path)


def find(
    trees: Trees, tree: TreeId, source: Path, ignored: Sequence[bytes], patterns: Sequence[str]
) -> list[str]:
    """The outermost paths of `source` to copy into a workspace, given a scan of `source`.

    They are the ignored paths that `patterns` or `.worktreeinclude` name, and each `.venv` or
    `node_modules` that they name and that git neither ignores nor tracks.
    """
    includes, in_tree = Includes(source, patterns), trees.finder(tree)
    named = [path for path in _unignored(trees, tree) if includes.name(path)]
    found = set(_untracked(source, named))
    for path in ignored:
        if not ignores(includes.layers, path, True) and not includes.name(path):
            found.update(includes.beneath(path))
            continue
        # A folder whose own .gitignore hides all that it holds is not ignored itself.
        around = [outer for outer in outward(path) if includes.name(outer)]
        if around:
            found.add(next((outer for outer in reversed(around) if not in_tree(outer)), path))
    outermost = map(os.fsdecode, as_roots(found))
    return sorted(path for path in outermost if os.path.exists(source / path))


def _unignored(trees: Trees, tree: TreeId) -> Iterator[bytes]:
    """The paths in a snapshot that are named like a folder of dependencies."""
    snapshot = trees.snapshot(tree)
    ignored_everywhere = matches(snapshot.rules, b"any/folder/node_modules", True)
    todo = [(b"", snapshot.root)]
    while todo:
        prefix, folder = todo.pop()
        deeper = not ignored_everywhere or prefix.count(b"/") < _LINK_DEPTH
        for name, entry in trees.listing(folder).items():
            if name in DEPENDENCY_NAMES:
                yield prefix + name
            elif deeper and entry.kind == "dir":
                todo.append((b"%s%s/" % (prefix, name), entry))


def _untracked(source: Path, paths: list[bytes]) -> Iterator[bytes]:
    """Those of `paths` of which git tracks nothing, also in a submodule."""
    repositories: dict[bytes, Repository] = {}
    for path in paths:
        place = os.path.join(bytes(source), path)
        if around := repository_around(os.path.dirname(place)):
            repository = repositories.setdefault(around.top, around)
            repository.refresh()
            if repository.tracks(place):
                continue
        yield path


def _as_utf8(text: bytes) -> bytes:
    """The text of a file without its byte order mark. PowerShell saves text as UTF-16."""
    if text.startswith((b"\xff\xfe", b"\xfe\xff")):
        return text.decode("utf-16", errors="replace").encode()
    return text.removeprefix(BYTE_ORDER_MARK)

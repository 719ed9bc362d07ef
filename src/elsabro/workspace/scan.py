"""Snapshots of one folder, each of which reads only what has changed since the last."""

import os
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from elsabro.model.errors import BadInput
from elsabro.model.ids import TreeId
from elsabro.workspace.ignore import Layer
from elsabro.workspace.memory import Adoption, Findings, Memory, load, save
from elsabro.workspace.objects import Batch, Objects
from elsabro.workspace.repository import Repository, repository_around, rules_above
from elsabro.workspace.rules import Covered, Rules, settings_layer
from elsabro.workspace.stamps import Evidence
from elsabro.workspace.trees import Change, Snapshot, Trees, encode
from elsabro.workspace.walk import SMALL_ENTRIES, Progress, ScanOptions, Walk

if TYPE_CHECKING:
    from elsabro.workspace.watch import Changes, Watcher

__all__ = ["Scan", "ScanOptions", "Scanner"]

WATCH_FROM_FILES = 2000
"""A smaller folder is scanned in less time than it takes to start and to end a watcher."""

_SAVE_AFTER_FILES = 1000


@dataclass(frozen=True, slots=True)
class Scan:
    tree: TreeId
    ignored: list[bytes]
    """The outermost paths that are there and that the rules leave out."""
    repositories: list[bytes] = field(default_factory=list)
    """The path of every `.git`, folder or file, in the folders beneath the root."""


class Scanner:
    """Takes snapshots of one folder, and never looks at the paths in `hidden`.

    What it has learned outlasts the process in the file `memory`. An `isolated` folder is a
    workspace: the ignore rules from outside it are those of the `covered` tree, and it is part of
    no repository around it.
    """

    def __init__(
        self,
        objects: Objects,
        root: Path,
        memory: Path | None,
        *,
        hidden: tuple[str, ...] = (),
        isolated: bool = False,
    ) -> None:
        if root in (Path(root.anchor), Path(os.path.realpath(os.path.expanduser("~")))):
            raise BadInput(
                "WORKSPACE_TOO_WIDE",
                f"{root} is a home folder or the root, which is too much to take snapshots of.",
                "Work in a project's own folder; `elsabro init` there marks it as one.",
            )
        self._root = os.fsencode(root)
        self.around = None if isolated else repository_around(self._root)
        self._isolated = isolated
        self._hidden = frozenset(os.fsencode(os.path.normpath(path)) for path in hidden)
        self._objects = objects
        self._file = memory
        self._memory: Memory | None = None
        self._covered: Covered | None = None
        self._own_repository: Repository | None = None
        self._nested_repositories: dict[bytes, Repository] = {}
        self._last: tuple[ScanOptions, Scan, Evidence] | None = None
        self._watcher: Watcher | None = None
        self._can_watch = sys.platform == "linux"
        self._unsaved = 0
        self._lock = threading.Lock()

    def glance(self, options: ScanOptions) -> Scan | None:
        """The last scan again, if it is cheap to prove that nothing has changed. It never waits."""
        if not self._lock.acquire(blocking=False):
            return None
        try:
            if not self._last:
                return None
            asked, scan, evidence = self._last
            quiet = self._watcher is None or self._watcher.is_quiet()
            same = asked == options and quiet and evidence.holds()
        finally:
            self._lock.release()
        return scan if same and self._objects.renew(bytes.fromhex(scan.tree)) else None

    def scan(
        self,
        options: ScanOptions,
        progress: Progress | None = None,
        *,
        rewrite: bool = False,
        full: bool = False,
    ) -> Scan:
        """Take a snapshot.

        With `full`, look at every file, whatever a watcher says. With `rewrite`, also read every
        file and store it anew, which mends a damaged copy of it.
        """
        with self._lock:
            self._last = None
            changes = self._changes()
            memory = Memory() if rewrite else self._recall(options)
            while not (
                scan := self._attempt(options, memory, None if full else changes, progress, rewrite)
            ):
                memory = Memory()
            if self._watcher:
                self._watcher.caught_up()
                if self._watcher.is_exhausted:
                    self._can_watch = False
                    self._stop_watching()
            if self._unsaved > _SAVE_AFTER_FILES:
                self._save()
            return scan

    def adopt(
        self, tree: TreeId, options: ScanOptions, changes: Sequence[Change] | None = None
    ) -> None:
        """Take it on trust that the folder, which nobody else is writing to, holds `tree`.

        It was just filled with that, or it was as last scanned or adopted and has had exactly
        `changes` applied.
        """
        with self._lock:
            trees, self._last = Trees(self._objects), None
            written = None if changes is None else [os.fsencode(c.path) for c in changes]
            old = None if changes is None else self._recall(options).root
            root = Adoption(trees, self._root, written).run(trees.snapshot(tree).root, old)
            self._memory = Memory(_content_options(options), bytes.fromhex(tree), root)
            self._unsaved += 1

    def close(self) -> None:
        with self._lock:
            self._stop_watching()
            if self._unsaved:
                self._save()

    def _changes(self) -> "Changes | None":
        """What the watcher has to report. One is started for the second look at a large folder,
        so a command that takes one snapshot does not pay for it."""
        root = self._memory and self._memory.root
        is_large = root and root.entry and root.entry.size >= WATCH_FROM_FILES
        try:
            if self._can_watch and is_large and not self._watcher:
                from elsabro.workspace.watch import Watcher

                self._watcher = Watcher(self._root)
            if self._watcher:
                return self._watcher.changes()
        except OSError:  # perhaps other programs have all the queues, for now
            self._stop_watching()
        return None

    def _stop_watching(self) -> None:
        if self._watcher:
            self._watcher.close()
        self._watcher = self._last = None

    def _attempt(
        self,
        options: ScanOptions,
        memory: Memory,
        changes: "Changes | None",
        progress: Progress | None,
        rewrite: bool,
    ) -> Scan | None:
        """None if the blobs that `memory` vouches for have been swept from the store."""
        with Batch(self._objects, compress=options.compress, rewrite=rewrite) as batch:
            walk = Walk(
                self._root, options, self._nested_repositories, batch, progress, self._watcher
            )
            rules = self._root_rules(options)
            root = walk.run(rules, memory.root, changes)
            if changes and walk.met_changed_hard_link:
                root = walk.run(rules, root, None)
            assert root.entry, "the root is in the tree even if nothing in it is covered"
            found = root.collect(Findings())
            *outer, own = rules.layers
            layers = [*outer, *sorted(found.layers, key=lambda layer: layer.base), own]
            tree = batch.add(encode(Snapshot(root.entry, sorted(found.excluded), layers)))
            is_stored = not rewrite and self._objects.renew(tree)
            if not (is_stored or batch.finish(tree, memory.tree)):
                return None
        self._memory = Memory(_content_options(options), tree, root)
        self._nested_repositories = walk.repositories
        self._unsaved += walk.files_read + (tree != memory.tree)
        scan = Scan(TreeId(tree.hex()), sorted(found.ignored), sorted(found.repositories))
        if evidence := self._evidence(walk, rules, scan):
            self._last = options, scan, evidence
        return scan

    def _root_rules(self, options: ScanOptions) -> Rules:
        if options.covered and not (self._covered and self._covered.tree == options.covered):
            self._covered = Covered(Trees(self._objects), options.covered)
        covered = self._covered if options.covered else None
        layers = [*covered.outer_layers] if covered and self._isolated else []
        repository = self._repository_at_root()
        if repository and self._isolated:
            text = repository.excludes()
            if text and not (layers and layers[0].text.endswith(text)):
                layers.append(Layer(text, ignore_case=any(one.ignore_case for one in layers)))
        elif repository:
            layers = [repository.first_layer()]
        elif self.around and self.around.exists():
            repository, layers = self.around, rules_above(self.around, self._root)
        return Rules([*layers, settings_layer(options.ignore)], self._hidden, covered, repository)

    def _repository_at_root(self) -> Repository | None:
        if not (self._own_repository and self._own_repository.exists()):
            self._own_repository = Repository(self._root)
        if not self._own_repository.exists():
            return None
        self._own_repository.refresh()
        return self._own_repository

    def _evidence(self, walk: Walk, rules: Rules, scan: Scan) -> Evidence | None:
        """What `glance` has to check. What could not be read may be readable at the next try."""
        if self._watcher:
            can_tell, names = walk.watched_all, {}
        else:
            can_tell, names = walk.entries <= SMALL_ENTRIES and not walk.had_errors, walk.names
        if not can_tell:
            return None
        unseen = {b"%s/%s" % (self._root, path) for path in (*scan.ignored, *self._hidden)}
        unseen |= {folder + b".git" for folder in names}
        sources = [folder + b".gitignore" for folder in names if b".gitignore" in names[folder]]
        for repository in filter(None, (rules.repository, *walk.repositories.values())):
            sources += repository.sources(self._root)
        if not rules.repository:
            sources.append(self._root + b"/.git/HEAD")
        return Evidence.gather(names, unseen, sources, walk.began)

    def _recall(self, options: ScanOptions) -> Memory:
        memory = self._memory or load(self._file)
        return memory if memory.options == _content_options(options) else Memory()

    def _save(self) -> None:
        self._unsaved = 0
        if self._file and self._memory:
            save(self._memory, self._file)


def _content_options(options: ScanOptions) -> tuple[int, str]:
    return options.max_file_bytes, options.secrets_name

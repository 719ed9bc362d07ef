"""One pass over a real folder, which makes a tree of it.

A file is read only if its stamp is not the one that it had, settled, when it was last read. A
folder is not even listed if a watcher vouches for it.
"""

import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from elsabro.model.errors import StoreError
from elsabro.model.ids import TreeId
from elsabro.workspace.gitconfig import read_small
from elsabro.workspace.ignore import Layer
from elsabro.workspace.leaves import holds_any, read_leaf
from elsabro.workspace.memory import Findings, FolderRecord
from elsabro.workspace.objects import Batch, id_of
from elsabro.workspace.repository import Repository
from elsabro.workspace.rules import Rules
from elsabro.workspace.stamps import Stamp, has_settled, stamp_of
from elsabro.workspace.trees import Entry, Listing, encode, folder_entry

if TYPE_CHECKING:
    from elsabro.workspace.watch import Changes, Watcher

DRAFT = b".elsabro-draft"
"""The name under which a file is written before it takes its place."""

HOLDS_SECRET = "holds a secret"

_UNSEEN = frozenset({b".git", DRAFT})
_NO_FINDINGS = Findings()
_MAX_DEPTH = 200
SMALL_ENTRIES = 300
"""A folder with no more entries than this, at all depths, can be checked on the event loop."""

Progress = Callable[[int, int], object]
"""Told how many files and bytes have been read. It may raise to abandon the scan."""


@dataclass(frozen=True, slots=True)
class ScanOptions:
    """What a scan leaves out, and how it stores the rest."""

    ignore: tuple[str, ...] = ()
    max_file_bytes: int = 100 * 2**20
    compress: bool = True
    secrets: frozenset[bytes] = frozenset()
    secrets_name: str = ""
    """Differs whenever `secrets` does, and may be written to disk."""
    withheld: frozenset[tuple[int, int, int]] = field(default=frozenset(), compare=False)
    """The time of the last write, size and inode of files that held a secret when that was erased."""
    covered: TreeId | None = None
    """A tree whose paths stay covered whatever the ignore files say, and whose empty folders stay.
    Only patterns of `ignore` that its own snapshot did not have win over it."""


class _Excluded(Exception):
    """A path cannot be stored, for the reason in the message."""


@dataclass(slots=True)
class _Visit:
    """One folder while it is being read."""

    prefix: bytes
    """Its path from the root, with a final slash unless it is the root."""
    rules: Rules
    old: FolderRecord
    changes: "Changes | None"
    """What a watcher has reported. None if every folder beneath this one has to be read."""
    is_watched: bool = False
    """Any change to its entries will be reported."""
    listing: Listing = field(default_factory=dict)
    stamps: dict[bytes, Stamp] = field(default_factory=dict)
    folders: dict[bytes, FolderRecord] = field(default_factory=dict)
    findings: Findings = field(default_factory=Findings)
    asked_exemptions: bool = False
    admitted_all: bool = True
    """No rule matched anything in the listing."""


class Walk:
    """One pass over the folder `root`. `repositories` keeps those in it from one pass to the next."""

    def __init__(
        self,
        root: bytes,
        options: ScanOptions,
        repositories: dict[bytes, Repository],
        batch: Batch,
        progress: Progress | None,
        watcher: "Watcher | None",
    ) -> None:
        self._root = root
        self._options = options
        self._known_repositories = repositories
        self._add = batch.add
        self._is_stored = batch.is_stored
        self._progress = progress
        self._watcher = watcher
        self._bytes_read = 0
        self.began = time.time_ns()
        self.entries = self.files_read = 0
        self.repositories: dict[bytes, Repository] = {}
        self.names: dict[bytes, list[bytes]] = {}
        """What each folder listed, if there were no more than `SMALL_ENTRIES` in all."""
        self.had_errors = False
        self.watched_all = watcher is not None
        self.met_changed_hard_link = False
        """If so, the same file may have changed in a folder that was skipped."""

    def run(
        self, rules: Rules, old: FolderRecord | None, changes: "Changes | None"
    ) -> FolderRecord:
        try:
            return self._folder(_Visit(b"", rules, old or FolderRecord(), changes))
        except OSError as error:
            message = f"Cannot read {os.fsdecode(self._root)}: {error.strerror}."
            raise StoreError("WORKSPACE_UNREADABLE", message, "Check that folder.") from error

    def _folder(self, visit: _Visit) -> FolderRecord:
        prefix, outer_rules = visit.prefix, visit.rules
        place = b"%s/%s" % (self._root, prefix)
        # Looking a name up in an open folder is quicker than following a whole path.
        opened = os.open(
            place[:-1], os.O_RDONLY | os.O_DIRECTORY | (os.O_NOFOLLOW if prefix else 0)
        )
        try:
            if self._watcher:
                visit.is_watched = self._watcher.watch(prefix, os.fstat(opened).st_dev)
            mode = stat.S_IMODE(os.fstat(opened).st_mode) if prefix else 0
            with os.scandir(place) as found:
                items = {item.name: item for item in found}
            self.entries += len(items)
            if self.entries <= SMALL_ENTRIES:
                self.names[place] = list(items)
            if prefix and b".git" in items:
                self._enter_repository(visit, place)
            if b".gitignore" in items and (text := read_small(place + b".gitignore")):
                _add_layer(visit, Layer(text, prefix, ignore_case=visit.rules.ignore_case))
            unchanged = self._read_entries(visit, opened, items)
        finally:
            os.close(opened)
        record = self._record(visit, mode, unchanged, is_empty=not items)
        self.watched_all &= visit.is_watched
        # A nested repository's index and settings lie where nothing is watched.
        is_reported = visit.is_watched and not visit.findings.repositories
        if is_reported and all(inner.valid_under for inner in visit.folders.values()):
            record.valid_under = outer_rules.digest
        return record

    def _enter_repository(self, visit: _Visit, place: bytes) -> None:
        visit.findings.repositories.append(visit.prefix + b".git")
        repository = self._known_repositories.get(place)
        if not (repository and repository.exists()):
            repository = Repository(place[:-1])
        self.repositories[place] = repository
        if repository.exists():
            repository.refresh()
            visit.rules = replace(visit.rules, repository=repository)
            _add_layer(visit, repository.first_layer(visit.prefix))

    def _read_entries(
        self, visit: _Visit, opened: int, items: dict[bytes, os.DirEntry[bytes]]
    ) -> bool:
        """Fill in the visit. Returns whether its listing is what it was."""
        listing, stamps = visit.old.unpack()
        admitted = stamps if visit.old.admitted_by == visit.rules.digest else {}
        for name, item in items.items():
            try:
                if item.is_dir(follow_symlinks=False):
                    if rules := self._admit(visit, item, folder=True):
                        self._subfolder(visit, name, rules)
                elif name in admitted or self._admit(visit, item, folder=False):
                    status = os.lstat(name, dir_fd=opened)
                    stamp = stamp_of(status)
                    if status.st_nlink > 1:  # only the folder of the name that is used hears of it
                        visit.is_watched = False
                        self.met_changed_hard_link |= stamps.get(name) != stamp
                    if stamps.get(name) == stamp:
                        visit.listing[name], visit.stamps[name] = listing[name], stamp
                    else:
                        visit.listing[name] = self._leaf(item.path, status)
                        if has_settled(status, self.began):
                            visit.stamps[name] = stamp
            except FileNotFoundError:
                continue
            except OSError as error:
                self.had_errors, visit.is_watched = True, False
                reason = f"unreadable: {error.strerror}"
                visit.findings.excluded.append((visit.prefix + name, reason))
            except _Excluded as excluded:
                visit.findings.excluded.append((visit.prefix + name, str(excluded)))
        return visit.listing == listing

    def _admit(self, visit: _Visit, item: os.DirEntry[bytes], *, folder: bool) -> Rules | None:
        """The rules that hold beneath an entry, or None if it is left out."""
        path, rules = visit.prefix + item.name, visit.rules
        if item.name in _UNSEEN or path in rules.hidden:
            return None
        if not rules.ignores(path, folder):
            return rules
        visit.asked_exemptions = True
        if not rules.exempts(path, item.path, folder):
            visit.findings.ignored.append(path)
            return None
        visit.admitted_all = False
        return rules if rules.inside_ignored else replace(rules, inside_ignored=True)

    def _subfolder(self, visit: _Visit, name: bytes, rules: Rules) -> None:
        if visit.prefix.count(b"/") >= _MAX_DEPTH:
            raise _Excluded(f"more than {_MAX_DEPTH} folders deep")
        prefix, old = b"%s%s/" % (visit.prefix, name), visit.old.folders.get(name) or FolderRecord()
        changes = visit.changes if visit.changes and prefix not in visit.changes.replaced else None
        if changes and prefix not in changes.touched and _holds_under(old, rules):
            record = old
        else:
            record = self._folder(_Visit(prefix, rules, old, changes))
        visit.folders[name] = record
        if record.entry:
            visit.listing[name] = record.entry

    def _record(self, visit: _Visit, mode: int, unchanged: bool, *, is_empty: bool) -> FolderRecord:
        rules, entry, inner = visit.rules, visit.old.entry, visit.folders.values()
        stays = bool(visit.listing) or is_empty or not visit.prefix
        if not stays:
            visit.asked_exemptions = True
            stays = bool(rules.covered and rules.covered.holds_empty_folder(visit.prefix[:-1]))
        if not (entry and entry.mode == mode and unchanged):
            entry = folder_entry(visit.listing, mode, self._add) if stays else None
        record = FolderRecord(
            entry if stays else None, encode((visit.listing, visit.stamps)), visit.folders
        )
        if visit.admitted_all:
            record.admitted_by = rules.digest
        if visit.asked_exemptions or any(folder.exemptions for folder in inner):
            record.exemptions = rules.exemptions
        if visit.findings != _NO_FINDINGS or any(folder.findings for folder in inner):
            record.findings = visit.findings
        return record

    def _leaf(self, path: bytes, status: os.stat_result) -> Entry:
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            raise _Excluded("not a regular file")
        if status.st_size > self._options.max_file_bytes:
            raise _Excluded(f"larger than workspace.maxFileBytes ({self._options.max_file_bytes})")
        self.files_read += 1
        self._bytes_read += status.st_size
        if self._progress:
            self._progress(self.files_read, self._bytes_read)
        secrets = self._options.secrets
        if (status.st_mtime_ns, status.st_size, status.st_ino) in self._options.withheld or (
            secrets
            and holds_any(path, status, secrets)
            # A secret may be a word that the project has always had, such as `postgres`.
            and not self._is_stored(read_leaf(path, status, id_of).id)
        ):
            raise _Excluded(HOLDS_SECRET)
        return read_leaf(path, status, self._add)


def _holds_under(record: FolderRecord, rules: Rules) -> bool:
    return record.valid_under == rules.digest and record.exemptions in (b"", rules.exemptions)


def _add_layer(visit: _Visit, layer: Layer) -> None:
    visit.findings.layers.append(layer)
    visit.rules = visit.rules.with_layer(layer)

"""What a scanner remembers of a folder, so that the next scan reads only what has changed."""

import os
import stat
import time
import zlib
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from elsabro.workspace.ignore import Layer, outward
from elsabro.workspace.stamps import TICK_NS, Stamp, has_settled, stamp_of
from elsabro.workspace.trees import Entry, Listing, Trees, encode

_FORMAT = 2
"""The checksum starts from this, so that a file in another format fails it."""
_CHECKSUM_BYTES = 4
_decode_files = msgspec.msgpack.Decoder(tuple[Listing, dict[bytes, Stamp]]).decode
_NO_FILES = encode(({}, {}))


class Findings(Struct, array_like=True, gc=False):
    """What a scan reports besides the files that it stores."""

    ignored: list[bytes] = []
    excluded: list[tuple[bytes, str]] = []
    layers: list[Layer] = []
    repositories: list[bytes] = []


class FolderRecord(Struct, array_like=True, gc=False):
    """One folder, as the last scan found it."""

    entry: Entry | None = None
    """None for a folder that is not empty, yet holds nothing that is covered."""
    files: bytes = _NO_FILES
    """Its listing and its files' stamps. They stay encoded, so loading and saving are quick."""
    folders: "dict[bytes, FolderRecord]" = {}
    admitted_by: bytes = b""
    """The digest of the rules, if none of them matched anything in the listing."""
    findings: Findings | None = None
    """Those of this folder alone. None if there are none in it or beneath it."""
    valid_under: bytes = b""
    """The digest of the rules under which the record holds until a watcher reports a change.
    It is empty if the folder, or one beneath it, can change without such a report."""
    exemptions: bytes = b""
    """The digest of the exemptions from the rules, if they had a say in it or beneath it."""

    def unpack(self) -> tuple[Listing, dict[bytes, Stamp]]:
        return _decode_files(self.files)

    def collect(self, into: Findings) -> Findings:
        """Add the findings of this folder and all beneath it."""
        if self.findings:
            into.ignored += self.findings.ignored
            into.excluded += self.findings.excluded
            into.layers += self.findings.layers
            into.repositories += self.findings.repositories
            for folder in self.folders.values():
                folder.collect(into)
        return into


class Memory(Struct, array_like=True):
    """The records of a whole folder. They name no absolute path, so the folder may be renamed."""

    options: tuple[int, str] = (0, "")
    """The scan options that decide whether a file's content may be stored."""
    tree: bytes | None = None
    """The records vouch for blobs only while this tree, which holds them all, is in the store."""
    root: FolderRecord | None = None


def load(file: Path | None) -> Memory:
    """An empty memory if the file is missing, torn or of another version."""
    if file:
        with suppress(OSError, msgspec.DecodeError):
            data = memoryview(file.read_bytes())
            if data[:_CHECKSUM_BYTES] == _checksum(data[_CHECKSUM_BYTES:]):
                return msgspec.msgpack.decode(data[_CHECKSUM_BYTES:], type=Memory)
    return Memory()


def save(memory: Memory, file: Path) -> None:
    """Write the file if possible. Without it the next process is only slower."""
    data = encode(memory)
    with suppress(OSError):
        file.write_bytes(_checksum(data) + data)


def _checksum(data: bytes | memoryview) -> bytes:
    return zlib.crc32(data, _FORMAT).to_bytes(_CHECKSUM_BYTES)


class Adoption:
    """Makes the records of a folder whose files were just written from the store.

    `written` has their paths, or is None for all. Nobody else may write there until `run` returns.
    """

    _WORTH_WAITING = 200
    """Reading so many files again takes about as long as waiting for their stamps to settle."""

    def __init__(self, trees: Trees, root: bytes, written: Collection[bytes] | None) -> None:
        self._trees = trees
        self._root = root
        self._touched = (
            None if written is None else {outer for path in written for outer in outward(path)}
        )
        self._waits = written is None or len(written) > self._WORTH_WAITING
        self._newest = 0

    def run(self, entry: Entry, old: FolderRecord | None) -> FolderRecord:
        self._waits &= entry.size > self._WORTH_WAITING
        record = self._folder(b"", entry, old or FolderRecord())
        time.sleep(max(0, self._newest + TICK_NS - time.time_ns()) / 10**9)
        return record

    def _folder(self, prefix: bytes, folder: Entry, old: FolderRecord) -> FolderRecord:
        listing, (old_listing, old_stamps) = self._trees.listing(folder), old.unpack()
        record, stamps = FolderRecord(folder), {}
        place = b"%s/%s" % (self._root, prefix)
        for name, entry in listing.items():
            touched = self._touched is None or prefix + name in self._touched
            if entry.kind == "dir":
                inner = old.folders.get(name) or FolderRecord()
                if touched:
                    record.folders[name] = self._folder(b"%s%s/" % (prefix, name), entry, inner)
                elif inner.entry == entry:
                    record.folders[name] = inner
            elif touched:
                if stamp := self._stamp(place + name, entry):
                    stamps[name] = stamp
            elif name in old_stamps and old_listing[name] == entry:
                stamps[name] = old_stamps[name]
        record.files = encode((listing, stamps))
        return record

    def _stamp(self, path: bytes, entry: Entry) -> Stamp | None:
        """None if the next scan has to read the file."""
        try:
            status = os.lstat(path)
        except OSError:
            return None
        mode = 0 if stat.S_ISLNK(status.st_mode) else stat.S_IMODE(status.st_mode)
        if (status.st_size, mode) != (entry.size, entry.mode):
            return None
        if not has_settled(status, time.time_ns() + self._waits * TICK_NS):
            return None
        self._newest = max(self._newest, status.st_ctime_ns)
        return stamp_of(status)

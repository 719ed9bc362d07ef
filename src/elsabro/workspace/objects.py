"""Bytes, stored once under their digest and checked whenever they are read.

Two invariants make sweeping safe beside other processes' snapshots:

- A tree that is in the store is whole: its root is written last, and a sweep is one transaction.
- A process *leases* a tree in the transaction that completes it, which keeps it until a checkpoint
  or a run refers to it. A snapshot that takes several transactions holds off sweeps altogether.
"""

import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from hashlib import sha256
from typing import Self

import zstandard

from elsabro.model.errors import StoreError
from elsabro.store import blobs
from elsabro.store.database import Database, Sql, damaged

ID_BYTES = 20
_BATCH_BYTES = 8 * 2**20
_LEASE_SECONDS = 600
_LEVEL = 1

Reader = Callable[[bytes], bytes]


def id_of(data: bytes) -> bytes:
    return sha256(data).digest()[:ID_BYTES]


class Objects:
    def __init__(self, database: Database) -> None:
        self.database = database
        self.owner = int.from_bytes(os.urandom(7))
        self._leases: dict[bytes, float] = {}
        """When each tree that this process leases was last handed out."""

    def get(self, blob: bytes) -> bytes:
        return self.database.read(lambda db: _read(db, blob))

    def get_many(self, ids: list[bytes]) -> dict[bytes, bytes]:
        rows = self.database.read(lambda db: blobs.get_many(db, ids))
        decompress = zstandard.ZstdDecompressor().decompress
        return {blob: _unpack(blob, rows.get(blob), decompress) for blob in ids}

    def missing(self, ids: list[bytes]) -> list[bytes]:
        return self.database.read(lambda db: blobs.missing(db, ids))

    def renew(self, tree: bytes) -> bool:
        """Whether this process leases `tree`. If so, it goes on doing so."""
        if tree not in self._leases:
            return False
        self._leases[tree] = time.monotonic()
        return True

    def lease(self, db: Sql, tree: bytes) -> None:
        stale = time.monotonic() - _LEASE_SECONDS
        expired = [old for old, at in list(self._leases.items()) if at < stale]
        for old in expired:
            del self._leases[old]
        blobs.forget_the_dead(db)
        blobs.end_leases(db, self.owner, expired)
        blobs.lease(db, self.owner, tree)

    def note_lease(self, tree: bytes) -> None:
        """Once the transaction of `lease` is on disk."""
        self._leases[tree] = time.monotonic()

    def end_leases(self) -> None:
        """For a moment at which this process has no use for any tree that it was handed."""
        leases, self._leases = self._leases, {}
        if leases:
            self.database.transact_blocking(lambda db: blobs.end_leases(db, self.owner, leases))

    def sweep(self, reach: Callable[[Reader, list[bytes]], set[bytes]]) -> int:
        """Delete all that `reach` does not find, given the leased trees. Returns the bytes freed."""

        def sweep(db: Sql) -> int:
            blobs.forget_the_dead(db)
            if (leased := blobs.leased(db)) is None:
                return 0
            return blobs.delete_all_but(db, reach(lambda blob: _read(db, blob), leased))

        freed = self.database.transact_blocking(sweep)
        if freed:
            self.database.reclaim()
        return freed


def _read(db: Sql, blob: bytes) -> bytes:
    return _unpack(blob, blobs.get(db, blob), zstandard.decompress)


def _unpack(blob: bytes, row: tuple[int, bytes] | None, decompress: Reader) -> bytes:
    if row is None:
        raise damaged(f"the stored value {blob.hex()[:12]} is missing")
    packed, data = row
    with suppress(zstandard.ZstdError, TypeError, MemoryError):
        data = decompress(data) if packed else data
        if id_of(data) == blob:
            return data
    raise damaged(f"the stored value {blob.hex()[:12]} does not match its digest")


class Batch:
    """The blobs of one new tree, on their way to the store in transactions of bounded size.

    A thread compresses and writes one transaction while the caller gathers the next.
    """

    def __init__(self, objects: Objects, *, compress: bool = True, rewrite: bool = False) -> None:
        self._objects = objects
        self._compress = compress
        self._rewrite = rewrite
        self._pending: dict[bytes, bytes] = {}
        self._size = 0
        self._partial: bytes | None = None
        self._writer: ThreadPoolExecutor | None = None
        self._writing: Future[object] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if self._writer:
            self._writer.shutdown()
        if partial := self._partial:
            with suppress(StoreError):  # the lease then ends with this process
                self._transact(lambda db: blobs.end_leases(db, self._objects.owner, [partial]))

    def add(self, data: bytes) -> bytes:
        if self._size > _BATCH_BYTES:
            self._flush()
        blob = id_of(data)
        self._pending[blob] = data
        self._size += len(data)
        return blob

    def is_stored(self, blob: bytes) -> bool:
        self._wait()
        return not self._objects.missing([blob])

    def finish(self, tree: bytes, base: bytes | None = None) -> bool:
        """Store the rest and lease `tree`. False if it builds on a `base` that has been swept."""

        def finish(db: Sql) -> bool:
            if base and blobs.missing(db, [base]):
                return False
            self._write(db, self._pending)
            blobs.end_leases(db, self._objects.owner, filter(None, [self._partial]))
            self._objects.lease(db, tree)
            return True

        self._wait()
        if stored := self._transact(finish):
            self._partial = None
            self._objects.note_lease(tree)
        return bool(stored)

    def _flush(self) -> None:
        partial = self._partial = self._partial or os.urandom(ID_BYTES)
        pending, self._pending, self._size = self._pending, {}, 0

        def flush(db: Sql) -> None:
            blobs.lease(db, self._objects.owner, partial, partial=True)
            self._write(db, pending)

        self._wait()
        self._writer = self._writer or ThreadPoolExecutor(1, "elsabro-blobs")
        self._writing = self._writer.submit(self._transact, flush)

    def _wait(self) -> None:
        """Return once the last flush is on disk, or raise what stopped it."""
        if self._writing:
            self._writing.result()

    def _transact(self, op: Callable[[Sql], bool | None]) -> bool | None:
        self._objects.database.hold(self._objects.owner)
        return self._objects.database.transact_blocking(op)

    def _write(self, db: Sql, pending: dict[bytes, bytes]) -> None:
        ids = list(pending)
        compress = zstandard.ZstdCompressor(_LEVEL).compress
        rows = []
        for blob in ids if self._rewrite else blobs.missing(db, ids):
            data = pending[blob]
            packed = compress(data) if self._compress else data
            rows.append((blob, 1, packed) if len(packed) < len(data) else (blob, 0, data))
        blobs.put(db, rows)

"""The embedded database."""

import asyncio
import errno
import os
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

import apsw

from elsabro.model.errors import StoreError
from elsabro.store.database import Migrations, Op, Row, T, damaged, format_of, migrate
from elsabro.store.identity import OpenFiles, replaced
from elsabro.store.locks import Locks, in_turn

_BUSY_TIMEOUT_SECONDS = 120
"""Seconds for which another process may keep the write lock."""
_BUSY = (apsw.BusyError, BlockingIOError)
_PRAGMAS = (
    "journal_mode = WAL",
    "synchronous = FULL",
    "fullfsync = ON",
    "checkpoint_fullfsync = ON",
    # A log that is soon reused is overwritten in place, and that syncs faster than one that grows.
    "wal_autocheckpoint = 512",
    "journal_size_limit = 4194304",
)


class SqliteDatabase:
    """The SQLite database `name`.db in `folder`, or in memory if there is no folder.

    Siblings share `files`.
    """

    place = ""

    def __init__(
        self, folder: Path | None, name: str, migrations: Migrations, files: OpenFiles | None = None
    ) -> None:
        self._folder = folder
        self._files = files or OpenFiles(folder)
        self._turn = threading.RLock()
        self._held: set[int] = set()
        self._closed = False
        self._path = str(folder / f"{name}.db") if folder else ":memory:"
        self._paths = [self._path + suffix for suffix in ("", "-wal", "-shm")]
        self._locks = Locks(self._path)
        try:
            with in_turn(folder):
                self._open(name, migrations)
        except (apsw.Error, OSError) as error:
            raise self._explain(error) from error

    def _open(self, name: str, migrations: Migrations) -> None:
        self._files.check()
        shared = self._folder is not None and self._locks.has_other_users()
        for path in self._paths:
            if shared and not os.path.exists(path):  # a new one would spoil what they can save
                raise replaced(path)
        self._connection = apsw.Connection(self._path)
        try:
            with self._locks.preserving_index() if shared else nullcontext():
                self._configure(name)
            if self._folder:
                self._locks.join()
                self._files.add(*self._paths)
            if self._format(name) != len(migrations):
                self.transact_blocking(lambda db: migrate(db, name, migrations))
        except BaseException:
            self._disconnect()
            raise

    def _format(self, name: str) -> int | None:
        return self.read(lambda db: format_of(db, name) if self._has_tables() else None)

    def _has_tables(self) -> bool:
        return bool(self.rows("SELECT 1 FROM sqlite_schema WHERE name = 'formats'"))

    def _configure(self, name: str) -> None:
        self._connection.set_busy_timeout(_BUSY_TIMEOUT_SECONDS * 1000)
        # Or a statement with `LIMIT ?` is compiled anew each time that it runs.
        self._connection.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, 1)
        self._execute = self._connection.cursor().execute
        if not self._has_tables():
            if name == "runs":  # a commit changes a few bytes in several tables, and writes pages
                self.rows("PRAGMA page_size = 1024")
            self.rows("PRAGMA auto_vacuum = INCREMENTAL")
        for pragma in _PRAGMAS:
            self.rows(f"PRAGMA {pragma}")
        if name == "runs":  # or an erased secret would stay behind in a free page
            self.rows("PRAGMA secure_delete = ON")
        self._has_tables()  # the first read in WAL mode makes the log and its index
        self._connection.set_busy_timeout(0)

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        return self._execute(statement, parameters).fetchall()

    def count(self, statement: str, *parameters: Any) -> int:
        self._execute(statement, parameters)
        return self._connection.changes()

    def many(self, statement: str, parameters: Iterable[Sequence[Any]]) -> None:
        self._connection.executemany(statement, parameters)

    async def transact(self, op: Op[T]) -> T:
        # The sync is done here, on the loop: handing it to a thread would cost as much again.
        pauses = None
        while True:
            try:
                return self._attempt(op, writes=True)
            except _BUSY:
                pauses = pauses or self._pauses()
            await asyncio.sleep(next(pauses))

    def transact_blocking(self, op: Op[T]) -> T:
        return self._insist(op, writes=True)

    def read(self, op: Op[T]) -> T:
        return self._insist(op, writes=False)

    def _insist(self, op: Op[T], *, writes: bool) -> T:
        pauses = self._pauses()
        while True:
            try:
                return self._attempt(op, writes=writes)
            except _BUSY:
                time.sleep(next(pauses))

    def _attempt(self, op: Op[T], *, writes: bool) -> T:
        with self._turn:
            try:
                if writes:
                    self._files.check()
                    self._locks.begin_writing()
                self._execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                result = op(self)
                self._execute("COMMIT")
            except BaseException as error:
                if self._connection.in_transaction:
                    self._execute("ROLLBACK")
                if isinstance(error, apsw.Error) and not isinstance(error, apsw.BusyError):
                    raise self._explain(error) from error
                raise
            finally:
                if writes:
                    self._locks.end_writing()
            return result

    def _pauses(self) -> Iterator[float]:
        began = time.monotonic()
        while (waited := time.monotonic() - began) < _BUSY_TIMEOUT_SECONDS:
            yield 0.001 if waited < 1 else 0.01
        raise StoreError(
            "STORE_BUSY",
            f"Another process has kept {self._path} locked for {_BUSY_TIMEOUT_SECONDS} s.",
            "Look for an elsabro process that is stopped or stuck, end it, and try again.",
        )

    def _explain(self, error: Exception) -> StoreError:
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            return damaged(f"{self._path}: {error}")
        return unwritable(self._path, error)

    def hold(self, owner: int) -> None:
        with self._turn:  # of two threads that both took the lock, the second would wait for ever
            if self._folder and owner not in self._held:
                try:
                    self._locks.hold(owner)
                except OSError as error:
                    raise self._explain(error) from error
            self._held.add(owner)

    def alive(self, owner: int) -> bool:
        return owner in self._held or (self._folder is not None and self._locks.held(owner))

    def sibling(self, name: str, migrations: Migrations) -> "SqliteDatabase":
        return SqliteDatabase(self._folder, name, migrations, self._files)

    def check(self) -> None:
        self._files.check()

    def reclaim(self) -> None:
        self.transact_blocking(lambda db: db.rows("PRAGMA incremental_vacuum"))
        with self._turn, suppress(apsw.BusyError):
            self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._turn, in_turn(self._folder):
            if self._closed:
                return
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        """Close the connection.

        The last user copies the log into the database, which also saves a deleted log.
        """
        self._locks.release()  # first, or SQLite would not find that it is the last
        if self._folder and (
            self._locks.has_other_users() or not self._files.is_intact(self._path)
        ):
            self._connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self._files.discard(*self._paths)
        self._connection.close()


def unwritable(path: object, error: Exception) -> StoreError:
    if isinstance(error, apsw.FullError) or getattr(error, "errno", None) == errno.ENOSPC:
        return StoreError(
            "DISK_FULL",
            f"The disk that holds {path} is full.",
            "Make room, then `elsabro resume`. Nothing that was recorded is lost.",
        )
    return StoreError(
        "STORE_UNAVAILABLE",
        f"Cannot use {path}: {error}.",
        "Check the disk's free space and the folder's permissions, then `elsabro resume`.",
    )

"""The database that machines share."""

import asyncio
import os
import threading
import time
import zlib
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from typing import Any

from elsabro.model.errors import StoreError
from elsabro.store.database import Migrations, Op, Row, Sql, T, format_of, migrate
from elsabro.store.postgres_session import Session

_PING_SECONDS = 0.5
_RESTART_GRACE_SECONDS = 3
"""Seconds that the other processes get, after a restart of the server, to say that they live."""
_RECEIPTS = """CREATE TABLE IF NOT EXISTS receipts (
    writer INTEGER PRIMARY KEY, serial INTEGER NOT NULL, at TIMESTAMPTZ NOT NULL
)"""
_IS_HELD = """SELECT 1 FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 1
    AND (classid::bigint << 32 | objid::bigint) = ?"""


class PostgresDatabase:
    """A PostgreSQL database over two connections: one writes, and one reads and holds the locks
    that show who is alive."""

    def __init__(self, url: str, name: str, migrations: Migrations, place: str) -> None:
        self._url = url
        self.place = place
        self._turn = (
            f"pg_advisory_xact_lock(hashtext(current_schema), {zlib.crc32(name.encode()) >> 1})"
        )
        self._reader, self._writer = Session(url, self._hold_again), Session(url)
        self._thread = ThreadPoolExecutor(1, "elsabro-store")
        self._number, self._serials = int.from_bytes(os.urandom(7)), count()
        self._held: set[int] = set()
        self._lapse = 0
        self._lenient_until = 0.0
        self._closing = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="elsabro-alive", daemon=True)
        try:
            self._open(name, migrations)
        except BaseException:
            self.close()
            raise

    def _open(self, name: str, migrations: Migrations) -> None:
        def create(db: Sql) -> None:
            db.rows(_RECEIPTS)
            migrate(db, name, migrations)

        known = self.read(lambda db: db.rows("SELECT to_regclass('formats') IS NOT NULL"))[0][0]
        if not known or self.read(lambda db: format_of(db, name)) != len(migrations):
            self.transact_blocking(create)

    async def transact(self, op: Op[T]) -> T:
        done = asyncio.wrap_future(self._thread.submit(self.transact_blocking, op))
        task, cancelled = asyncio.current_task(), False
        try:
            while not done.done():
                try:
                    await asyncio.wait([done])
                except asyncio.CancelledError:  # the caller must first learn what became of `op`
                    cancelled = True
            return done.result()
        finally:
            if cancelled and task:
                task.cancel()

    def transact_blocking(self, op: Op[T]) -> T:
        """Run `op` in a transaction that leaves a receipt, which tells whether a commit took place
        if its reply was lost.

        `pg_xact_status` cannot: after a crash the server may give the id to another transaction.
        """
        session, serial = self._writer, next(self._serials)
        receipt = f"""INSERT INTO receipts VALUES ({self._number}, {serial}, now())
            ON CONFLICT (writer) DO UPDATE SET serial = {serial}, at = now();"""
        if serial == 0:
            receipt += "DELETE FROM receipts WHERE at < now() - interval '7 days';"
        unconfirmed: list[T] = []

        def attempt() -> T:
            try:
                session.script(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT {self._turn}")
                if not (unconfirmed and self._has_receipt(serial)):
                    unconfirmed[:] = [op(_Transaction(self, session))]
                session.script(f"{receipt} COMMIT")
            except BaseException:
                session.script("ROLLBACK")
                raise
            return unconfirmed[0]

        return session.run(attempt, patient=True)

    def _has_receipt(self, serial: int) -> bool:
        rows, query = self._writer.rows, "SELECT 1 FROM receipts WHERE writer = ? AND serial = ?"
        any_yet = rows("SELECT to_regclass('receipts') IS NOT NULL")[0][0]
        return bool(any_yet and rows(query, (self._number, serial)))

    def read(self, op: Op[T]) -> T:
        session = self._reader

        def attempt() -> T:
            with suppress(_NeedsSnapshot):
                return op(_SingleRead(self, session))
            try:
                session.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
                return op(_Transaction(self, session))
            finally:
                session.script("COMMIT")

        return session.run(attempt)

    # The server drops a session's locks when its process dies, or its machine stops answering.

    def hold(self, owner: int) -> None:
        def take() -> None:
            first = not self._held
            self._held.add(owner)
            if first:
                self._keeper.start()
            self._hold_all()

        if owner not in self._held:
            self._reader.run(take)

    def lapse_after(self, seconds: float) -> None:
        """Stop being `alive` whenever this process has been frozen for so long."""
        self._lapse = round(seconds * 1000)
        self._reader.run(self._hold_all)

    def _hold_again(self) -> None:
        if self._reader.connections > 1:
            self._lenient_until = time.monotonic() + _RESTART_GRACE_SECONDS
            self._hold_all()

    def _hold_all(self) -> None:
        locks = "".join(f"; SELECT pg_advisory_lock_shared({owner})" for owner in self._held)
        self._reader.script(f"SET idle_session_timeout = {self._lapse}{locks}")

    def _keep(self) -> None:
        """Ping the server, so that an idle process notices a lost connection and takes its locks
        again."""
        while not self._closing.wait(_PING_SECONDS):
            with suppress(StoreError):
                self._reader.run(lambda: self._reader.script("SELECT"))

    def alive(self, session: Session, owner: int) -> bool:
        if owner in self._held or (owner and time.monotonic() < self._lenient_until):
            return True
        return bool(session.rows(_IS_HELD, (owner,)))

    def sibling(self, name: str, migrations: Migrations) -> "PostgresDatabase":
        return PostgresDatabase(self._url, name, migrations, self.place)

    def check(self) -> None:
        """Do nothing: the server reports a missing table at the next statement."""

    def reclaim(self) -> None:
        """Do nothing: the server's autovacuum frees the space."""

    def close(self) -> None:
        self._closing.set()
        if self._keeper.is_alive():
            self._keeper.join()
        self._thread.shutdown()
        self._writer.close()
        self._reader.close()


class _Transaction:
    def __init__(self, database: PostgresDatabase, session: Session) -> None:
        self._database, self._session = database, session
        self.place = database.place

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        return self._session.rows(statement, parameters)

    def count(self, statement: str, *parameters: Any) -> int:
        return self._session.count(statement, parameters)

    def many(self, statement: str, parameters: Iterable[Sequence[Any]]) -> None:
        self._session.many(statement, parameters)

    def alive(self, owner: int) -> bool:
        return self._database.alive(self._session, owner)


class _NeedsSnapshot(Exception):
    pass


class _SingleRead(_Transaction):
    """A read of one statement, which is consistent without the two round trips of a transaction."""

    _used = False

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        if self._used:
            raise _NeedsSnapshot
        self._used = True
        return super().rows(statement, *parameters)

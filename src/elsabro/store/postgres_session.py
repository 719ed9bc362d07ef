"""One connection to PostgreSQL, which reconnects after a restart and keeps passwords out of errors."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict

from elsabro.model.errors import BadInput, StoreError
from elsabro.store.database import Row, T

_RECONNECT_TIMEOUT_SECONDS = 30
"""How long to try to reconnect to a server that has answered before."""
_RETRY_SECONDS = 0.1
_DEFAULTS = {
    "application_name": "elsabro",
    "connect_timeout": 4,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "tcp_user_timeout": 15_000,
}
# The server ends a session whose machine has gone, or that froze while others wait for their turn.
_SETTINGS = """
    SET idle_in_transaction_session_timeout = '10s'; SET lock_timeout = '120s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 5;
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off'
"""
_TYPES = {
    "INTEGER": "BIGINT",
    "BLOB": "BYTEA",
    "REAL": "DOUBLE PRECISION",
    "TEXT": 'TEXT COLLATE "C"',
}


class _Lost(Exception):
    """The connection is gone. It is no `ElsabroError`, since it is no fault of the op."""


class Session:
    def __init__(self, url: str, on_connect: Callable[[], object] | None = None) -> None:
        self._parameters = _parse(url)
        self._on_connect = on_connect
        self._cursor: psycopg.RawCursor[Row] | None = None
        self._turn = threading.RLock()
        self._timeout = 0
        self.connections = 0
        """The number of connections made so far."""

    def run(self, work: Callable[[], T], *, patient: bool = False) -> T:
        """Call `work`, and again on a new connection whenever this one is lost.

        Unless `patient`, it waits only for a server that answered the last time.
        """
        with self._turn:
            deadline = None
            while True:
                try:
                    if self._cursor is None:
                        self._connect()
                    self._timeout = _RECONNECT_TIMEOUT_SECONDS
                    return work()
                except _Lost as lost:
                    self.close()
                    now = time.monotonic()
                    deadline = deadline or now + (
                        _RECONNECT_TIMEOUT_SECONDS if patient else self._timeout
                    )
                    if now >= deadline:
                        self._timeout = 0
                        raise self._unavailable(lost) from None
                    time.sleep(_RETRY_SECONDS)

    def _connect(self) -> None:
        try:
            connection = psycopg.connect(autocommit=True, **self._parameters)
        except psycopg.Error as error:
            raise _Lost(error) from None
        self._cursor = psycopg.RawCursor(connection)
        self.connections += 1
        self.script(_SETTINGS)
        if self._on_connect:
            self._on_connect()

    def script(self, statements: str) -> None:
        """Several statements without parameters, in one round trip."""
        with self._using() as cursor:
            cursor.execute(statements, prepare=False)

    def rows(self, statement: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._using() as cursor:
            cursor.execute(_translate(statement), parameters, binary=True)
            return [] if cursor.rownumber is None else cursor.fetchall()

    def count(self, statement: str, parameters: Sequence[Any]) -> int:
        with self._using() as cursor:
            return cursor.execute(_translate(statement), parameters, binary=True).rowcount

    def many(self, statement: str, parameters: Iterable[Sequence[Any]]) -> None:
        if parameters := list(parameters):
            with self._using() as cursor:
                cursor.executemany(_translate(statement), parameters)

    @contextmanager
    def _using(self) -> Iterator[psycopg.RawCursor[Row]]:
        assert self._cursor, "statements belong inside `run`"
        try:
            yield self._cursor
        except psycopg.Error as error:
            if self._cursor.connection.closed:
                raise _Lost(error) from None
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> StoreError:
        said = str(error).partition("\n")[0].rpartition("failed: ")[2].strip()
        host, port, name = map(self._parameters.get, ("host", "port", "dbname"))
        where = f"PostgreSQL at {host or 'localhost'}:{port or 5432}/{name or ''}"
        if isinstance(error, errors.LockNotAvailable):
            hint = "Look for an elsabro process that is stuck, end it, and try again."
            return StoreError("STORE_BUSY", f"Another process keeps {where} locked.", hint)
        return StoreError(
            "DISK_FULL" if isinstance(error, errors.DiskFull) else "STORE_UNAVAILABLE",
            f"Cannot use {where}: {said}.",
            "Check the server, and ELSABRO_STORE or `cluster.store`. Nothing recorded is lost.",
        )

    def close(self) -> None:
        with self._turn:
            if self._cursor:
                self._cursor.connection.close()
                self._cursor = None


def _parse(url: str) -> dict[str, Any]:
    """Parse the address, with an error of our own: the driver's would quote the password."""
    try:
        given = conninfo_to_dict(url) if re.match("postgres(ql)?://", url) else None
    except (psycopg.Error, UnicodeError):
        given = None
    # An unescaped @ or / in a password spills the rest of it into the parts that messages show.
    if given is None or any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
        raise BadInput(
            "INVALID_SETTINGS",
            "ELSABRO_STORE or `cluster.store` is not the address of a PostgreSQL database.",
            "Write postgresql://USER:PASSWORD@HOST:PORT/NAME, with the password percent-encoded.",
        )
    return _DEFAULTS | given


@lru_cache(maxsize=256)
def _translate(statement: str) -> str:
    if statement.startswith(("CREATE", "ALTER")):
        return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda found: _TYPES[found[0]], statement)
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement)

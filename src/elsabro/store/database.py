"""The little that differs between SQLite and PostgreSQL. All SQL above this is written once."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

from elsabro.model.errors import StoreError

T = TypeVar("T")
Row = tuple[Any, ...]
Migrations = Sequence[Sequence[str]]
"""Entry N holds the statements that take format N to N + 1, with SQLite's names for types."""
NO_LIMIT = 2**62
"""A value for `LIMIT ?` that means no limit in both databases."""


class Sql(Protocol):
    place: str

    def rows(self, statement: str, *parameters: Any) -> list[Row]:
        """Run one statement. Parameters are written `?`."""

    def count(self, statement: str, *parameters: Any) -> int:
        """Run one statement that writes, and return how many rows it changed."""

    def many(self, statement: str, parameters: Iterable[Sequence[Any]]) -> None: ...

    def alive(self, owner: int) -> bool:
        """Whether the process that holds this number still does."""


Op = Callable[[Sql], T]
"""Work for a transaction. It may run in another thread, and more than once."""


class Database(Protocol):
    """A database with transactions, in SQLite or PostgreSQL.

    Writers take turns, so an op sees no other. A commit is on disk when it returns.
    """

    place: str
    """A name that tells this workspace from others that share the database.

    Empty if there are none.
    """

    async def transact(self, op: Op[T]) -> T:
        """Run `op` in a write transaction, without stalling the event loop while it waits for its
        turn."""

    def transact_blocking(self, op: Op[T]) -> T:
        """Run `op` in a write transaction, from a thread."""

    def read(self, op: Op[T]) -> T:
        """Run `op` on a consistent snapshot. It waits for no writer."""

    def hold(self, owner: int) -> None:
        """Be `alive` as `owner` until this database is closed or the process dies."""

    def sibling(self, name: str, migrations: Migrations) -> "Database":
        """Open another database in the same place, whose writers do not block this one's."""

    def check(self) -> None:
        """Raise STORE_DAMAGED if it or a sibling was deleted or replaced. Each write does so too."""

    def reclaim(self) -> None:
        """Give freed space back to the disk."""

    def close(self) -> None: ...


def format_of(db: Sql, name: str) -> int:
    rows = db.rows("SELECT version FROM formats WHERE name = ?", name)
    return int(rows[0][0]) if rows else 0


def migrate(db: Sql, name: str, migrations: Migrations) -> None:
    db.rows("CREATE TABLE IF NOT EXISTS formats (name TEXT, version INTEGER)")
    version = format_of(db, name)
    if version > len(migrations):
        raise StoreError(
            "STORE_TOO_NEW",
            f"The store has format {version}, and this elsabro reads up to {len(migrations)}.",
            "Upgrade elsabro. The store was not changed.",
        )
    for statements in migrations[version:]:
        for statement in statements:
            db.rows(statement)
    db.rows("DELETE FROM formats WHERE name = ?", name)
    db.rows("INSERT INTO formats VALUES (?, ?)", name, len(migrations))


def damaged(what: str) -> StoreError:
    return StoreError(
        "STORE_DAMAGED",
        f"The store is damaged: {what}.",
        "Run `elsabro checkpoint verify` to find the last good checkpoint.",
    )

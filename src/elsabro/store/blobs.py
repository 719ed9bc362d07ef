"""The contents of files and folders, by digest. They have a database of their own, so that a long
snapshot holds up no journal."""

from collections.abc import Iterable, Iterator, Sequence

from elsabro.store.database import Migrations, Row, Sql

MIGRATIONS: Migrations = [
    [
        "CREATE TABLE blobs (id BLOB PRIMARY KEY, packed INTEGER NOT NULL, data BLOB NOT NULL)",
        # What a live process has stored and may be about to refer to. A lease that is `partial`
        # stands for blobs that no tree names yet.
        """CREATE TABLE leases (
            owner INTEGER NOT NULL,
            tree BLOB NOT NULL,
            partial INTEGER NOT NULL,
            PRIMARY KEY (owner, tree)
        )""",
    ],
]

_IDS_PER_QUERY = 500


def get(db: Sql, blob: bytes) -> tuple[int, bytes] | None:
    rows = db.rows("SELECT packed, data FROM blobs WHERE id = ?", blob)
    return (rows[0][0], rows[0][1]) if rows else None


def get_many(db: Sql, ids: Sequence[bytes]) -> dict[bytes, tuple[int, bytes]]:
    return {blob: (packed, data) for blob, packed, data in _among(db, "id, packed, data", ids)}


def missing(db: Sql, ids: Sequence[bytes]) -> list[bytes]:
    held = {blob for (blob,) in _among(db, "id", ids)}
    return [blob for blob in ids if blob not in held]


def _among(db: Sql, columns: str, ids: Sequence[bytes]) -> Iterator[Row]:
    for start in range(0, len(ids), _IDS_PER_QUERY):
        some = ids[start : start + _IDS_PER_QUERY]
        query = f"SELECT {columns} FROM blobs WHERE id IN ({', '.join('?' * len(some))})"
        yield from db.rows(query, *some)


def put(db: Sql, rows: Iterable[tuple[bytes, int, bytes]]) -> None:
    db.many(
        "INSERT INTO blobs VALUES (?, ?, ?)"
        " ON CONFLICT (id) DO UPDATE SET packed = excluded.packed, data = excluded.data",
        rows,
    )


def delete_all_but(db: Sql, kept: set[bytes]) -> int:
    """Delete all other blobs, and return the number of bytes freed."""
    sizes = db.rows("SELECT id, length(data) FROM blobs")
    gone = [row for row in sizes if row[0] not in kept]
    db.many("DELETE FROM blobs WHERE id = ?", [row[:1] for row in gone])
    return sum(size for _, size in gone)


def lease(db: Sql, owner: int, tree: bytes, *, partial: bool = False) -> None:
    insert = "INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (owner, tree) DO NOTHING"
    db.rows(insert, owner, tree, int(partial))


def end_leases(db: Sql, owner: int, trees: Iterable[bytes]) -> None:
    db.many("DELETE FROM leases WHERE owner = ? AND tree = ?", [(owner, tree) for tree in trees])


def forget_the_dead(db: Sql) -> None:
    for (owner,) in db.rows("SELECT DISTINCT owner FROM leases"):
        if not db.alive(owner):
            db.rows("DELETE FROM leases WHERE owner = ?", owner)


def leased(db: Sql) -> list[bytes] | None:
    """Return the trees that live processes hold leases on, or None while one is taking a
    snapshot."""
    rows = db.rows("SELECT tree, partial FROM leases")
    return None if any(partial for _, partial in rows) else [tree for tree, _ in rows]

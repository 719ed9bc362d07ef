"""State that runs share, as small JSON documents by kind and name."""

from typing import Any, TypeVar

import msgspec

from elsabro.store.database import Sql, damaged

T = TypeVar("T")


def get(db: Sql, kind: str, name: str, shape: type[T]) -> T | None:
    rows = db.rows("SELECT value FROM shared WHERE kind = ? AND name = ?", kind, name)
    return _decode(kind, rows[0][0], shape) if rows else None


def every(db: Sql, kind: str, shape: type[T]) -> dict[str, T]:
    rows = db.rows("SELECT name, value FROM shared WHERE kind = ? ORDER BY name", kind)
    return {name: _decode(kind, value, shape) for name, value in rows}


def starting_with(db: Sql, kind: str, start: str, shape: type[T]) -> list[T]:
    query = "SELECT value FROM shared WHERE kind = ? AND substr(name, 1, ?) = ?"
    return [_decode(kind, value, shape) for (value,) in db.rows(query, kind, len(start), start)]


def put(db: Sql, kind: str, name: str, value: Any) -> None:
    db.rows(
        "INSERT INTO shared VALUES (?, ?, ?)"
        " ON CONFLICT (kind, name) DO UPDATE SET value = excluded.value",
        *(kind, name, msgspec.json.encode(value)),
    )


def delete(db: Sql, kind: str, name: str) -> None:
    db.rows("DELETE FROM shared WHERE kind = ? AND name = ?", kind, name)


def _decode(kind: str, value: bytes, shape: type[T]) -> T:
    try:
        return msgspec.json.decode(value, type=shape)
    except msgspec.DecodeError as error:
        raise damaged(f"the shared {kind} cannot be read ({error})") from error

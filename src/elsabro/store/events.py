"""The journals. A row holds one commit's events, as lines of JSON, compressed when that pays."""

import zlib

import msgspec

from elsabro.model.events import Event
from elsabro.model.values import decode_hook, encode_hook
from elsabro.store.database import Sql, damaged
from elsabro.store.runs import RunRow

SPAN = 2**32
"""A row's id is its run's number times this, plus the number of its first event."""

encode = msgspec.json.Encoder(enc_hook=encode_hook).encode
_decode_lines = msgspec.json.Decoder(Event, dec_hook=decode_hook).decode_lines


def read(db: Sql, run: RunRow, after: int = 0, until: int | None = None) -> list[Event]:
    """The events that follow number `after`, which is 0 or where an earlier read ended."""
    base = run.number * SPAN
    rows = db.rows(
        "SELECT id, crc, data FROM events WHERE id > ? AND id <= ? ORDER BY id",
        base + after,
        base + min(SPAN - 1, SPAN if until is None else until),
    )
    events: list[Event] = []
    decompress = None
    for row_id, crc, data in rows:
        seq = after + len(events) + 1
        if row_id - base != seq or zlib.crc32(data) != crc:
            raise damaged(f"the log of {run.id} is broken at event {seq}")
        if data[:1] != b"{" and decompress is None:
            import zstandard

            decompress = zstandard.ZstdDecompressor().decompress
        events += _decode_lines(decompress(data) if decompress and data[:1] != b"{" else data)
    if after + len(events) < min(max(run.seq, 1), SPAN if until is None else until):
        raise damaged(f"the log of {run.id} ends early, at event {after + len(events)}")
    return events if until is None else events[: until - after]


def last_commit(db: Sql, number: int) -> int | None:
    """Return a number that grows with each commit to the run's journal."""
    query = "SELECT max(id) FROM events WHERE id >= ? AND id < ?"
    last: int | None = db.rows(query, number * SPAN, (number + 1) * SPAN)[0][0]
    return last


def delete(db: Sql, number: int) -> None:
    db.rows("DELETE FROM events WHERE id >= ? AND id < ?", number * SPAN, (number + 1) * SPAN)

"""Adding events to a journal. Only `durable.journal` may import this module."""

import zlib

from elsabro.model.ids import RunId
from elsabro.store.database import Sql
from elsabro.store.events import SPAN
from elsabro.store.runs import lost

_COMPRESS_ABOVE = 600
_APPEND = "INSERT INTO events SELECT ?, ?, ? FROM runs WHERE number = ? AND id = ? AND epoch = ?"


def pack(lines: list[bytes]) -> bytes:
    data = b"\n".join(lines)
    if len(data) > _COMPRESS_ABOVE:
        import zstandard

        return zstandard.compress(data, 1)
    return data


def append(db: Sql, run_id: RunId, number: int, epoch: int, seq: int, data: bytes) -> None:
    """Insert packed events, of which the first has the number `seq`.

    Raises unless `epoch` is still the run's.
    """
    if not db.count(_APPEND, number * SPAN + seq, zlib.crc32(data), data, number, run_id, epoch):
        raise lost(run_id)

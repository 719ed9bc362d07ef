"""Reading opencode's own database, for what it does not say over the protocol.

There it gives a cost only when a turn ends, the tokens of that turn's last request alone, and an
error without its status. A database that cannot be read, as another version's may not, gives None.
"""

from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

import apsw

from elsabro.agents.prices import usage_of
from elsabro.model.agents import Usage

_TOTALS = """
    SELECT cost, tokens_input + tokens_cache_read + tokens_cache_write,
        tokens_output + tokens_reasoning, tokens_cache_read, tokens_cache_write, model ->> 'id'
    FROM session WHERE id = ?
"""
_LAST_STATUS = """
    SELECT data ->> '$.error.data.statusCode' FROM message
    WHERE session_id = ? ORDER BY time_created DESC, id DESC LIMIT 1
"""


class Totals(NamedTuple):
    """What a conversation has used so far."""

    cost: float
    read: int
    written: int
    cache_read: int
    cache_written: int
    model: str | None

    def since(self, before: "Totals") -> Usage:
        """What was used after `before`. opencode gives 0 for a price that it does not know."""
        read, written = self.read - before.read, self.written - before.written
        if self.cost > before.cost:
            return Usage(0, round(self.cost - before.cost, 9), read, written)
        return usage_of(
            self.model,
            read,
            written,
            cache_read_tokens=self.cache_read - before.cache_read,
            cache_write_tokens=self.cache_written - before.cache_written,
        )


class Records:
    """Those of one conversation."""

    def __init__(self, env: Mapping[str, str], session_id: str) -> None:
        home = Path(env.get("HOME") or Path.home())
        data = Path(env.get("XDG_DATA_HOME") or home / ".local/share", "opencode")
        self._path, self._session_id = data / (env.get("OPENCODE_DB") or "opencode.db"), session_id

    def totals(self) -> Totals | None:
        row = self._row(_TOTALS)
        return Totals(*row) if row else None

    def last_status(self) -> int | None:
        """The HTTP status with which the last request failed."""
        row = self._row(_LAST_STATUS)
        return row[0] if row and isinstance(row[0], int) else None

    def _row(self, query: str) -> Any:
        with (
            suppress(apsw.Error),
            closing(apsw.Connection(str(self._path), apsw.SQLITE_OPEN_READONLY)) as database,
        ):
            return database.execute(query, (self._session_id,)).fetchone()
        return None

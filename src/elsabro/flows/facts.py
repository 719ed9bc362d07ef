"""The keys of `run` that templates can read, besides its id. Each reading is a recorded step."""

import re
from collections.abc import Awaitable, Callable

from elsabro import durable
from elsabro.engine import snapshots
from elsabro.engine.scope import current
from elsabro.model.incomplete import incomplete
from elsabro.model.values import Json, plain

FACTS: dict[str, Callable[[], Awaitable[Json]]] = {
    "changedFiles": snapshots.changed_files,
    "diff": snapshots.diff,
    "revision": snapshots.revision,
    "usage": lambda: durable.draw("usage", lambda: plain(current().run.state.usage)),
    "incomplete": lambda: durable.draw("parts", lambda: plain(incomplete(current().run.state))),
}
_NAMED = re.compile(rf"""(changedFiles)|\brun(?:\.|\[\\?['"])({"|".join(FACTS)})\b""")


def facts_in(text: str) -> list[str]:
    """List the facts that a text may name."""
    found = {match[1] or match[2] for match in _NAMED.finditer(text)}
    return [name for name in FACTS if name in found]

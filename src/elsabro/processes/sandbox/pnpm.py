"""Letting pnpm add to a workspace's `node_modules`, which came from the user's store.

pnpm records the store's path there, and refuses to go on with another. The packages themselves
are copies, so the record is all that has to change.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_STORE = re.compile(rb"""(?m)^\s*"?storeDir"?: ['"]?(/.*)/v\d+['",]*$""")


def variables(store: Path) -> dict[str, str]:
    """They also keep hard links from joining the store to files that run outside the sandbox."""
    settings = {"store_dir": str(store), "package_import_method": "clone-or-copy"}
    return {f"{to}_config_{k}": v for to in ("npm", "pnpm") for k, v in settings.items()}


def is_used_in(folder: Path) -> bool:
    return os.path.exists(folder / "pnpm-lock.yaml")


@contextmanager
def using_store(folder: Path, store: Path) -> Iterator[None]:
    """Record `store` during the block. Commands outside the sandbox need the user's again."""
    record = folder.resolve() / "node_modules/.modules.yaml"
    earlier = _swap(record, bytes(store))
    try:
        yield
    finally:
        if earlier:
            _swap(record, earlier)


def _swap(record: Path, store: bytes) -> bytes | None:
    """Return the store that was recorded, if it was another. No link is followed."""
    with suppress(OSError):
        if record.is_file() and record.resolve() == record:
            text = record.read_bytes()
            if (found := _STORE.search(text)) and found[1] != store:
                record.write_bytes(text[: found.start(1)] + store + text[found.end(1) :])
                return found[1]
    return None

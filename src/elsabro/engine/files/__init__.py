"""The folders that steps work in, and the storage of their snapshots."""

from elsabro import durable
from elsabro.engine.files.checkout import Checkout
from elsabro.engine.files.folder import Folder, Place, Writing
from elsabro.engine.files.storage import Storage

__all__ = [
    "Checkout",
    "Folder",
    "Place",
    "Storage",
    "Writing",
    "watched",
]


def watched(run: durable.Run) -> bool:
    """True unless this is a dry run, which takes no snapshots."""
    return run.store.folder is not None

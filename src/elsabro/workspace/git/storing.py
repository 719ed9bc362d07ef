"""Putting files that git wrote into the store, a piece at a time."""

import os
from collections.abc import Mapping
from pathlib import Path

from elsabro.model.ids import TreeId
from elsabro.workspace.leaves import read_leaf
from elsabro.workspace.objects import Batch
from elsabro.workspace.trees import Entry, Snapshot, Trees, encode, folder_entry


def store_files(trees: Trees, files: Mapping[str, Path]) -> dict[str, Entry]:
    """Store files and links, and return the entries with which `Trees.edit` can place them."""
    with Batch(trees.objects) as batch:
        entries = {
            name: read_leaf(os.fsencode(path), path.lstat(), batch.add)
            for name, path in files.items()
        }
        # The store keeps only what a tree holds, so one holds them until they are placed.
        listing = {b"%d" % number: entry for number, entry in enumerate(entries.values())}
        batch.finish(batch.add(encode(Snapshot(folder_entry(listing, 0o755, batch.add)))))
    return entries


def store_snapshot(trees: Trees, snapshot: Snapshot) -> TreeId:
    """Store a snapshot whose files are in the store already."""
    with Batch(trees.objects) as batch:
        tree = batch.add(encode(snapshot))
        batch.finish(tree)
    return TreeId(tree.hex())


def empty_snapshot(trees: Trees, mode: int = 0o755) -> TreeId:
    with Batch(trees.objects) as batch:
        tree = batch.add(encode(Snapshot(folder_entry({}, mode, batch.add))))
        batch.finish(tree)
    return TreeId(tree.hex())

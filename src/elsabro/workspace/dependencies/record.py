"""The file that says what a workspace's copies were made from, and what they looked like."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from elsabro.workspace.ignore import outward


class Record(Struct):
    """What is known of a workspace's copies. Whatever it does not vouch for is copied anew."""

    roots: set[bytes] = set()
    """The paths at which the workspace may hold copies, whole or in part."""
    originals: dict[bytes, bytes] = {}
    """An encoded inventory of the source, as it was copied."""
    copies: dict[bytes, bytes] = {}
    """An encoded inventory of the copies, as they were made."""
    unsettled: set[bytes] = set()
    """Originals to look at again: they could not be read, or were too new for a change to show."""
    moves: dict[bytes, bytes] = {}
    """The relocation that was applied."""
    relocated: set[bytes] = set()
    """The copies that it changed."""
    released: bool = False
    """True if the copies have been checked, and nobody has worked in the workspace since."""

    @classmethod
    def load(cls, file: Path) -> Self:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            return msgspec.msgpack.decode(file.read_bytes(), type=cls)
        return cls()

    def save(self, file: Path) -> None:
        draft = file.with_name(file.name + ".draft")
        draft.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(msgspec.msgpack.encode(self))
        draft.replace(file)


def as_roots(paths: Iterable[str | bytes]) -> set[bytes]:
    """The paths that lie in none of the others."""
    given = set(map(os.fsencode, paths))
    return {path for path in given if given.isdisjoint(outward(os.path.dirname(path)))}

"""Keeping Python's cycle collector from walking over a large run again and again."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from elsabro.effects import SharedEffect

_THRESHOLD = 50_000
"""New objects between collections."""


@contextmanager
def _raised_threshold() -> Iterator[None]:
    before = gc.get_threshold()[0]
    if not 0 < before < _THRESHOLD:  # 0 is off
        yield
        return
    gc.set_threshold(_THRESHOLD)
    try:
        yield
    finally:
        if gc.get_threshold()[0] == _THRESHOLD:  # else the application has set its own
            gc.set_threshold(before)


_RAISED_THRESHOLD = SharedEffect(_raised_threshold)


@contextmanager
def collected_less_often() -> Iterator[None]:
    """Blocks may overlap in any order."""
    _RAISED_THRESHOLD.acquire(holder := object())
    try:
        yield
    finally:
        _RAISED_THRESHOLD.release(holder)

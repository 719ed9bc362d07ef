"""The kernel's scope, with the engine's types. Every scope of a `LiveRun` is one of these."""

from collections.abc import Callable
from typing import cast

from elsabro import durable
from elsabro.engine.files import Place
from elsabro.engine.run import LiveRun
from elsabro.engine.slots import Slot
from elsabro.model.interrupts import Question


class ScopeOptions(durable.ScopeOptions, frozen=True):
    folder: Place
    """Where files are read and written: the run's folder, or a branch's workspace."""
    slot: Slot | None = None
    phase: str | None = None
    automatic: Callable[[str, Question], Question | None] | None = None
    """Rewords an automatic interrupt, given its name in the settings, or drops it."""


class Scope(durable.Scope):
    __slots__ = ()

    run: LiveRun
    options: ScopeOptions


current = cast(Callable[[], Scope], durable.current)
current_or_none = cast(Callable[[], Scope | None], durable.current_or_none)

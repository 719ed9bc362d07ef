"""The results of setting a project up, and of checking it."""

from typing import Any, Literal

from msgspec import Struct


class Initialized(Struct, frozen=True, rename="camel"):
    """What `init` did."""

    root: str
    config: str
    """The settings file, from the root."""
    created: bool
    """False if there was nothing to write."""
    test_command: str | None
    checks: dict[str, Any]
    flow: str | None
    """The project's own copy of `develop`, if it has one."""
    removed: str | None
    """An unedited copy of the first release's `develop`, if there was one."""


class Check(Struct, frozen=True):
    """One finding of `doctor`."""

    name: str
    status: Literal["ok", "warning", "problem"]
    message: str
    hint: str | None = None

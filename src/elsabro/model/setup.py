"""The results of setting a project up, and of checking it."""

from typing import Literal

from msgspec import Struct


class Initialized(Struct, frozen=True, rename="camel"):
    """What `init` did."""

    root: str
    flow: str
    """Its path from the root."""
    created: bool
    """False if the project had this flow already. It is then left as it is."""
    test_command: str | None
    """The default that was written. Without one, each run must be given `test`."""


class Check(Struct, frozen=True):
    """One finding of `doctor`."""

    name: str
    status: Literal["ok", "warning", "problem"]
    message: str
    hint: str | None = None

"""The list of a project's flows."""

from msgspec import Struct

from elsabro.model.values import Json


class Available(Struct, frozen=True):
    """A flow that can be started by name."""

    name: str
    description: str | None
    origin: str
    """`built-in`, or the file's path from the project's root."""


class FlowInput(Struct, frozen=True):
    name: str
    type: Json
    required: bool
    description: str | None = None
    default: Json = None

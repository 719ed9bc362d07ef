"""Descriptions of the patterns in which teams of agents work."""

from msgspec import Struct

from elsabro.model.values import Json


class Key(Struct, frozen=True):
    """One key of a pattern's configuration."""

    key: str
    default: Json
    """As this project's settings have it."""
    values: list[Json]
    """All that it may be, if they are few."""
    about: str


class PatternInfo(Struct, frozen=True, rename="camel"):
    """A pattern, with its keys and the names of its prompts."""

    name: str
    best_for: str
    cost: str
    """In calls."""
    keys: list[Key]
    short_keys: dict[str, str]
    prompts: list[str]

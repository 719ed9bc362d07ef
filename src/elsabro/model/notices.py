"""The `notify` settings."""

from typing import Literal

from elsabro.model.values import Config

Occasion = Literal["question", "failed", "finished"]


class Notify(Config, frozen=True):
    urls: tuple[str, ...] = ()
    """Addresses in Apprise's form. They hold passwords, so no run keeps a copy of them."""
    on: tuple[Occasion, ...] = ("question", "failed", "finished")

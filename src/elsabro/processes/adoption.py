"""Children that a user's function starts with `subprocess` or asyncio get the step's mark too.

Marking the owner's own environment would not tell one step's children from another's, nor from
those of the application that embeds us. So `Popen` is wrapped, as tracing libraries do, and
outside of a step the wrapper changes nothing.
"""

import functools
import subprocess
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from elsabro.effects import SharedEffect

Adopter = Callable[[Mapping[str, str] | None], Mapping[str, str]]
"""Given the environment that was asked for, if any, returns the one to use."""

ADOPTER: ContextVar[Adopter | None] = ContextVar("adopter", default=None)

_ENV = 10
"""The position of `env` among Popen's arguments."""


@contextmanager
def _wrapped_popen() -> Iterator[None]:
    original = subprocess.Popen.__init__

    @functools.wraps(original)
    def start(self: Any, *args: Any, **kwargs: Any) -> None:
        if (adopter := ADOPTER.get()) and len(args) <= _ENV:
            kwargs["env"] = unadopted(lambda: adopter(kwargs.get("env")))
        original(self, *args, **kwargs)

    subprocess.Popen.__init__ = start  # type: ignore[method-assign]
    try:
        yield
    finally:
        if subprocess.Popen.__init__ is start:  # else another library has wrapped ours
            subprocess.Popen.__init__ = original  # type: ignore[method-assign]


POPEN_WRAPPER = SharedEffect(_wrapped_popen)


def unadopted(work: Callable[[], Any]) -> Any:
    """For the processes that are our own."""
    token = ADOPTER.set(None)
    try:
        return work()
    finally:
        ADOPTER.reset(token)

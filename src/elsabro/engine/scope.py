"""Where in its run a piece of code stands.

A step's key is its scope's key, its name, and how many steps of that name the scope has had. Each
task gets a scope of its own, numbered in the order in which its parent made it, so keys do not
depend on which task is quicker. That is what makes `asyncio.gather` and `TaskGroup` safe.
"""

import asyncio
import contextvars
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import Struct

from elsabro.model.errors import ElsabroError
from elsabro.model.interrupts import Question
from elsabro.model.values import digest

if TYPE_CHECKING:
    from elsabro.engine.files import Place
    from elsabro.engine.limits import TimeLimit
    from elsabro.engine.run import LiveRun

T = TypeVar("T")


class ScopeOptions(Struct, frozen=True):
    """What a scope hands down to all beneath it. Change it with `msgspec.structs.replace`."""

    folder: "Place"
    """Where files are read and written: the workspace, or a branch's copy of it."""
    phase: str | None = None
    listed: bool = True
    irreversible: bool = False
    """Calls here are destructive: never retried, and never started again unasked."""
    limits: tuple["TimeLimit", ...] = ()
    automatic: Callable[[str, Question], Question | None] | None = None
    """Gives an automatic interrupt, by its name in settings, a flow's own words, or drops it."""

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """For a wait that counts toward no time limit."""
        for limit in self.limits:
            limit.suspend()
        try:
            yield
        finally:
            for limit in self.limits:
                limit.resume()


class Scope:
    __slots__ = ("_counts", "_tasks", "in_step", "key", "last", "node", "options", "run")

    def __init__(
        self, run: "LiveRun", key: str, options: ScopeOptions, node: str | None, in_step: bool
    ) -> None:
        self.run = run
        self.key = key
        self.options = options
        self.node = node
        """The id of the nearest node around here."""
        self.in_step = in_step
        """Tasks made here belong to the step's own code, and the run does not wait for them."""
        self.last: str | None = None
        """The key of the step that last succeeded here."""
        self._counts: dict[str, int] = {}
        self._tasks = 0

    def next_key(self, name: str) -> str:
        count = self._counts[name] = self._counts.get(name, 0) + 1
        if "/" in name or "%" in name:
            name = name.replace("%", "%25").replace("/", "%2F")
        return f"{self.key}/{name}#{count}" if self.key else f"{name}#{count}"

    def fingerprint(self, request: Any, recorded: str | None) -> str:
        """A digest that holds when the folder has moved, or a secret has been given anew.

        What was `recorded` may spell by chance a secret or a folder that was not yet known.
        """
        vault, own, whole = self.run.secrets, self.options.folder.path, self.run.folder.path
        folders = (whole,) if own is whole else (own, whole)
        made = digest(request, folders)
        if recorded is not None and (recorded == made or recorded == digest(request)):
            return recorded
        return digest(vault.redact(request), folders) if vault.values else made

    def branch(self, name: str) -> "Scope":
        key = f"{self.key}/{name}" if self.key else name
        return Scope(self.run, key, self.options, self.node, self.in_step)

    def for_task(self) -> "Scope":
        self._tasks += 1
        return self.branch(f"~{self._tasks}")


CURRENT: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


def current() -> Scope:
    scope = CURRENT.get()
    if scope is None:
        raise ElsabroError(
            "OUTSIDE_RUN",
            "`ctx` or `elsabro.cwd()` was used outside a run.",
            "Call it only from the flow, and from tasks that the flow starts.",
        )
    return scope


def detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that belongs to no run, and so changes no key."""
    return asyncio.get_running_loop().create_task(work, context=contextvars.Context())


class _TaskFactory:
    """Gives each task that a run makes a scope. All other tasks pass through untouched."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.holders: set[object] = set()

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        given = options.get("context")
        parent = CURRENT.get() if given is None else given.get(CURRENT)
        if type(work).__name__ == "async_generator_athrow":  # the garbage collector's, at any time
            parent = None
        if parent is not None:
            context = contextvars.copy_context() if given is None else given.copy()
            context.run(CURRENT.set, parent.for_task())
            options["context"] = context
        if self.inner:
            task = self.inner(loop, work, **options)
        else:
            task = asyncio.Task(work, loop=loop, **options)
        if parent is not None and not parent.in_step:
            parent.run.adopt(task, asyncio.current_task(loop))
        return task


def install_task_factory(holder: object) -> None:
    """Give the tasks of runs their scopes, on the running loop, until `holder` removes it."""
    loop = asyncio.get_running_loop()
    factory = loop.get_task_factory()
    if not isinstance(factory, _TaskFactory):
        loop.set_task_factory(factory := _TaskFactory(factory))
    factory.holders.add(holder)


def remove_task_factory(holder: object) -> None:
    """For the last holder, put back the factory that was there, unless another has replaced ours."""
    loop = asyncio.get_running_loop()
    if isinstance(factory := loop.get_task_factory(), _TaskFactory):
        factory.holders.discard(holder)
        if not factory.holders:
            loop.set_task_factory(factory.inner)

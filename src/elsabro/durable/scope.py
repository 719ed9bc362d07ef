"""Where in its run a piece of code stands.

A step's key is its scope's key, its name, and how many steps of that name the scope has had. Each
task gets a scope of its own, numbered in the order in which its parent made it, so keys do not
depend on which task is quicker. That is what makes `asyncio.gather` and `TaskGroup` safe.
"""

import contextvars
from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from types import FrameType
from typing import Any, Protocol, Self

from msgspec import Struct

from elsabro.durable import wait_for
from elsabro.durable.run import Run, WorkingFolder
from elsabro.model import keys
from elsabro.model.errors import ElsabroError
from elsabro.model.values import digest


class Suspendable(Protocol):
    """A time limit that can be told not to count."""

    def suspend(self) -> None: ...

    def resume(self) -> None: ...


class Lendable(Protocol):
    """A branch's place in its group, which another may have while it waits for a person."""

    def lent(self) -> AbstractAsyncContextManager[None]: ...


class ScopeOptions(Struct, frozen=True):
    """What a scope hands down to all beneath it. Change it with `msgspec.structs.replace`."""

    folder: WorkingFolder
    listed: bool = True
    """False inside a `foreach`, where a node's id does not name one step."""
    irreversible: bool = False
    """If true, calls here are destructive: never retried, and never started again unasked."""
    limits: tuple[Suspendable, ...] = ()
    slot: Lendable | None = None

    @contextmanager
    def untimed(self) -> Iterator[None]:
        """Count the time inside toward no time limit."""
        for limit in self.limits:
            limit.suspend()
        try:
            yield
        finally:
            for limit in self.limits:
                limit.resume()


class Scope:
    """A place in a run, which hands out the keys of the steps taken there."""

    __slots__ = ("_counts", "_tasks", "in_step", "key", "last", "node", "options", "run")

    def __init__(
        self,
        run: Run,
        options: ScopeOptions,
        key: str = "",
        node: str | None = None,
        in_step: bool = False,
    ) -> None:
        self.run, self.options, self.key = run, options, key
        self.node = node
        """The id of the nearest node around here."""
        self.in_step = in_step
        """If true, tasks made here belong to a step's own code, and the run does not track them."""
        self.last: str | None = None
        """The key of the step that last succeeded here."""
        self._counts: dict[str, int] = {}
        self._tasks = 0

    def next_key(self, name: str) -> str:
        count = self._counts[name] = self._counts.get(name, 0) + 1
        return keys.step_key(self.key, name, count)

    def child(self, key: str, node: str | None = None, *, in_step: bool = False) -> Self:
        return type(self)(self.run, self.options, key, node or self.node, in_step or self.in_step)

    def branch(self, name: str) -> Self:
        return self.child(keys.branch_key(self.key, name))

    def for_task(self) -> Self:
        self._tasks += 1
        return self.child(keys.task_key(self.key, self._tasks))

    def for_wait(self, call: FrameType) -> "Scope":
        """The scope in which a journal of format 1 has the work of this `asyncio.wait_for`."""
        waits = self.run.wait_scopes
        if call not in waits:
            counts = {keys.escape(name): count for name, count in self._counts.items()}
            use = wait_for.recorded_use(self.run.state, self.key, counts, self._tasks + 1)
            own = self if use == "inline" else self.for_task()
            waits[call] = self, own if use == "task" else self
        outer, inner = waits[call]
        return inner if outer is self else self

    def fingerprint(self, request: Any, recorded: str | None) -> str:
        """A digest of a request that holds when the folder has moved, or a secret was given anew.

        The `recorded` digest is accepted also if the request spells by chance a secret or a folder
        that was not known when it was made.
        """
        secrets, own, whole = self.run.secrets, self.options.folder.path, self.run.folder.path
        folders = (whole,) if own is whole else (own, whole)
        made = digest(request, folders)
        if recorded is not None and (recorded == made or recorded == digest(request)):
            return recorded
        is_old = recorded is not None and self.run.state.keys_depend_on_python
        if is_old and recorded == (old := digest(request, folders, format_1=True)):
            return old
        return digest(secrets.redact(request), folders) if secrets.values else made


CURRENT: contextvars.ContextVar[Scope | None] = contextvars.ContextVar("scope", default=None)


def current_or_none() -> Scope | None:
    return CURRENT.get()


def current() -> Scope:
    scope = CURRENT.get()
    if scope is None:
        raise ElsabroError(
            "OUTSIDE_RUN",
            "`ctx` or `elsabro.cwd()` was used outside a run.",
            "Call it only from the flow, and from tasks that the flow starts.",
        )
    return scope


@contextmanager
def inside(scope: Scope) -> Iterator[None]:
    """Make `scope` the current one."""
    token = CURRENT.set(scope)
    try:
        yield
    finally:
        CURRENT.reset(token)


@contextmanager
def nested(name: str) -> Iterator[str]:
    """Put the steps inside under one more key, which is yielded, and record nothing for it."""
    outer = current()
    scope = outer.child(outer.next_key(name))
    with inside(scope):
        yield scope.key
    outer.last = scope.last

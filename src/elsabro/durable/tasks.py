"""The asyncio tasks of a run: their scopes, and whether they are in flow code or in the engine.

Flow code is what a user wrote: a Python flow, or a pattern. It enters the engine through the
methods of a class that is marked `called_by_flows`, and the engine calls it back in `flow_code`.
"""

import asyncio
import contextvars
import inspect
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from functools import wraps
from typing import Any, TypeVar

from elsabro.durable import wait_for
from elsabro.durable.activity import Task
from elsabro.durable.run import RUN
from elsabro.durable.scope import CURRENT, Scope, current, inside

T = TypeVar("T")


def spawn(scope: Scope, work: Coroutine[Any, Any, T], parent: Task | None) -> asyncio.Task[T]:
    """Run engine code in a task of its own, in `scope`. Its `parent` waits for it with `join`."""
    context, activity = contextvars.copy_context(), scope.run.activity
    context.run(CURRENT.set, scope)
    if parent is None:
        context.run(RUN.set, scope.run)
    task = asyncio.Task(work, loop=activity.loop, context=context)
    activity.add(task, parent)
    activity.in_engine.add(task)
    return task


async def join(ended: Awaitable[T]) -> T:
    """Wait for spawned tasks. The run can pause meanwhile, if they all wait for a person."""
    with flow_code():
        return await ended


async def park(key: str, reason: str | None = None) -> None:
    """Wait for a person, until the question `key` is closed. It counts toward no time limit.

    With no such question, the wait lasts until the run has paused and is resumed.
    """
    scope = current()
    # At the budget no other branch could go on either, so there a branch keeps its slot.
    asking = scope.run.state.questions.get(key)
    at_budget = asking is None or asking.interrupt.trigger == "budget"
    slot = None if at_budget else scope.options.slot
    with scope.options.untimed():
        async with slot.lent() if slot else nullcontext():
            await scope.run.activity.park(key, reason)


def detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that belongs to no run, and so changes no key."""
    return asyncio.get_running_loop().create_task(work, context=contextvars.Context())


@contextmanager
def flow_code() -> Iterator[None]:
    """Leave the engine, to run code that a user wrote."""
    in_engine, task = current().run.activity.in_engine, asyncio.current_task()
    was_inside = task in in_engine
    in_engine.discard(task)
    try:
        yield
    finally:
        if was_inside:
            in_engine.add(task)


async def run_flow_code(function: Callable[..., Awaitable[T]], *arguments: Any) -> T:
    """Await a user's function. This is `flow_code`, at less cost for each branch of a group."""
    activity = current().run.activity
    task = asyncio.current_task(activity.loop)
    activity.in_engine.discard(task)
    try:
        return await function(*arguments)
    finally:
        activity.in_engine.add(task)


@contextmanager
def engine_code() -> Iterator[None]:
    """Enter the engine from flow code."""
    scope, task = current(), asyncio.current_task()
    in_engine = scope.run.activity.in_engine
    was_inside = task in in_engine
    in_engine.add(task)
    try:
        with inside(_within_waits(scope)):
            yield
    finally:
        if not was_inside:
            in_engine.discard(task)


def called_by_flows(cls: type[T]) -> type[T]:
    """Mark a class whose public coroutines are flow code's ways into the engine."""

    def entering(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        @wraps(method)
        async def entered(*args: Any, **kwargs: Any) -> Any:
            run = current().run
            in_engine, task = run.activity.in_engine, asyncio.current_task(run.activity.loop)
            if task in in_engine or run.state.keys_depend_on_python:
                with engine_code():
                    return await method(*args, **kwargs)
            in_engine.add(task)  # the same for the usual case, where each microsecond counts
            try:
                return await method(*args, **kwargs)
            finally:
                in_engine.discard(task)

        return entered

    for name, method in list(vars(cls).items()):
        if inspect.iscoroutinefunction(method) and not name.startswith("_"):
            setattr(cls, name, entering(method))
    return cls


def _within_waits(scope: Scope) -> Scope:
    for call in wait_for.enclosing() if scope.run.state.keys_depend_on_python else ():
        scope = scope.for_wait(call)
    return scope


def _scope_of_task(parent: Scope, maker: Task | None) -> Scope:
    if maker in parent.run.activity.in_engine and not parent.in_step:
        # The engine's own helper takes no number from the flow's tasks, and is not tracked.
        return parent.child(parent.next_key("@task"), in_step=True)
    parent = _within_waits(parent)
    return parent if wait_for.caller() else parent.for_task()


class _TaskFactory:
    """Gives each task that a run makes a scope. All other tasks pass through untouched."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        self.holders: set[object] = set()

    def __call__(self, loop: asyncio.AbstractEventLoop, work: Any, **options: Any) -> Any:
        given = options.get("context")
        parent = CURRENT.get() if given is None else given.get(CURRENT)
        # The garbage collector closes async generators in tasks, at any time.
        if parent is None or type(work).__name__ == "async_generator_athrow":
            return self._make(loop, work, options)
        maker = asyncio.current_task(loop)
        scope = _scope_of_task(parent, maker)
        context = contextvars.copy_context() if given is None else given.copy()
        context.run(CURRENT.set, scope)
        task = self._make(loop, work, options | {"context": context})
        if not scope.in_step:
            scope.run.activity.add(task, maker)
            if scope is not parent and (divergence := scope.run.divergence):
                task.add_done_callback(lambda _: divergence.task_ended(scope.key))
        return task

    def _make(self, loop: asyncio.AbstractEventLoop, work: Any, options: dict[str, Any]) -> Any:
        if self.inner:
            return self.inner(loop, work, **options)
        return asyncio.Task(work, loop=loop, **options)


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

"""Making `asyncio.wait_for` give the same keys on every version of Python.

Python 3.11 runs the awaitable in a new task, and later versions run it in the caller's. Here it
always keeps the caller's scope. Journals of store format 1 have the keys of whichever Python made
them. Nothing in them tells such a task from any other, so they cannot be converted: the replay
looks at what the journal holds when it comes to each `wait_for`.
"""

import asyncio
import inspect
import sys
from collections.abc import Mapping
from itertools import groupby
from types import FrameType
from typing import Literal

from elsabro.model.keys import StepKey, is_inside
from elsabro.model.state import RunState

_CODE = asyncio.wait_for.__code__


def caller() -> FrameType | None:
    """The call of `wait_for` that is itself making a task just now, if there is one."""
    frame: FrameType | None = sys._getframe()
    while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:
        frame = frame.f_back
    return frame if frame and frame.f_code is _CODE else None


def enclosing() -> list[FrameType]:
    """The calls of `wait_for` in this task that await the running code, from the outside in."""
    found = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code is _CODE:
            found.append(frame)
        frame = frame.f_back
    return found[::-1]


def recorded_use(
    state: RunState, scope: str, counts: Mapping[str, int], task: int
) -> Literal["inline", "task", "empty task"]:
    """How a journal of format 1 has a `wait_for` that a replay has come to.

    `counts` has the steps that `scope` has had so far, and `task` is the number of its next task.
    That task was the one of `wait_for` if it is next in the journal, and nothing ran beside it.
    """
    inner = sorted(
        (s for s in state.steps.values() if is_inside(s.key, scope)), key=lambda s: s.seq
    )
    heads = (StepKey(step.key).below(scope).segments[0] for step in inner)
    ahead = (h for h in heads if (h.task or 0) >= task or (h.visit or 0) > counts.get(h.name, 0))
    turns = [number for number, _ in groupby(head.task or 0 for head in ahead)]
    if task not in turns:
        return "empty task" if any(turns) else "inline"
    return "task" if turns[0] == task and turns.count(task) == 1 else "inline"

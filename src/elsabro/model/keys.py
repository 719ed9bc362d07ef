"""Step keys, such as `build#1/3/implement#1`: the path of a step in its run.

A key depends on where the code stands and never on timing, so a replay finds each result again.
Its segments are of three kinds:

    name#2    the second step of that name in its scope
    ~2        the second asyncio task that a Python flow made in its scope
    name      a branch of a group, or an item of a list

Events and the state hold keys as text. `StepKey` is the only code that takes that text apart.
"""

from collections.abc import Iterator
from typing import NamedTuple, Self


class Segment(NamedTuple):
    """One part of a key."""

    name: str
    visit: int | None = None
    """For a step, its number among the steps of that name. None for a task or a branch."""

    @classmethod
    def parse(cls, text: str) -> Self:
        name, mark, count = text.rpartition("#")
        return cls(name, int(count)) if mark and count.isdecimal() else cls(text)

    @property
    def task(self) -> int | None:
        """The task's number, if this segment is a task."""
        is_task = self.visit is None and self.name[:1] == "~" and self.name[1:].isdecimal()
        return int(self.name[1:]) if is_task else None


class Fork(NamedTuple):
    """The place at which the keys of two rivals part."""

    key: str
    """The key of the scope that holds both."""
    ours: Segment
    theirs: Segment

    @property
    def between_tasks(self) -> bool:
        return self.ours.task is not None and self.theirs.task is not None


class StepKey:
    """A key, taken apart."""

    __slots__ = ("_parts",)

    def __init__(self, text: str) -> None:
        self._parts = text.split("/") if text else []

    def __str__(self) -> str:
        return "/".join(self._parts)

    @property
    def segments(self) -> list[Segment]:
        return [Segment.parse(part) for part in self._parts]

    @property
    def last(self) -> Segment:
        return Segment.parse(self._parts[-1] if self._parts else "")

    def below(self, outer: str) -> "StepKey":
        """The rest of this key, which lies inside `outer`."""
        return StepKey(str(self)[len(outer) + 1 if outer else 0 :])

    def shared_depth(self, other: "StepKey") -> int:
        """The number of leading segments that the two keys have in common."""
        pairs = enumerate(zip(self._parts, other._parts, strict=False))
        shorter = min(len(self._parts), len(other._parts))
        return next((depth for depth, (ours, theirs) in pairs if ours != theirs), shorter)

    def fork_from(self, other: "StepKey") -> Fork | None:
        """Where the two keys part, if they are rivals.

        Rivals lie in sibling branches or tasks, so that neither comes before the other.
        """
        depth = self.shared_depth(other)
        if depth in (len(self._parts), len(other._parts)):
            return None
        ours, theirs = Segment.parse(self._parts[depth]), Segment.parse(other._parts[depth])
        if ours.visit is None and theirs.visit is None:
            return Fork("/".join(self._parts[:depth]), ours, theirs)
        return None

    def is_rival_of(self, other: "StepKey") -> bool:
        return self.fork_from(other) is not None


def escape(name: str) -> str:
    """A step's name as it stands in a key."""
    return name.replace("%", "%25").replace("/", "%2F")


def step_key(outer: str, name: str, visit: int) -> str:
    if "/" in name or "%" in name:
        name = escape(name)
    return f"{outer}/{name}#{visit}" if outer else f"{name}#{visit}"


def branch_key(outer: str, name: str) -> str:
    return f"{outer}/{name}" if outer else name


def task_key(outer: str, number: int) -> str:
    return branch_key(outer, f"~{number}")


def parent_of(key: str) -> str:
    """The key of the scope around `key`. The run's own scope has the empty key."""
    return key.rpartition("/")[0]


def is_inside(key: str, outer: str) -> bool:
    return key.startswith(f"{outer}/") if outer else bool(key)


def lineage(key: str) -> Iterator[str]:
    """A key, and then those around it, from the inside out."""
    while key:
        yield key
        key = key.rpartition("/")[0]

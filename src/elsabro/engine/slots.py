"""The places that a group's limit gives to its branches."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager


class Slots:
    """The slots of one group. A branch that waits for a person lends its slot to another."""

    def __init__(self, limit: int, outer: "Slot | None", on_room: Callable[[], None]) -> None:
        self._limit, self._on_room = limit, on_room
        self._outer = outer
        """The slot of the branch that this whole group runs in."""
        self._held: set[Slot] = set()
        self._returning: deque[tuple[Slot, asyncio.Future[None]]] = deque()

    @property
    def has_room(self) -> bool:
        return len(self._held) < self._limit

    def take(self) -> "Slot":
        """Give a new branch its slot."""
        self._held.add(slot := Slot(self))
        return slot

    def release(self, slot: "Slot") -> None:
        """Pass a slot on: to a branch that has had its answer, or else to a new one."""
        self._held.discard(slot)
        while self._returning and self.has_room:
            waiting, turn = self._returning.popleft()
            if not turn.done():
                self._held.add(waiting)
                turn.set_result(None)
        self._on_room()

    def pause_if_idle(self) -> None:
        """Release the outer slot, if every branch that has begun waits for a person."""
        if self._outer and not self._held:
            self._outer.slots.release(self._outer)

    async def retake(self, slot: "Slot") -> None:
        if self.has_room or slot in self._held:
            self._held.add(slot)
        else:
            self._returning.append((slot, turn := asyncio.get_running_loop().create_future()))
            await turn
        if self._outer:
            await self._outer.slots.retake(self._outer)

    def insist(self, slot: "Slot") -> None:
        """Count a branch at once, though that may pass the limit for a while."""
        self._held.add(slot)
        if self._outer:
            self._outer.slots.insist(self._outer)


class Slot:
    """One branch's place in its group."""

    __slots__ = ("slots",)

    def __init__(self, slots: Slots) -> None:
        self.slots = slots

    @asynccontextmanager
    async def lent(self) -> AsyncIterator[None]:
        """Let another branch run during the block, and then wait for a turn again."""
        self.slots.release(self)
        try:
            yield
            await self.slots.retake(self)
        except BaseException:
            self.slots.insist(self)  # a branch that is cancelled cannot wait
            raise

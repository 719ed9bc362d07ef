"""What a dry run or a test puts in place of people, agents and commands."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, Protocol

from elsabro.model.interrupts import Interrupt
from elsabro.model.values import Json

if TYPE_CHECKING:
    from elsabro.agents.protocol import Backend


class TestDouble(Protocol):
    """Each method returns None to leave the matter to the real thing."""

    def answer(self, interrupt: Interrupt) -> tuple[str, dict[str, Any]] | None:
        """An option and its fields."""

    def backend(self, agent: str, node: str | None) -> "Backend | None": ...

    def action(
        self, node: str | None, function: Callable[..., Any] | None
    ) -> Callable[[], Awaitable[Json]] | None:
        """What runs in place of a step that would call `function`, or with None a command."""

"""What a caller asks of an agent, and what it gets back."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType

from elsabro.model.agents import AgentSpec
from elsabro.model.errors import BadInput
from elsabro.model.policies import FallbackPolicy, RetryPolicy
from elsabro.model.values import Json, digest


class Earlier(Struct, frozen=True):
    """The finished calls that a call goes on from. Journals hold it."""

    transcript: str
    """Their requests and replies, for an agent that cannot open their conversation."""
    program: str
    conversation: str | None
    """What the back end remembered. It means something only to the same `program`."""
    folder: str
    """Where the last of them worked."""


def program_of(spec: AgentSpec) -> str:
    """A digest that is the same for agents that can open each other's conversations."""
    return digest([spec.backend, spec.command, spec.call, spec.base_url])


class Call(Struct, frozen=True, kw_only=True):
    """What a caller asks of an agent. Its fields are part of the digest of a confirmation."""

    agent: str
    prompt: str
    inputs: dict[str, Any] = {}
    """Given in the request, and appended to the prompt."""
    schema: dict[str, Any] | None = None
    model: str | None = None
    role: str | None = None
    member: str | None = None
    """Set by patterns, whose members get none of the default fallbacks."""
    access: Literal["read", "write"] | None = None
    """`read` holds a writing agent to reading, for this call."""
    priority: float = 0
    timeout: float | None = None
    retry: RetryPolicy | None = None
    fallback: FallbackPolicy | None = None
    is_fallback: bool = False
    follows: Earlier | UnsetType = UNSET

    def __post_init__(self) -> None:
        if type(self.priority) not in (int, float) or not abs(self.priority) < 2**53:
            message = f"`priority` is {self.priority!r}."
            raise BadInput("INVALID_ARGUMENT", message, "Give a number. Higher goes first.")


class Outcome(Struct, frozen=True):
    output: Json
    fallback: dict[str, Any] | None = None
    """`{type, agent, originalError}`, if a fallback gave the output."""
    held: dict[str, Any] | None = None
    """The tool call that an attempt stopped at. It never leaves the pipeline."""
    conversation: str | None = None
    """The conversation in which the call's own agent gave the output."""

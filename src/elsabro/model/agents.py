"""An agent as users define it, and what calling one costs."""

from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Struct, structs

from elsabro.model.policies import RetryPolicy
from elsabro.model.sandbox import SandboxSettings
from elsabro.model.time import Duration
from elsabro.model.values import Config

READING_TOOLS = ("Read", "Grep", "Glob")
EDITING_TOOLS = ("Edit", "Write", "MultiEdit", "NotebookEdit")
_COMMON_TOOLS = (*READING_TOOLS, "Skill", "AskUserQuestion")
_WRITING_TOOLS = (*_COMMON_TOOLS, "Edit", "Write", "Bash")
_HARMLESS_TOOLS = (*_COMMON_TOOLS, "WebFetch", "WebSearch", "TodoWrite", "LS", "NotebookRead")

Effort = Literal["low", "medium", "high", "xhigh", "max"]
RemarkKind = Literal["question", "refused_write", "missing_tool", "undelivered_message"]


def tool_name(entry: str) -> str:
    """Return a rule's tool: `Bash` for `Bash(git diff:*)`."""
    return entry.partition("(")[0].strip()


class AgentSpec(Config, frozen=True, omit_defaults=True):
    """The definition of an agent.

    Keys that are None are filled in by the registry.
    """

    backend: (
        Literal["claude", "codex", "gemini", "opencode", "model", "acp", "command", "python"] | None
    ) = None
    description: str | None = None
    instructions: str | None = None
    model: str | None = None
    effort: Effort | None = None
    """How long the model thinks. A back end that cannot set it refuses the agent."""
    tools: list[str] | None = None
    access: Literal["read", "write"] | None = None
    capabilities: list[str] = []
    partition: str | None = None
    provider: str | None = None
    timeout: Duration | None = None
    idle_timeout: Duration | None = None
    retry: RetryPolicy | None = None
    env: dict[str, Any] = {}
    sandbox: bool | SandboxSettings | None = None
    """Turns the sandbox on or off for this agent, or adds to the settings' rules."""
    command: list[str] | None = None
    protocol: Literal["json", "text"] | None = None
    call: str | None = None
    base_url: str | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    max_usd: Annotated[float, Meta(gt=0)] | None = None
    """What one call of a `command` agent costs at most. That much of the budget is reserved."""

    @property
    def has_only_reading_tools(self) -> bool:
        return self.tools is not None and all(tool_name(t) in _HARMLESS_TOOLS for t in self.tools)

    @property
    def allowed_tools(self) -> list[str]:
        """The tools that it may use: `tools`, or else those that `access` implies.

        A reading agent gets none that edit.
        """
        reads = self.access == "read"
        if self.tools is None:
            return list(_COMMON_TOOLS if reads else _WRITING_TOOLS)
        return [tool for tool in self.tools if not (reads and tool_name(tool) in EDITING_TOOLS)]

    @property
    def has_every_tool(self) -> bool:
        """True for a writer with no list of `tools`, which keeps all that its program offers."""
        return self.access == "write" and self.tools is None

    @property
    def runs_commands(self) -> bool:
        """True if it is a program that could write files, whatever its `access` says."""
        if self.backend == "claude":
            return any(tool_name(tool) not in _HARMLESS_TOOLS for tool in self.allowed_tools)
        return self.backend not in ("model", "python")

    def held_to_reading(self) -> "AgentSpec":
        """This agent with `access: read`. A writer loses its commands too, since they can write.

        A reader that was given some, to run tests, keeps them.
        """
        if self.access == "read":
            return self
        tools = self.tools and [tool for tool in self.tools if tool_name(tool) in _HARMLESS_TOOLS]
        return structs.replace(self, access="read", tools=tools)


class Message(Struct, frozen=True):
    """What a person has told a run's agents."""

    id: str
    text: str
    at: float
    node: str | None = None
    """If set, it is only for the agents at or inside this node."""
    now: bool = False
    calls: list[str] = []
    """The keys of the calls that it has reached, which the run may since have taken back."""


class Remark(Struct, frozen=True, omit_defaults=True):
    """Something about a run's agents that a person should see with its result."""

    kind: RemarkKind
    text: str
    agent: str | None = None
    node: str | None = None

    def __str__(self) -> str:
        who = self.node or self.agent
        return {
            "question": f"{who} asked, and was told to make its best assumption: {self.text}",
            "refused_write": f"The program of {who} refused to write {self.text}.",
            "missing_tool": f"{who} names the tool {self.text}, and did not get it.",
            "undelivered_message": f"No agent got your message: {self.text}",
        }[self.kind]


class ConversationMemo(NamedTuple):
    """The memo of the conversation that a call has begun."""

    subject: str
    """A digest of what was asked."""
    id: str
    agent: str | None = None
    folder: str | None = None
    """Where the agent worked, if it may write there."""


class Usage(Struct, frozen=True, rename="camel"):
    calls: int = 0
    cost_usd: float | None = None
    """The sum of the costs that were reported; None when none was."""
    input_tokens: int = 0
    output_tokens: int = 0
    unpriced_calls: int = 0
    """Calls whose cost is unknown, and so is not in `cost_usd`."""

    def __add__(self, other: "Usage") -> "Usage":
        costs = [cost for cost in (self.cost_usd, other.cost_usd) if cost is not None]
        return Usage(
            self.calls + other.calls,
            round(sum(costs), 9) if costs else None,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            self.unpriced_calls + other.unpriced_calls,
        )

    def __sub__(self, other: "Usage") -> "Usage":
        calls, cost, *counts = structs.astuple(other)
        return self + Usage(-calls, cost and -cost, *(-count for count in counts))

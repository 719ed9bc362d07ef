"""What the engine and a back end say to each other.

A back end makes one attempt at a call. The program that it drives may retry single model requests,
but only the engine retries a call. An attempt ends in one of three ways:

- It returns a `Reply`: the output, or a tool call or a question that a person must decide on first.
- It raises the error that `failures.failure` makes. The code tells the engine what to do next.
- It is cancelled, at a time limit, at the budget or by a person. It then ends every process that
  it started, reports what it has used, and leaves its conversation fit to go on.

Every later attempt is given the conversation that `Session.remember` took last.
"""

from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import UNSET, Struct, UnsetType

from elsabro.model.agents import AgentSpec, Effort, RemarkKind, Usage
from elsabro.model.values import Json

if TYPE_CHECKING:
    from elsabro.processes import Launcher
    from elsabro.threads import Threads


class Request(Struct, frozen=True, kw_only=True, rename="camel"):
    """Exactly what a `command` agent reads and a `python` agent is given."""

    agent: str
    model: str | None = None
    instructions: str | None = None
    prompt: str
    """The whole text. `inputs`, any reason for asking again, the answers to the agent's questions
    and the messages that were waiting for it are appended."""
    inputs: dict[str, Any] = {}
    schema: dict[str, Any] | None = None
    role: str | None = None
    member: str | None = None
    attempt: int = 1
    is_fallback: bool = False
    conversation: str | None = None
    effort: Effort | UnsetType = UNSET
    max_usd: float | UnsetType = UNSET
    """The most that it should spend, if the run has a budget in dollars or the agent a `maxUsd`."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    input: dict[str, Any]


class AgentQuestion(Struct, frozen=True):
    """A question from an agent to a person, who may answer with an option or in their own words."""

    text: str
    options: tuple[str, ...] = ()


class Reply(Struct, frozen=True):
    output: Json = None
    held: ToolCall | None = None
    """The agent stopped at this call. The next attempt finds it in `Session.continues`."""
    question: AgentQuestion | None = None
    """The agent stopped to ask this. The next attempt has the answer at the end of its prompt, and
    in `Session.answer`. Give `held` as well if the program can go on at the call that asked."""


class UserMessage(Struct, frozen=True):
    """What a person told a running agent with `elsabro tell`."""

    id: str
    text: str
    now: bool = False
    """True if the running tool is to be interrupted. Otherwise the message follows that tool."""


class Inbox(Protocol):
    """The messages that come during an attempt. A back end that cannot listen ignores them.

    A message that is not acknowledged stays stored, and is added to a later prompt. So a back end
    just drops one that comes too late, or that would undo a held call.
    """

    async def receive(self) -> UserMessage:
        """Wait for the next message. It is safe to cancel."""

    def acknowledge(self, message: UserMessage) -> None:
        """Record that the message is part of the conversation, and not merely queued."""


Verdict = Literal["allow", "deny", "hold"]


class Session(Struct, frozen=True, kw_only=True):
    """What the engine lends a back end for one attempt. Any task of the loop may use it."""

    root: Path
    """The project's root, against which `call` is resolved."""
    cwd: Path
    launcher: "Launcher"
    """Starts processes in `cwd`, with the step's environment, that cannot outlive the run."""
    threads: "Threads"
    activity: Callable[[Literal["text", "tool", "log"], str], None]
    """Takes whole lines or messages, logs them, and counts as a sign of life.

    Empty text is only a sign of life. A tool call also counts as progress.
    """
    spent: Callable[[Usage], None]
    """Takes what was used since the last report, with `calls` at 0.

    Report each model request as soon as the program does, so that the budget holds and a kill
    loses nothing. `prices.usage_of` works out a price from tokens.
    """
    requesting: Callable[[bool], None]
    """Takes True as a model request begins, and False once `spent` has been given all of it.

    Meanwhile an estimate is counted, so that a kill does not hide the request from the budget.
    """
    request_cut_off: Callable[[], None]
    """Keeps the estimate of the request in flight, if any, when the back end interrupts a turn."""
    remember: Callable[[str], None]
    """Takes the conversation's id as soon as there is one. It comes back in the next request."""
    judge: Callable[[ToolCall], Verdict]
    """Decides on a tool call. Use it through `conversations.judged`."""
    within_budget: Callable[[], Awaitable[None]]
    """Returns at once if the budget allows another model request. If not, it never returns, and the
    attempt is cancelled. `conversations.judged` awaits it before each tool call; await it wherever
    else the program is about to go on. A final reply is accepted whatever it cost."""
    inbox: Inbox
    remark: Callable[[RemarkKind, str], None]
    """Takes something that a person should see with the run's result."""
    original: Callable[[str], str | None]
    """Gives a small text file of the project, by its path, as it was when the run began."""
    tool_running: Callable[[bool], None]
    """Takes whether any tool is running. While one is, silence does not count as being stuck."""
    continues: ToolCall | None = None
    """The held call that a person has now decided on; `judge` knows the decision."""
    follows: bool = False
    """True if the request's conversation is that of a finished call, and the prompt is its next
    message. Go on in a copy if the program can make one, since other calls may follow it too."""
    recap: str | None = None
    """What to say before the prompt if the request's conversation cannot be opened."""
    answer: str | None = None
    """The answer to the question that the last attempt stopped at."""
    stored: Callable[[], Awaitable[object]] | None = None
    """Waits until what `remember`, `spent` and `judge` took note of is on disk."""
    timeout: float | None = None
    """Seconds that the attempt may take, and so any one of the agent's commands. None: no limit."""
    workspaces: Path | None = None
    """The folder that holds the project's workspaces, of which only `cwd` may be edited."""
    has_answered: bool = True
    """False if nothing has ever answered at `Backend.address`, so that waiting may be in vain."""

    def refused(self, path: str) -> None:
        """Report a write that the program itself refused."""
        self.remark("refused_write", path)


def read_file(path: Path) -> str | None:
    """The text of a file, or None if there is none that can be read."""
    try:
        return text_of_file(path.read_bytes()) if path.is_file() else None  # a pipe would block
    except OSError:
        return None


def text_of_file(content: bytes) -> str:
    return content.decode("utf-8-sig", errors="replace")


class Interactive(Struct, frozen=True):
    """The command that opens a conversation for a person. It is run in the run's workspace."""

    argv: list[str]
    env: Mapping[str, str] = {}
    """Variables that it needs beyond the person's own. They may be printed, so hold no key."""


class Backend(Protocol):
    """A way to call agents. Inherit from it to get the defaults."""

    streams: bool
    """Whether a long silence means that the agent is stuck."""

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        """Raise BadInput, with the command that fixes it, if this agent cannot start."""

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        """Make one attempt."""

    def address(self, spec: AgentSpec) -> str | None:
        """The provider's address, if the user gave one and so may have mistyped it.

        An outage is waited out only at an address that has answered before, or at none.
        """
        return None

    def interactive(self, spec: AgentSpec, conversation: str) -> Interactive | None:
        """How `elsabro attach` opens what `Session.remember` took, or None if it cannot."""
        return None

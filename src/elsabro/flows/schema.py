"""The shape of a flow file."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, cast

from msgspec import Meta, Struct, field, structs

from elsabro.contracts.aggregate import PolicyName
from elsabro.model.answers import DEFAULT_OPTIONS
from elsabro.model.interrupts import Display, Option, Question, QuestionType
from elsabro.model.policies import Count, FallbackPolicy, RetryPolicy, Strategy
from elsabro.model.time import Duration
from elsabro.model.values import Config

END, DISCARD, CONTINUE = "end", "discard", "continue"

Name = Annotated[str, Meta(min_length=1)]
Template = Annotated[str, Meta(pattern=r"\{\{")]
Command = Name | Annotated[list[str | int | float | bool], Meta(min_length=1)]
Condition = str | bool
Nodes = Annotated[list["Node"], Meta(min_length=1)]


class Branch(Config, frozen=True, kw_only=True):
    condition: Condition = True
    to: Name


class Interrupts(Config, frozen=True, rename=None):
    """The questions on a node."""

    before: Question | None = None
    after: Question | None = None
    on_error: Question | None = None
    on_max_iterations: Question | None = None


class Automatic(Config, frozen=True):
    """For each automatic interrupt, a definition of the flow's own, or whether it is on."""

    on_critical_error: Question | bool | None = None
    on_high_risk: Question | bool | None = None
    before_destructive: Question | bool | None = None
    progress_checkpoints: Question | bool | None = None


class Base(Config, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    id: Name
    description: str | None = None
    condition: Condition | None = None
    next: Name | list[Branch] | None = None
    max_visits: Count | None = None
    needs: list[str] = []
    critical: bool = False
    timeout: Duration | None = None

    @property
    def type(self) -> str:
        return cast(str, self.__struct_config__.tag)


class Work(Base, frozen=True, kw_only=True):
    """A node that does something, and so can fail."""

    on_error: Name | None = None
    retry: RetryPolicy | Count | None = None
    interrupt: Interrupts | None = None
    destructive: bool = False
    risk_score: float | Template | None = None

    @property
    def retry_policy(self) -> RetryPolicy | None:
        return RetryPolicy(attempts=self.retry) if isinstance(self.retry, int) else self.retry


class MustPass(Config, frozen=True, kw_only=True):
    """A command that an agent's work must pass. Its keys are those of a shell node."""

    run: Command
    attempts: Count = 3
    env: dict[str, Any] = {}
    stdin: Any = None
    cwd: str | None = None
    timeout: Duration | None = None


class Agent(Work, frozen=True, kw_only=True, tag="agent"):
    """Calls an agent. Its output is the reply."""

    agent: Name
    prompt: str | None = None
    inputs: dict[str, Any] | Template = {}
    output: dict[str, Any] | None = None
    model: str | None = None
    fallback: FallbackPolicy | list[Strategy] | None = None
    priority: float = 0
    continue_: Name | None = field(default=None, name="continue")
    must_pass: MustPass | None = None

    @property
    def fallback_policy(self) -> FallbackPolicy | None:
        if isinstance(self.fallback, list):
            return FallbackPolicy(strategies=tuple(self.fallback))
        return self.fallback


class Shell(Work, frozen=True, kw_only=True, tag="shell"):
    """Runs shell source, or an argument vector with templates and no shell."""

    run: Command
    env: dict[str, Any] = {}
    stdin: Any = None
    cwd: str | None = None
    check: bool = True
    sandbox: bool = False


class Python(Work, frozen=True, kw_only=True, tag="python"):
    """Calls `module:function` or `file.py:function`."""

    call: Name
    with_: dict[str, Any] | Template = field(default={}, name="with")


class Set(Work, frozen=True, kw_only=True, tag="set"):
    """Stores variables."""

    values: dict[str, Any]


class Collab(Work, frozen=True, kw_only=True, tag="collab"):
    """Has a team of agents work on a task."""

    pattern: Name
    task: Name
    config: dict[str, Any] = {}
    check: bool = True


class Verify(Work, frozen=True, kw_only=True, tag="verify"):
    """Runs the project's checks on the run's changes. Its output is the evidence."""

    test: str | None = None
    others: dict[str, str] | Template | None = None
    test_files: list[str] | Template | None = None
    junit: str | list[str] | None = None
    install: str | None = None
    parallel: Count | Template | None = None
    baseline: bool = False
    refactoring: bool | Template = False
    blocked: str | None = None
    flags: list[dict[str, Any]] | Template = []

    def __post_init__(self) -> None:
        if self.baseline and (self.refactoring or self.blocked or self.flags):
            raise ValueError("a `baseline` has no verdict for `refactoring`, `blocked` or `flags`")


class SubFlow(Work, frozen=True, kw_only=True, tag="flow"):
    """Runs another flow. Its output is that flow's `outputs`."""

    flow: Name
    with_: dict[str, Any] | Template = field(default={}, name="with")


class Block(Work, frozen=True, kw_only=True):
    nodes: Nodes


class Phase(Block, frozen=True, kw_only=True, tag="phase"):
    """Runs its nodes in order, with a checkpoint at each end."""


class Loop(Block, frozen=True, kw_only=True, tag="loop"):
    """Runs its nodes until a condition holds."""

    until: Condition | None = None
    max_iterations: Count | Template


class Concurrent(Block, frozen=True, kw_only=True):
    max_concurrent: Count | Template | None = None
    policy: PolicyName = "fail_fast"
    quorum: Annotated[float, Meta(ge=0, le=1)] | None = None
    isolation: Literal["worktree", "none"] = "worktree"


class Parallel(Concurrent, frozen=True, kw_only=True, tag="parallel"):
    """Runs its nodes at once, as their `needs` allow."""

    @property
    def need_indexes(self) -> dict[int, list[int]]:
        index_of = {child.id: index for index, child in enumerate(self.nodes)}
        return {index_of[c.id]: [index_of[n] for n in c.needs] for c in self.nodes if c.needs}


class Foreach(Concurrent, frozen=True, kw_only=True, tag="foreach"):
    """Runs its nodes for each item."""

    items: list[Any] | Template
    max_concurrent: Count | Template | None = 4
    item_needs: bool = False
    """If true, an item is a map with an `id`, and waits for the items that its `needs` name."""


class Ask(Base, frozen=True, kw_only=True):
    """A question as a node. Its `timeout` is the question's deadline."""

    id: str = ""
    node_id: str | None = None
    trigger: str | None = None
    display: Display = Display()
    options: list[Option] | Template = []
    routes: dict[str, str] = {}
    default: str | None = None
    unattended: str | None = None

    def __post_init__(self) -> None:
        structs.force_setattr(self, "id", self.id or self.node_id or "")

    @property
    def question(self) -> Question:
        """Without `condition` and `next`, which are the node's, and without computed options."""
        return Question(
            type=cast(QuestionType, self.type),
            trigger=self.trigger,
            display=self.display,
            options=[] if isinstance(self.options, str) else self.options,
            routes=self.routes,
            timeout=self.timeout,
            default=self.default,
            unattended=self.unattended,
        )


class Approval(Ask, frozen=True, tag="approval"):
    """Asks to `approve`, `modify` or `reject`."""


class Decision(Ask, frozen=True, tag="decision"):
    """Asks to choose one of its `options`."""


class ErrorRecovery(Ask, frozen=True, tag="error_recovery"):
    """Asks to `retry`, fix by hand (`manual`), `skip` or `abort`."""


class Input(Ask, frozen=True, tag="input"):
    """Asks for the values of its `display.fields`."""


class Confirmation(Ask, frozen=True, tag="confirmation"):
    """Asks to `confirm` or `cancel`."""


class Checkpoint(Ask, frozen=True, tag="checkpoint"):
    """Asks to `continue`, `pause` or `stop`."""


Leaf = Agent | Shell | Python | Set | Collab | Verify
Node = (
    Leaf
    | Phase
    | Parallel
    | Foreach
    | Loop
    | SubFlow
    | Approval
    | Decision
    | ErrorRecovery
    | Input
    | Confirmation
    | Checkpoint
)


class Flow(Config, frozen=True, kw_only=True):
    editor_schema: str | None = field(default=None, name="$schema")
    name: Name | None = None
    description: str | None = None
    inputs: dict[str, dict[str, Any]] = {}
    agents: dict[str, Any] = {}
    config: dict[str, Any] = {}
    auto_interrupts: Automatic = Automatic()
    nodes: Nodes
    outputs: dict[str, Any] = {}


def walk(nodes: list[Node]) -> Iterator[Node]:
    """Parents before their children. It does not enter sub-flows."""
    for node in nodes:
        yield node
        if isinstance(node, Block):
            yield from walk(node.nodes)


def written(struct: Struct) -> dict[str, Any]:
    """A struct's values by the keys that users write."""
    return dict(zip(struct.__struct_encode_fields__, structs.astuple(struct), strict=True))


def options_of(question: Question) -> list[Option]:
    given = question.options or question.display.options
    return given or [Option(id=name) for name in DEFAULT_OPTIONS[question.type]]


def questions_of(node: Node) -> dict[str, Question]:
    """By trigger, and under "" the question that the node is."""
    if isinstance(node, Ask):
        return {"": node.question}
    attached = written(node.interrupt) if node.interrupt else {}
    return {trigger: question for trigger, question in attached.items() if question}


def routes_of(node: Node) -> Iterator[tuple[str, str]]:
    """Each way out of a node but the way down: what it is taken for, and where it leads."""
    if isinstance(node.next, str):
        yield "", node.next
    else:
        yield from ((str(branch.condition), branch.to) for branch in node.next or ())
    if isinstance(node, Work) and node.on_error not in (None, CONTINUE):
        yield "error", node.on_error
    for question in questions_of(node).values():
        for option in options_of(question):
            if target := question.routes.get(option.id, option.next):
                yield option.id, target
        if question.next:
            yield "", question.next

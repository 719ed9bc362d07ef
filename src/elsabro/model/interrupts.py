"""A question to a person: as it is defined, as it is stored, and its answer."""

import re
from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from elsabro.model.ids import InterruptId, RunId, TreeId
from elsabro.model.secret_variables import SEALED
from elsabro.model.time import Duration
from elsabro.model.values import Config

QuestionType = Literal[
    "approval", "decision", "error_recovery", "input", "confirmation", "checkpoint"
]
InterruptStatus = Literal["pending", "resolved", "cancelled", "superseded"]


class Option(Config, frozen=True, omit_defaults=True):
    id: str
    label: str | None = None
    description: str | None = None
    next: str | None = None
    style: Literal["danger", "default"] = "default"
    recommended: bool | Annotated[str, Meta(pattern=r"\{\{")] = False
    """A flow file may give a template, which is filled in before the question is asked."""


class Field(Config, frozen=True, omit_defaults=True):
    id: str
    type: Literal["text", "secret", "select", "number", "boolean"] = "text"
    label: str | None = None
    required: bool = False
    options: list[str] = []
    default: Any = None


class Progress(Config, frozen=True):
    completed: Any = None
    remaining: Any = None


class Display(Config, frozen=True, omit_defaults=True):
    title: str | None = None
    content: Any = None
    data: Any = None
    warning: str | None = None
    files: Any = None
    errors: Any = None
    attempts: Any = None
    progress: Progress | None = None
    fields: list[Field] = []
    options: list[Option] = []


class Question(Config, frozen=True, omit_defaults=True):
    """The definition of a question, with its templates rendered."""

    type: QuestionType
    node_id: str | None = None
    trigger: str | None = None
    condition: Any = None
    display: Display = Display()
    options: list[Option] = []
    routes: dict[str, str] = {}
    next: str | None = None
    timeout: Duration | None = None
    """None takes the default from settings, and 0 means never."""
    default: str | None = None
    unattended: str | None = None
    """The option that an unattended run takes at once."""


class Interrupt(Struct, kw_only=True, rename="camel"):
    """A question that was asked."""

    id: InterruptId
    run_id: RunId
    type: QuestionType
    node_id: str | None
    status: InterruptStatus = "pending"
    display: Display
    options: list[Option]
    created_at: datetime
    expires_at: datetime | None
    response: str | None = None
    data: dict[str, Any] = {}
    timed_out: bool = False
    answered_by: str | None = None
    resolved_at: datetime | None = None
    cancel_reason: str | None = None
    cancelled_at: datetime | None = None
    trigger: str | None = None
    default: str | None = None
    """The option that applies at the deadline."""
    degraded: list[str] = []
    """Nodes that a fallback finished before this was asked."""
    tree: TreeId | None = None
    """The files of the workspace when this was asked."""
    workspace: str | None = None
    """The key of that workspace, if it is a parallel branch's."""
    changed_files: list[str] = []
    """Files changed since then; filled in when one open question is looked at."""


class Answer(Struct, frozen=True):
    response: str
    data: dict[str, Any]
    next_node: str | None
    timed_out: bool
    key: str
    """Where in the run the question was asked."""
    automatic: bool = False
    """True if no person chose it: the deadline did, or `--unattended` or `--accept-verified`."""


class Notifications(Config, frozen=True):
    console: bool = True
    sound: bool = False
    webhook: str | None = None

    def __post_init__(self) -> None:
        address = self.webhook
        if address and not (re.fullmatch(r"(?i)https?://\S+", address) or SEALED.match(address)):
            raise ValueError("`webhook` must be an address that begins with https:// or http://")


class AutoInterrupts(Config, frozen=True):
    on_critical_error: bool = True
    before_destructive: bool = True
    on_high_risk: bool = True
    progress_checkpoints: bool = False


class DestructiveRules(Config, frozen=True):
    """Regular expressions, searched for in a command."""

    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for rule in (*self.ask, *self.allow):
            try:
                re.compile(rule)
            except re.error as error:
                raise ValueError(f"{rule!r} is no regular expression: {error}") from None


class InterruptSettings(Config, frozen=True):
    enabled: bool = True
    default_timeout: Duration = Duration(86400)
    persist_to_checkpoint: bool = True
    notifications: Notifications = Notifications()
    auto_interrupts: AutoInterrupts = AutoInterrupts()
    defaults: dict[QuestionType, str | None] = {}
    destructive_rules: DestructiveRules = DestructiveRules()

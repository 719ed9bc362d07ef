"""One visit to a node: what it decides once, and where it leads."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

from elsabro import durable
from elsabro.durable import Container
from elsabro.engine import redaction
from elsabro.engine.scope import current
from elsabro.flows.running.frames import Frame
from elsabro.flows.schema import END, Node
from elsabro.model import templates
from elsabro.model.errors import ElsabroError, ErrorInfo
from elsabro.model.state import Step
from elsabro.model.status import NodeStatus
from elsabro.model.templates_sandbox import FUNCTIONS, as_text
from elsabro.model.values import Json, digest, plain

MAX_VISITS = 25

_FIXED = frozenset({"inputs", "item", "index", "needed", "iteration", "run", *FUNCTIONS})
_EVALUATE: Any = object()


@dataclass(frozen=True, slots=True)
class Jump:
    """A move to a node other than the next."""

    to: str | None
    """A node's id, `end`, `discard`, or None for a node that ran before."""
    why: Literal["route", "modify", "retry"] = "route"
    feedback: str | None = None
    max_visits: int | None = None
    agent: str | None = None
    """The node that a `modify` goes back to. Without it, that is the node just before."""


class _Decision(Struct, array_like=True):
    """The memo of one evaluation: its value, or its error."""

    source: str | None
    """The digest of what was evaluated. None if an edit does not make it void."""
    value: Json = None
    error: ErrorInfo | None = None


class Ending(NamedTuple):
    """How a list of nodes ended."""

    output: Json
    jump: Jump | None
    """The jump that leads out of the list, if it ended with one."""
    last: "Visit | None" = None
    """The visit that took that jump."""


class RunList(Protocol):
    def __call__(
        self, nodes: list[Node], frame: Frame, *, nested: bool = False
    ) -> Awaitable[Ending]: ...


@dataclass(slots=True)
class Visit:
    """The state of one run through a node."""

    node: Node
    frame: Frame
    step: Container
    finished: Step | None
    """How this visit ended before, if this is its replay."""
    insisted: bool = False
    """True if no condition may skip it, since a `modify` has come back to it."""
    confirmed: bool = False
    """True if a person has passed the node's own `before` gate."""
    ran: bool = False
    unattended: int = 0
    jump: Jump | None = None
    onward: Jump | None = None
    """Where to go if the node succeeds and nothing else says where."""
    response: str | None = None
    data: dict[str, Json] | None = None

    def count_unattended(self) -> None:
        """Count a retry that a deadline chose. It passes no gate, and cannot go on for ever."""
        self.confirmed, self.unattended = False, self.unattended + 1
        if self.unattended >= (limit := self.node.max_visits or MAX_VISITS):
            message = f"{self.node.id} was tried {limit} times, and nobody answered."
            raise failure("MAX_VISITS", message, "Fix the cause, then `elsabro resume`.")

    def publish(self, status: NodeStatus, output: Json, error: ErrorInfo | None = None) -> None:
        self.frame.nodes[self.node.id] = {
            "status": status.value,
            "output": output,
            "error": error and plain(error),
            "response": self.response,
            "data": self.data,
        }

    async def decide(
        self,
        name: str,
        source: Json,
        evaluate: Callable[[Json, Frame], Json] = templates.render,
        *,
        frame: Frame | None = None,
        final: bool = False,
        otherwise: Json = _EVALUATE,
    ) -> Json:
        """Evaluate `source` once: a replay gets the same value, or the same error.

        It is evaluated anew if it has been edited, unless it is `final` or the node has finished.
        A finished node that never made this decision gets `otherwise`.
        """
        frame = frame or self.frame
        await frame.fetch(source)
        memo, written = durable.memo(f"@{name}", _Decision), None if final else digest(source)
        run, decision = self.frame.program.run, memo.get()
        if decision is None and self.finished and otherwise is not _EVALUATE:
            return otherwise
        if not (decision and (decision.source == written or self.finished)):
            try:
                decision = _Decision(written, redaction.concealed(run, evaluate(source, frame)))
                memo.set(decision)
            except ElsabroError as failed:
                failed.message = f"{self.node.id}: {failed.message}"
                decision = _Decision(written, error=failed.info)
                memo.set(decision)
        if decision.error:
            error = ElsabroError.from_info(decision.error)
            error.origins = (memo.key,)
            raise error
        return redaction.revealed(run, decision.value)

    async def count(self, key: str, source: int | str) -> int:
        def evaluate(source: Json, frame: Frame) -> Json:
            value = templates.render(source, frame)
            if expect(value, int, f"`{key}`", "a whole number") < 1:
                raise failure("TEMPLATE_ERROR", f"`{key}` is {value}.", "It must be at least 1.")
            return value

        return int(await self.decide(key, source, evaluate))

    async def render(self, request: dict[str, Json]) -> dict[str, Json]:
        """Render a leaf's request. It is recorded if it might differ on a replay.

        Another branch may change what it reads, and the path in an excerpt depends on the machine.
        """
        racing = self.frame.racing
        if any(
            template.makes_excerpts
            or (racing and any(name.keys[0] not in _FIXED for name in template.references))
            for template in templates.templates_in(request)
        ):
            return dict(await self.decide("request", request))
        await self.frame.fetch(request)
        return dict(self.evaluate(request))

    def evaluate(self, source: Json, frame: Frame | None = None) -> Json:
        try:
            return templates.render(source, frame or self.frame)
        except ElsabroError as error:
            raise failure(error.code, f"{self.node.id}: {error.message}", error.hint) from error


def check_resolved(jump: Jump | None) -> None:
    """Raise if a jump has left a whole flow or branch without finding its target."""
    if jump is not None and jump.to != END:
        message = f"A route that was taken leads to {jump.to!r}, which is no longer there."
        raise failure("ROUTE_NOT_FOUND", message, "Put it back, or use `elsabro resume --from`.")


def failure(code: str, message: str, hint: str | None) -> ElsabroError:
    """An error of the flow itself. `resume` goes on from here, and forgets no step around it."""
    error = ElsabroError(code, message, hint)
    error.origins = (f"{current().key}/@failure",)
    return error


def expect(value: Json, kind: Any, what: str, wanted: str) -> Json:
    """Return what a template gave, or raise if it is not the kind of value that its key takes."""
    if not isinstance(value, kind) or isinstance(value, bool):
        message = f"{what} must be {wanted}, not {as_text([value])[1:-1][:80]}."
        raise failure("TEMPLATE_ERROR", message, "Correct it and use `elsabro resume --reload`.")
    return value

"""Holding an agent's tool call that a checkpoint could not undo, until a person has decided."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from elsabro import durable
from elsabro.agents.protocol import ToolCall, Verdict
from elsabro.durable import log
from elsabro.engine.questions import ask
from elsabro.engine.scope import Scope, current
from elsabro.engine.steps import commands, gates
from elsabro.model.incomplete import REFUSED
from elsabro.model.values import convert, to_json


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's answer about a held tool call."""

    call: ToolCall
    allowed: bool
    used: durable.Memo[bool]
    """Set when the call is let through. One answer allows it only once."""


class Judge:
    """Allows, denies or holds the tool calls of one attempt. It may be called from any task."""

    def __init__(
        self, scope: Scope, decision: Decision | None, opened: Sequence[str] | None
    ) -> None:
        """`opened` has the user's paths that the agent's sandbox opens, if it has a sandbox."""
        self._scope, self._decision, self._opened = scope, decision, opened

    @property
    def pending(self) -> Decision | None:
        decision = self._decision
        return decision if decision and not decision.used.exists else None

    def __call__(self, call: ToolCall) -> Verdict:
        try:
            with durable.inside(self._scope):
                return self._judge(call)
        except Exception:
            log.exception("A tool call could not be checked, and so is denied.")
            return "deny"

    def _judge(self, call: ToolCall) -> Verdict:
        decision = self.pending
        if decision and _identity(call) == _identity(decision.call):
            if not decision.allowed:
                return "deny"
            decision.used.set(True)
            return "allow"
        if (why := self._danger(call)) is None:
            return "allow"
        question = gates.destructive_question(_shown(call), why)
        if not gates.automatic("beforeDestructive", question):
            return "allow"
        run = self._scope.run
        if not run.state.unattended:
            return "hold"
        refused = run.memo(f"{self._scope.key}/{REFUSED}", dict[str, str])
        refused.set({**(refused.get() or {}), _shown(call): run.secrets.redact(why)})
        durable.note("agent.refused", command=_shown(call))
        return "deny"

    def describe(self, call: ToolCall) -> dict[str, Any]:
        """What is recorded of a held call, so that a replay asks the same question."""
        own = {"id": call.id, "name": call.name, "input": to_json(call.input)}
        return {"call": own, "why": self._danger(call)}

    def _danger(self, call: ToolCall) -> str | None:
        command, cwd = call.input.get("command"), call.input.get("cwd")
        return commands.danger_of(command, cwd, writable=self._opened) if command else None


async def decide(held: dict[str, Any]) -> Decision:
    """Ask about a held call. `cancel` ends the run, and so the call is never made."""
    call = convert(held["call"], ToolCall)
    standard, allowed = gates.destructive_question(_shown(call), held["why"]), True
    if question := gates.automatic("beforeDestructive", standard):
        answer = await ask(question)
        await gates.obey(answer)
        allowed = answer.response in ("confirm", "approve")
    return Decision(call, allowed, durable.memo("allowed", bool))


def _identity(call: ToolCall) -> object:
    """What a person agreed to. A back end may make the call again under another id."""
    return current().run.secrets.redact(
        [call.name, call.input.get("command"), call.input.get("cwd")]
    )


def _shown(call: ToolCall) -> str:
    return commands.shown(call.input.get("command") or call.name)

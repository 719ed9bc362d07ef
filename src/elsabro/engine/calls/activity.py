"""Logging what an agent does, which also shows that it is alive and getting on."""

from typing import Literal

from elsabro.engine.calls.inbox import Inbox
from elsabro.engine.calls.job import Attempt
from elsabro.engine.scope import Scope
from elsabro.model.events import Note

_LONGEST_TEXT = 4000
_BURST, _PER_SECOND = 500, 20


class Activity:
    """Logs what an agent does: every tool call, and a sample of a flood of text."""

    def __init__(self, scope: Scope, attempt: Attempt, inbox: Inbox) -> None:
        self._scope, self._attempt, self._inbox = scope, attempt, inbox
        self._allowance, self._last = float(_BURST), 0.0

    def __call__(self, kind: Literal["text", "tool", "log"], text: str) -> None:
        self._attempt.limit.alive()
        if kind == "tool":
            self._attempt.progressed = True
            self._inbox.prompt_arrived()
        run = self._scope.run
        now = run.clock.now()
        self._allowance = min(self._allowance + (now - self._last) * _PER_SECOND, _BURST)
        self._last = now
        if text and (kind == "tool" or self._allowance >= 1):
            self._allowance = max(self._allowance - 1, 0)
            shown = shown_start(self._scope, text)
            run.emit(Note("agent.activity", self._scope.key, {"kind": kind, "text": shown}))

    def tool_running(self, running: bool) -> None:
        self._attempt.limit.alive()
        self._attempt.limit.expects_silence = running


def shown_start(scope: Scope, text: str) -> str:
    """The start of a text. Secrets are redacted first, or the cut could leave half of one."""
    return scope.run.secrets.redact(text)[:_LONGEST_TEXT].encode(errors="replace").decode()

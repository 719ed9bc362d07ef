"""The one shape that every error has, in Python, in JSON and in the log."""

from bisect import bisect
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, Self

from msgspec import Struct


class Severity(StrEnum):
    LOW = "LOW"
    MEDIUM = "MEDIUM"
    HIGH = "HIGH"
    CRITICAL = "CRITICAL"


_SEVERITIES = {
    "TRANSIENT": Severity.MEDIUM,
    "TIMEOUT": Severity.MEDIUM,
    "RATE_LIMIT": Severity.MEDIUM,
    "UNAVAILABLE": Severity.MEDIUM,
    "BULKHEAD_REJECTED": Severity.MEDIUM,
    "BULKHEAD_TIMEOUT": Severity.MEDIUM,
    "AUTH": Severity.CRITICAL,
    "STORE_DAMAGED": Severity.CRITICAL,
    "OUTCOME_UNKNOWN": Severity.CRITICAL,
}


def classify(code: str) -> Severity:
    """Return an error's severity: MEDIUM may pass by itself, CRITICAL needs a person, and all else
    is HIGH."""
    return _SEVERITIES.get(code, Severity.HIGH)


class ErrorInfo(Struct, frozen=True, rename="camel"):
    code: str
    severity: Severity
    message: str
    hint: str | None = None
    retry_after: float | None = None
    """Milliseconds."""
    details: dict[str, Any] = {}


class ElsabroError(Exception):
    """An error with a code, a message that says what failed, and a hint that says what to do."""

    def __init__(
        self,
        code: str,
        message: str,
        hint: str | None = None,
        *,
        severity: Severity | None = None,
        retry_after: float | None = None,
        details: dict[str, Any] | None = None,
        output: Any = None,
    ) -> None:
        message = message.encode(errors="backslashreplace").decode()
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.severity = severity or classify(code)
        self.retry_after = retry_after
        self.details = details or {}
        self.output = output
        """What the failed work produced all the same, such as a command's output."""
        self.origins: tuple[str, ...] = ()
        """Keys of the steps that `resume` must run again if this error ends the run."""

    @property
    def info(self) -> ErrorInfo:
        return ErrorInfo(
            self.code, self.severity, self.message, self.hint, self.retry_after, self.details
        )

    @classmethod
    def from_info(cls, info: ErrorInfo, output: Any = None) -> Self:
        return cls(
            info.code,
            info.message,
            info.hint,
            severity=info.severity,
            retry_after=info.retry_after,
            details=info.details,
            output=output,
        )


class BadInput(ElsabroError):
    """The request is wrong, and nothing was changed."""


class Conflict(ElsabroError):
    """The request is sound, but the run or question is not in a state that allows it."""


class StoreError(ElsabroError):
    """The store cannot be read or written. A run stops at once and can be resumed."""


def slip_for(name: str, known: Iterable[str]) -> str | None:
    """Suggest a known name only if it is within a letter or two, for places where unknown names are
    allowed."""
    return did_you_mean(name, known, cutoff=0.85)


def did_you_mean(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    names = sorted(known)
    at = bisect(names, name)  # comparing is slow, so of very many only the neighbours are tried
    near = difflib.get_close_matches(name, names[max(at - 300, 0) : at + 300], 3, cutoff)
    return f"Did you mean {' or '.join(map(repr, near))}?" if near else None

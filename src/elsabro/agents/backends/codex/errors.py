"""What Codex's errors mean to the engine."""

import re
from datetime import datetime

from elsabro.agents.failures import classify, failure, reset_delay
from elsabro.agents.rpc import RpcError
from elsabro.agents.wire import Message
from elsabro.model.errors import ElsabroError

_KINDS = {
    "RATE_LIMIT": ("usageLimitExceeded", "rateLimitExceeded"),
    "AUTH": (
        "unauthorized",
        "apiKeySpendLimitExceeded",
        "projectSpendLimitExceeded",
        "organizationSpendLimitExceeded",
    ),
    "UNAVAILABLE": (
        "serverOverloaded",
        "internalServerError",
        "flexUnavailable",
        "policyCapacityUnavailable",
    ),
    "INVALID_REQUEST": (
        "badRequest",
        "contextWindowExceeded",
        "modelNotFound",
        "sessionBudgetExceeded",
        "inferenceHookDenied",
        "cyberPolicy",
        "bioPolicy",
        "misalignmentPolicyViolation",
    ),
}
_CODES = {kind: code for code, kinds in _KINDS.items() for kind in kinds}
_NO_CREDIT = re.compile(r"plan and billing|out of credits|upgrade to Plus", re.I)
_TRY_AGAIN = re.compile(r"try again at (?:(\w+ \d+)\w*, \d{4} )?", re.I)
_INTERNAL_ERROR = -32603


def turn_failure(agent: str, error: Message) -> ElsabroError:
    """The error for a turn that ended as `failed`."""
    said = "\n".join(filter(None, (error.get("message"), error.get("additionalDetails"))))
    code = _code(error.get("codexErrorInfo"), said)
    reset = _TRY_AGAIN.sub(r"resets \1 ", said).replace("  ", " ")
    delay = reset_delay(reset, datetime.now().astimezone()) if code == "RATE_LIMIT" else None
    return failure(agent, code, said, delay)


def request_failure(agent: str, error: RpcError) -> ElsabroError:
    """The error for a request that Codex itself refused, as it does over faulty settings."""
    code = classify(str(error)) if error.code == _INTERNAL_ERROR else "INVALID_REQUEST"
    return failure(agent, code, str(error))


def _code(info: str | Message | None, said: str) -> str:
    if _NO_CREDIT.search(said) and not _TRY_AGAIN.search(said):
        return "AUTH"
    if isinstance(info, dict):  # the kinds that are about the connection
        status = next((part.get("httpStatusCode") for part in info.values() if part), None)
        return classify(said, status) if status and status >= 400 else "UNAVAILABLE"
    if info in _CODES:
        return _CODES[info]
    return "INVALID_REQUEST" if "invalid_request_error" in said else classify(said)

"""What a provider's refusal means: wait, sign in, try again, or give up."""

import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from elsabro.model.errors import ElsabroError
from elsabro.model.time import SECONDS_IN

_HINTS = {
    "RATE_LIMIT": "The run waits and goes on by itself. A fallback on another provider is quicker.",
    "UNAVAILABLE": "The run waits and goes on by itself. Check the network and the provider.",
    "AUTH": "Check the agent's key, sign-in or credit, then retry.",
    "INVALID_REQUEST": "Check the agent's `model`, and the size of its prompt and schema.",
    "TRANSIENT": "It may pass. If it does not, see what the agent said with `elsabro logs`.",
}
_LIMIT = re.compile(
    r"rate.?limit|usage limit|too many requests|quota|hit your [\w -]*limit|limit reached", re.I
)
_AUTH = re.compile(r"authenticat|unauthori[sz]ed|api.?key|/login|not logged in", re.I)
_NO_CREDIT = re.compile(
    r"credit balance|insufficient[_ ](?:quota|balance|credits)|specified [\w ]*usage limits"
    r"|(?:extra usage|usage credits) (?:is|are) required",
    re.I,
)
_TOO_LONG = re.compile(
    r"prompt is too long|context (?:window|length)|output token maximum|request too large", re.I
)
_OUTAGE = re.compile(
    r"overloaded|service unavailable|bad gateway|gateway time.?out|internal server error"
    r"|(?:api error|http|status(?: code)?)[: ]+5\d\d\b|unable to connect|fetch failed"
    r"|connection (?:error|refused|reset|closed|lost|dropped)|request timed out|socket hang up"
    r"|stream (?:disconnected|ended|closed)|\bE(?:CONN(?:REFUSED|RESET)|NOTFOUND|AI_AGAIN)\b",
    re.I,
)
_UNREACHABLE = re.compile(
    r"unable to connect|connection (?:error|refused)|fetch failed|timed out|error sending request"
    r"|\bE(?:CONNREFUSED|NOTFOUND|AI_AGAIN)\b",
    re.I,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_RESETS_AT = re.compile(
    rf"resets? (?:at |on )?(?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d+),? (?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]+)\))?",
    re.I,
)
_RESETS_IN = re.compile(r"(?:resets?|again|retry) (?:in|after) ((?:[\d.]+ ?[a-z]+,? ?)+)", re.I)
_LONGEST_TEXT = 2000
_LONGEST_WAIT = 366 * 86_400_000
"""Anything above is a point in time, given by mistake for a delay."""


def failure(
    agent: str, code: str, said: str, retry_after: float | None = None, *, model: str | None = None
) -> ElsabroError:
    """The error that a back end raises. `code` is one of these:

    UNAVAILABLE      an overload, a 5xx, a refused or lost connection, a cut stream: waited out
    RATE_LIMIT       waited out too, by every call to the provider
    TRANSIENT        anything else that may pass: retried a few times
    AUTH             a bad key, or no credit: a person is asked
    INVALID_REQUEST  it would fail again: not retried

    `retry_after` is in milliseconds. Without it, a rate limit's text may name the time.
    A rate limit with a `model`, such as `opus`, holds back only the calls to the model that met it.
    """
    said = said.strip()[-_LONGEST_TEXT:]
    if code == "RATE_LIMIT" and retry_after is None:
        retry_after = reset_delay(said, datetime.now().astimezone())
    if retry_after and retry_after > _LONGEST_WAIT:
        retry_after = None
    message = f"{agent}: {said}"
    details: dict[str, object] = {"model": model} if model else {}
    if code == "UNAVAILABLE" and _UNREACHABLE.search(said):
        details["unreachable"] = True
    return ElsabroError(code, message, _HINTS[code], retry_after=retry_after, details=details)


def classify(said: str, status: int | None = None) -> str:
    """For text that is known to report an error: a reply may well talk about rate limits."""
    if status in (401, 402, 403) or _NO_CREDIT.search(said):
        return "AUTH"
    if status == 429:
        return "INVALID_REQUEST" if _TOO_LONG.search(said) else "RATE_LIMIT"
    if status is not None and (status >= 500 or status == 408):
        return "UNAVAILABLE"
    if status is not None and status >= 400:
        return "TRANSIENT" if status == 409 else "INVALID_REQUEST"
    if _TOO_LONG.search(said):
        return "INVALID_REQUEST"
    if _LIMIT.search(said):
        return "RATE_LIMIT"
    if _OUTAGE.search(said):
        return "UNAVAILABLE"
    return "AUTH" if _AUTH.search(said) else "TRANSIENT"


def reset_delay(said: str, now: datetime) -> float | None:
    """Milliseconds until `resets 3pm (Europe/Paris)`, `try again in 1m30s` or `…|1760000000`."""
    try:
        if stamp := re.search(r"\|(\d{10})\b", said):
            seconds = int(stamp[1]) - now.timestamp()
        elif span := _RESETS_IN.search(said):
            parts = re.findall(r"([\d.]+) ?(ms|[smhd])", span[1].lower().replace("milli", "m"))
            seconds = sum(float(amount) * SECONDS_IN[unit] for amount, unit in parts)
        elif clock := _RESETS_AT.search(said):
            seconds = _next(clock, now).timestamp() - now.timestamp()
        else:
            return None
    except (ValueError, KeyError, OSError):  # no such date, or no such time zone
        return None
    return seconds * 1000 if seconds > 0 else None


def _next(clock: re.Match[str], now: datetime) -> datetime:
    now = now.astimezone(ZoneInfo(clock["zone"])) if clock["zone"] else now
    hour = int(clock["hour"]) % 12 + 12 * (clock["half"].lower() == "p")
    at = now.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
    # The time is shown rounded down, so one that has just passed does not mean tomorrow.
    lately = now - timedelta(hours=1)
    if clock["month"]:
        at = at.replace(month=_MONTHS.index(clock["month"].lower()) + 1, day=int(clock["day"]))
        return at if at > lately else at.replace(year=at.year + 1)
    return at if at > lately else at + timedelta(days=1)

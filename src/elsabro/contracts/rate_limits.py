"""How long to hold calls back when a provider reports a rate limit."""

from msgspec import Struct

from elsabro.model.errors import ElsabroError

LONG_WAIT_SECONDS = 60
"""For a longer wait than this, an agent of another provider is tried first."""
_FIRST_SECONDS, _LONGEST_SECONDS = 30, 15 * 60
"""The range of the wait when the provider names no time."""
_SHORTEST_SECONDS = 0.1
"""The least wait. It doubles too, so that a provider that keeps saying "now" is not hammered."""
_LONGEST_BELIEVED_SECONDS = 366 * 86400


class RateLimit(Struct, frozen=True, array_like=True):
    """A wait that a provider asked for: no call goes to it before `until`."""

    until: float
    strikes: int
    """The number of waits in a row, with no good call between them."""
    agent: str
    message: str

    def refusal(self, provider: str, now: float, *, started: bool = False) -> ElsabroError:
        return ElsabroError(
            "RATE_LIMIT",
            self.message,
            f"Resume when the limit has ended. `elsabro circuit reset {self.agent}` lifts the wait.",
            retry_after=round(max(self.until - now, 0) * 1000, 3),
            details={"provider": provider, "started": started},
        )


def limit_after(
    earlier: RateLimit | None, error: ElsabroError, agent: str, now: float
) -> RateLimit:
    """The wait that stands once a call has reported `error`.

    Calls that were under way together meet the same limit, so they do not lengthen the wait.
    """
    strikes = earlier.strikes if earlier else 0
    standing = earlier.until if earlier and earlier.until > now else None
    growth = 2 ** min(strikes, 10)
    if error.retry_after is not None and error.retry_after / 1000 <= _LONGEST_BELIEVED_SECONDS:
        asked = max(error.retry_after / 1000, min(_SHORTEST_SECONDS * growth, _FIRST_SECONDS))
        until = max(now + asked, standing or 0)
    else:
        until = standing or now + min(_FIRST_SECONDS * growth, _LONGEST_SECONDS)
    return RateLimit(until, strikes + (standing is None), agent, error.message[:500])


def is_long_wait(error: ElsabroError) -> bool:
    return error.code == "RATE_LIMIT" and (error.retry_after or 0) > LONG_WAIT_SECONDS * 1000

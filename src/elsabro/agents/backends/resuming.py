"""What to say to an agent whose protocol cannot put a tool call off.

A held call or a question ends its turn. The next attempt opens the conversation again, and says why.
"""

import msgspec

from elsabro.agents.conversations import opening
from elsabro.agents.protocol import Session

_HELD = (
    "Your last tool call was held, and a person has now decided on it. Make exactly that call"
    " again, then go on: {}\n\nThe request follows again.\n\n"
)
_ANSWERED = "The request follows again, with the answer to your question. Go on from there.\n\n"


def preamble(session: Session, *, resumed: bool) -> str:
    """The words that go before the prompt, in a conversation that was `resumed` or a new one."""
    if resumed and session.answer is not None:
        return _ANSWERED
    if resumed and session.continues:
        return _HELD.format(msgspec.json.encode(session.continues.input).decode())
    return opening(session, resumed=resumed)

"""What to say to an agent whose protocol cannot put a tool call off.

A held call or a question ends its turn. The next attempt opens the conversation again, and says why.
"""

import msgspec

from elsabro.agents.conversations import GO_ON
from elsabro.agents.protocol import Session

_HELD = (
    "Your last tool call was held, and a person has now decided on it. Make exactly that call"
    " again, then go on: {}\n\nThe request follows again.\n\n"
)
_ANSWERED = "The request follows again, with the answer to your question. Go on from there.\n\n"


def preamble(session: Session) -> str:
    """The words that go before the prompt in a conversation that is opened again."""
    if session.answer is not None:
        return _ANSWERED
    if session.continues:
        return _HELD.format(msgspec.json.encode(session.continues.input).decode())
    return GO_ON

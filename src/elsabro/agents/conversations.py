"""What the back ends that have tools and a memory share: going on, counting, and the gate."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import msgspec
from msgspec import Struct

from elsabro.agents.protocol import Session, ToolCall, Verdict

GO_ON = (
    "Your last turn was cut short or its reply was not accepted. Check what is already done, and"
    " go on from there. The request follows again.\n\n"
)
REFUSED = (
    "This call was refused. Do not try it again or get the same effect in another way. Go on"
    " without it, and say in your reply what was left undone."
)


class Conversation(Struct, array_like=True):
    """Agents count from a conversation's start, so its id travels with what is accounted for."""

    id: str
    cost_usd: float = 0
    input_tokens: int = 0
    output_tokens: int = 0

    @classmethod
    def parse(cls, remembered: str | None) -> Self | None:
        with suppress(msgspec.DecodeError):  # another back end's, after `resume --reload`
            return msgspec.json.decode(remembered or "", type=cls)
        return None

    def save(self, session: Session) -> None:
        session.remember(msgspec.json.encode(self).decode())


def opening(session: Session, *, resumed: bool) -> str:
    """What goes before the prompt, in a conversation that was `resumed` or in a new one."""
    if resumed:
        return "" if session.follows else GO_ON
    return f"{session.recap}\n\n" if session.recap else ""


async def request_begins(session: Session) -> None:
    """Have a model request counted on disk before the program is let make it."""
    session.requesting(True)
    if session.stored:
        await session.stored()


async def judged(session: Session, call: ToolCall) -> Verdict:
    """The verdict on a tool call. At the run's budget the attempt is cancelled instead."""
    await session.within_budget()
    try:
        verdict = session.judge(call)
        if session.continues and session.stored:  # or a crash could let one answer count twice
            await session.stored()
        return verdict
    except Exception as error:
        session.activity("log", f"{call.name} was denied, as its check failed: {error}")
        return "deny"


def copy_note(session: Session) -> str | None:
    """Tell an agent where it works and may write. A plan may name files by their full paths."""
    notes = []
    if session.cwd != session.root:
        notes.append(
            f"You work in {session.cwd}, a copy of the project {session.root}. Change nothing in the"
            " original or in another copy: wherever a path in one is named, use the same path in yours."
        )
    if sandbox := session.launcher.sandbox:
        notes.append(sandbox.describe(session.cwd))
    return " ".join(notes) or None


def in_the_original(session: Session, arguments: dict[str, Any]) -> bool:
    """True if an edit from a workspace would land in the checkout or in another workspace.

    It would go round the merge, and stay if its work fails. A link inside the workspace is followed.
    """
    named = (arguments.get(key) for key in ("file_path", "notebook_path", "filePath", "path"))
    paths = [session.cwd / os.path.expanduser(p) for p in named if isinstance(p, str)]
    outside = [p for p in paths if not Path(os.path.normpath(p)).is_relative_to(session.cwd)]
    return any(
        place.is_relative_to(folder) and not place.is_relative_to(session.cwd)
        for place in (Path(os.path.realpath(path)) for path in outside)
        for folder in filter(None, (session.root, session.workspaces))
    )


def describe(name: str, arguments: dict[str, Any]) -> str:
    """One line that says what a tool call is about."""
    keys = ("command", "file_path", "filePath", "pattern", "url", "query")
    subject = next((arguments[key] for key in keys if arguments.get(key)), "")
    return f"{name} {subject}".strip()

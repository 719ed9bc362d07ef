"""An agent's tool calls. It describes each bit by bit, and every program in its own way."""

import re
from dataclasses import dataclass, field
from typing import Any

from elsabro.agents.backends.acp.dialect import Dialect, texts_of
from elsabro.agents.conversations import describe, in_the_original
from elsabro.agents.homes import named_servers
from elsabro.agents.protocol import Session, ToolCall
from elsabro.agents.wire import Message
from elsabro.model.agents import EDITING_TOOLS

_EDITS = ("edit", "delete", "move")
_TOOLS_OF_KIND = {
    "read": ("Read",),
    "search": ("Grep", "Glob"),
    "fetch": ("WebFetch", "WebSearch"),
    "execute": ("Bash",),
    **dict.fromkeys(_EDITS, EDITING_TOOLS),
}
_REFUSAL = re.compile(
    r"denied|not permitted|not allowed|not in workspace|rule which prevents|\bEACCES\b", re.I
)
_QUOTED_PATH = re.compile(r'path "(.+?)"')


@dataclass(slots=True)
class Described:
    """All that is known of one call."""

    name: str
    fields: Message = field(default_factory=dict)
    shown: bool = False
    allowed: ToolCall | None = None
    """What the gate last let through. A program may ask about the folder, then the command."""
    denied: bool = False

    @property
    def paths(self) -> list[str]:
        places = [*(self.fields.get("locations") or ()), *(self.fields.get("content") or ())]
        return [*dict.fromkeys(p["path"] for p in places if isinstance(p.get("path"), str))]


class ToolCalls:
    def __init__(self, dialect: Dialect, session: Session) -> None:
        self._dialect, self._spec, self._session = dialect, dialect.spec, session
        self._open: dict[str, Described] = {}
        self._seen: set[str] = set()

    @property
    def any_made(self) -> bool:
        return bool(self._seen)

    @property
    def any_running(self) -> bool:
        return bool(self._open)

    def is_new(self, update: Message) -> bool:
        return update["toolCallId"] not in self._seen

    def note(self, update: Message, *, is_request: bool = False) -> Described:
        """Add what an update or a request for permission says, and log the call once."""
        key, is_new = update["toolCallId"], self.is_new(update)
        self._seen.add(key)
        call = self._open.setdefault(
            key, Described(update.get("title") or "tool", shown=not is_new)
        )
        known = {name: value for name, value in update.items() if value not in (None, [])}
        # A request for permission may say less than is known, and leave out a command's folder.
        if known.get("kind") == "other":
            del known["kind"]
        if all(isinstance(fields.get("rawInput"), dict) for fields in (known, call.fields)):
            known["rawInput"] = call.fields["rawInput"] | known["rawInput"]
        paths = call.paths
        call.fields.update(known)
        status = call.fields.get("status", "pending")
        if (is_request or status != "pending") and not call.shown:
            call.shown, has_input = True, "rawInput" in call.fields
            shown = describe(call.name, self._arguments(call)) if has_input else call.name
            self._session.activity("tool", shown)
        if status == "failed" and call.fields.get("kind") in _EDITS and not call.denied:
            self._report_refusal(call, paths or call.paths)
        if status in ("completed", "failed"):
            del self._open[key]
        self._session.tool_running(bool(self._open))
        return call

    def end_turn(self) -> None:
        """A cancelled turn may never say how its calls ended."""
        self._open.clear()
        self._session.tool_running(False)

    def as_call(self, call: Described) -> ToolCall:
        kind = call.fields.get("kind", "other")
        return ToolCall(call.fields["toolCallId"], kind, self._arguments(call))

    def is_covered(self, call: Described) -> bool:
        """True if the agent's `access` and `tools` allow it.

        A rule such as `Bash(git diff:*)` is Claude Code's own, and allows nothing here.
        """
        kind, tools = call.fields.get("kind"), self._spec.allowed_tools
        named = [self._arguments(call), *({"path": path} for path in call.paths)]
        if kind in _EDITS and any(in_the_original(self._session, each) for each in named):
            return False
        if kind == "think" or self._spec.has_every_tool:
            return True
        match call.fields.get("_meta"):
            case {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}:
                offered = named_servers(tools).get(server, [])
                return offered is None or tool in offered
        return any(tool in tools for tool in _TOOLS_OF_KIND.get(kind or "", ()))

    def _arguments(self, call: Described) -> dict[str, Any]:
        given = call.fields.get("rawInput")
        arguments = given if isinstance(given, dict) else {}
        if call.fields.get("kind") != "execute":
            return arguments or ({"paths": call.paths} if call.paths else {})
        # Some agents give a command only as the title.
        command = arguments.get("command") or call.fields.get("title", "")
        folder = self._dialect.folder_of(call.fields)
        return {"command": command, **({"cwd": folder} if folder else {})}

    def _report_refusal(self, call: Described, paths: list[str]) -> None:
        """An edit also fails when its text does not match, which is no refusal."""
        said = " ".join(texts_of(call.fields))
        if _REFUSAL.search(said):
            given = self._arguments(call).get("filePath")
            for path in paths or ([given] if given else _QUOTED_PATH.findall(said)):
                self._session.refused(path)

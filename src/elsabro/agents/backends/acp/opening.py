"""The handshake, and a session with the agent's model, effort and mode."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from elsabro.agents.backends.acp import opencode
from elsabro.agents.backends.acp.dialect import Dialect
from elsabro.agents.conversations import Conversation
from elsabro.agents.failures import failure
from elsabro.agents.protocol import Request, Session
from elsabro.agents.rpc import Peer, RpcError
from elsabro.agents.wire import Message
from elsabro.model.errors import ElsabroError
from elsabro.model.version import __version__

_VERSION = 1
_ASKING_MODES = ("read-only", "default")
"""The modes in which agents ask before they write, the strictest first."""


@dataclass(frozen=True, slots=True)
class Opened:
    conversation: Conversation
    is_new: bool
    model: str | None


class Opener:
    def __init__(self, peer: Peer, dialect: Dialect, request: Request, session: Session) -> None:
        self._peer, self._dialect, self._request, self._session = peer, dialect, request, session
        self._place = {"cwd": str(session.cwd), "mcpServers": []}

    async def open(self) -> Opened:
        """Load the conversation if there is one and the agent can, and else begin one."""
        able = await self._greet()
        conversation, offered = Conversation.parse(self._request.conversation), None
        if conversation:
            with suppress(RpcError):
                offered = await self._reopen(conversation, able)
            if offered is None:
                self._session.activity("log", "Its conversation cannot be opened. It starts anew.")
        is_new = offered is None
        if conversation is None or offered is None:
            offered = await self.ask("session/new", self._place, "sessionId")
            conversation = Conversation(offered["sessionId"])
        return Opened(conversation, is_new, await self._configure(conversation.id, offered))

    async def _reopen(self, conversation: Conversation, able: Message) -> Message | None:
        """Open it, or a copy of it for a call that follows another. A copy changes its `id`."""
        extra = {k for k, v in (able.get("sessionCapabilities") or {}).items() if v is not None}
        if self._session.follows and "fork" in extra:
            original = {"sessionId": conversation.id, **self._place}
            offered = await self.ask("session/fork", original, "sessionId")
            conversation.id = offered["sessionId"]
            return offered
        if self._session.follows:
            conversation.id = self._dialect.copy_of(conversation.id)
        if not (able.get("loadSession") or "resume" in extra):
            return None
        method = "session/load" if able.get("loadSession") else "session/resume"
        return await self.ask(method, {"sessionId": conversation.id, **self._place})

    async def ask(self, method: str, params: Message, *needed: str) -> Message:
        """A request whose result must be an object with text in the `needed` fields."""
        return self.checked(method, await self._peer.request(method, params), *needed)

    def checked(self, method: str, result: object, *needed: str) -> Message:
        result = result or {}
        if isinstance(result, dict) and all(isinstance(result.get(key), str) for key in needed):
            return result
        raise self._invalid(f"its answer to {method} breaks the protocol: {result}")

    async def _greet(self) -> Message:
        client = {"name": "elsabro", "version": __version__}
        ours = {"protocolVersion": _VERSION, "clientCapabilities": {}, "clientInfo": client}
        greeting = await self.ask("initialize", ours)
        if (version := greeting.get("protocolVersion")) != _VERSION:
            raise self._invalid(f"it speaks version {version} of the protocol, and elsabro 1.")
        is_opencode = (greeting.get("agentInfo") or {}).get("name") == opencode.NAME
        if is_opencode and not isinstance(self._dialect, opencode.Opencode):
            said = "opencode would not ask before it acts. Name `opencode, acp` in `command`."
            raise self._invalid(said)
        return greeting.get("agentCapabilities") or {}

    async def _configure(self, session_id: str, offered: Message) -> str | None:
        """Set the model, the effort and the mode. Return the model, if it is known."""
        spec, model, here = self._dialect.spec, self._request.model, {"sessionId": session_id}

        async def choose(option: Message, value: str) -> None:
            choice = {**here, "configId": option["id"], "value": value}
            offered.update(await self.ask("session/set_config_option", choice))

        if model and (option := _option(offered, "model")):
            await choose(option, model)
        elif model and offered.get("models"):
            await self.ask("session/set_model", {**here, "modelId": model})
        elif model:
            said = "it offers no choice of model. Remove its `model`, and name it in its `command`."
            raise self._invalid(said)
        if spec.effort and not self._dialect.sets_effort:
            option = _option(offered, "thought_level")
            if spec.effort not in (levels := list(_values(option))):
                said = f"its model offers these efforts: {', '.join(levels) or 'none'}."
                raise self._invalid(f"{said} Change or remove its `effort`.")
            await choose(option, spec.effort)
        if spec.access == "read":
            option, modes = _option(offered, "mode"), offered.get("modes") or {}
            known = [*_values(option)] or [mode["id"] for mode in modes.get("availableModes", ())]
            mode = next((mode for mode in _ASKING_MODES if mode in known), None)
            if mode and option:
                await choose(option, mode)
            elif mode and mode != modes.get("currentModeId"):
                await self.ask("session/set_mode", {**here, "modeId": mode})
        current = (offered.get("models") or {}).get("currentModelId")
        return model or _option(offered, "model").get("currentValue") or current

    def _invalid(self, said: str) -> ElsabroError:
        return failure(self._request.agent, "INVALID_REQUEST", said)


def _option(offered: Message, category: str) -> Message:
    options = offered.get("configOptions") or ()
    return next((option for option in options if option.get("category") == category), {})


def _values(option: Message) -> Iterator[str]:
    """The values that an option offers. They may come in groups."""
    for entry in option.get("options") or ():
        yield from [entry["value"]] if "value" in entry else _values(entry)

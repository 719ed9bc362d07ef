"""An agent that is a Python function. It takes the `Request`, and returns the reply."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from elsabro import callables
from elsabro.agents.protocol import Backend, Reply, Request, Session
from elsabro.agents.text import mended
from elsabro.model.agents import AgentSpec
from elsabro.model.errors import ElsabroError
from elsabro.model.values import to_json


class PythonBackend(Backend):
    streams = False

    def __init__(self) -> None:
        self._loaded: dict[str | None, Callable[..., Any]] = {}

    def check(self, name: str, spec: AgentSpec, root: Path) -> None:
        self._function(spec, root)

    async def call(self, spec: AgentSpec, request: Request, session: Session) -> Reply:
        function = self._function(spec, session.root)
        try:
            result = await session.launcher.adopt(
                callables.call(session.threads, function, request)
            )
        except ElsabroError:
            raise
        except (Exception, SystemExit) as error:
            message = f"{request.agent} raised {type(error).__name__}: {error}"
            raise ElsabroError("TRANSIENT", message, f"Look at {spec.call}.") from error
        return Reply(to_json(mended(result), "the reply"))

    def _function(self, spec: AgentSpec, root: Path) -> Callable[..., Any]:
        if spec.call not in self._loaded:
            self._loaded[spec.call] = callables.load(spec.call or "", root)
        return self._loaded[spec.call]

"""Requests to start a run or to go on with one, as data that can be sent to another process."""

from typing import Any

from msgspec import Struct

from elsabro.model.annotations import Text
from elsabro.model.events import Autonomy
from elsabro.model.workspaces import Placement


class _Request(Struct, frozen=True, kw_only=True, tag=True):
    wait: bool = False
    """Stay for answers and deadlines. Without it, the process ends when the run pauses."""
    max_usd: float | None = None
    max_calls: int | None = None


class Start(_Request, frozen=True, kw_only=True):
    """The arguments of `Project.run`."""

    flow: str
    inputs: dict[str, Any] = {}
    texts: dict[str, str] = {}
    """Inputs that were typed, and so are converted to their declared types."""
    agent: str | None = None
    placement: Placement = Placement()
    autonomy: Autonomy = Autonomy()

    @property
    def all_inputs(self) -> dict[str, Any]:
        return self.inputs | {name: Text(value) for name, value in self.texts.items()}


class Resume(_Request, frozen=True, kw_only=True):
    """The arguments of `Project.resume`."""

    run: str | None = None
    reload: bool = False
    from_node: str | None = None


RunRequest = Start | Resume

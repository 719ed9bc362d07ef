"""What `land` did."""

from msgspec import Struct

from elsabro.model.ids import RunId


class Landed(Struct, frozen=True):
    id: RunId
    title: str
    base: str
    commit: str | None
    """None if the base branch had all of its change already."""


class Pushed(Struct, frozen=True):
    """A task whose branch `land --pr` has pushed."""

    id: RunId
    title: str
    branch: str
    base: str
    url: str | None
    """The address of its pull request. None if `gh` is not installed."""


class Left(Struct, frozen=True):
    """A task that was left out."""

    id: RunId
    title: str
    reason: str
    """A line that says why, and beneath it what a check or a hook printed."""
    revisable: bool = False
    """True if the task's own change is at fault, so that `revise` may mend it."""


class Landing(Struct, frozen=True):
    commits: list[Landed] = []
    pushed: list[Pushed] = []
    left: list[Left] = []

    @property
    def landed(self) -> list[RunId]:
        return [one.id for one in self.commits]

    def as_json(self) -> dict[str, object]:
        left = [{"id": one.id, "reason": one.reason} for one in self.left]
        pushed = {"pushed": self.pushed} if self.pushed else {}
        return {"landed": self.landed, "left": left, **pushed}

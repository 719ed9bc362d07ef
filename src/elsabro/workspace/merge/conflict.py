"""What a merge could not decide by itself."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from elsabro.workspace.trees import Entry

Side = Literal["ours", "theirs", "both"]
"""Who wins a conflict. `both` is our lines and then theirs, or `ours` where there are no lines."""


class Hunk(NamedTuple):
    """Lines that both sides changed."""

    line: int
    """Where it starts, from 1, in the file as merged in favour of `ours`."""
    ours: bytes
    base: bytes
    theirs: bytes


@dataclass(frozen=True, slots=True)
class MergeConflict:
    """A path at which the changes of the two sides do not fit together."""

    path: str
    why: str
    ours: Entry | None
    theirs: Entry | None
    hunks: list[Hunk] = field(default_factory=list)
    """Empty when the conflict is about the path as a whole."""

    @property
    def can_keep_both(self) -> bool:
        """Whether the answer `both` keeps the work of both sides."""
        return bool(self.hunks)

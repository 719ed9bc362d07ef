"""The kept tasks that have yet to land."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from elsabro.api.driving import Driving
from elsabro.engine.runtime import Runtime
from elsabro.model.errors import BadInput
from elsabro.model.ids import RunId
from elsabro.model.landing import Left
from elsabro.model.night import Standing, Task
from elsabro.model.state import RunState
from elsabro.night.standings import Board
from elsabro.workspace import git

_NOT_KEPT = {
    "review": "It waits for a review, and only kept tasks land.",
    "asking": "It waits for an answer.",
    "dropped": "It was dropped.",
    "failed": "It failed.",
}


@dataclass(frozen=True)
class Kept:
    """A task that can land, as far as its own record shows."""

    task: Task
    state: RunState
    base: str
    branch: str
    tip: str
    after: Task | None
    """Its nearest predecessor with a change that has yet to land."""

    @property
    def start(self) -> str:
        return start_of(self.state)

    def left(self, reason: str, *, revisable: bool = False) -> Left:
        return Left(self.task.run, self.task.title, reason, revisable)

    def left_behind(self) -> Left:
        assert self.after
        return self.left(f"It comes after “{self.after.title}”, which is not landing.")


def start_of(state: RunState) -> str:
    position = state.workspace.git
    assert position and position.head, "a task begins from a commit"
    return position.head


def board_of(runtime: Runtime) -> Board:
    board = Board(runtime.store)
    board.refresh(runtime.clock.now())
    return board


def unlanded_predecessor(board: Board, task: Task) -> Task | None:
    """One that changed nothing is passed over, since it has nothing to land."""
    while (earlier := board.tasks.get(task.after) if task.after else None) and not earlier.landed:
        standing = board.standings.get(earlier.run)
        if not (standing and standing.stage == "kept" and not standing.run.workspace.branch):
            return earlier
        task = earlier
    return None


async def find_kept(
    runtime: Runtime, driving: Driving, named: Sequence[RunId]
) -> tuple[list[Kept], list[Left]]:
    """Those that are `named`, or else all, and those of them that cannot land.

    They are in the list's order, except that a task follows its predecessor.
    """
    board, found, left = board_of(runtime), [], []
    for run in set(named) - board.tasks.keys():
        hint = f"Merge its work with `elsabro pull {run}`, or with git."
        raise BadInput("NOT_A_TASK", f"{run} is no task of a night.", hint)
    for standing in board.in_order():
        task = standing.task
        wanted = standing.run.id in named if named else standing.stage == "kept"
        if not (task and wanted) or task.landed or (task.replaced and not named):
            continue
        if task.remote and standing.stage == "kept":
            await driving.fetch_branch(task.run)
        one = _kept(runtime, board, standing, task)
        if isinstance(one, Kept):
            found.append(one)
        elif one or named:
            left.append(Left(task.run, task.title, one or "It has changed nothing."))
    return _predecessors_first(found), left


def _kept(runtime: Runtime, board: Board, standing: Standing, task: Task) -> Kept | str | None:
    """The task, or why it cannot land, or None if it has nothing to land."""
    if standing.stage != "kept":
        return _NOT_KEPT.get(standing.stage, "It is not finished.")
    state, checkout = runtime.state_of(task.run), runtime.checkout.path
    if not (branch := state.branch):
        return None
    if not (tip := git.branch_tip(checkout, branch)):
        return f"Its branch is gone. `elsabro pull {task.run} --branch` brings it back."
    if not (task.base and git.branch_tip(checkout, task.base)):
        what = f"The branch {task.base} is gone" if task.base else "It began from no local branch"
        return f"{what}, so it has none to land on. Merge {branch} with git."
    return Kept(task, state, task.base, branch, tip, unlanded_predecessor(board, task))


def _predecessors_first(kept: Iterable[Kept]) -> list[Kept]:
    by_run = {one.task.run: one for one in kept}
    ordered: list[Kept] = []
    for run in list(by_run):
        line, one = [], by_run.pop(run, None)
        while one:
            line.append(one)
            one = by_run.pop(one.after.run, None) if one.after else None
        ordered += reversed(line)
    return ordered

"""One commit for each task on top of a base branch, less the tasks that conflict or break it."""

import re
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from elsabro.engine.delivery.to_branch import files_of, subject_of
from elsabro.engine.runtime import Runtime
from elsabro.model.ids import TreeId
from elsabro.model.landing import Left
from elsabro.model.text import first_few, printable
from elsabro.morning.kept import Kept
from elsabro.night.reporting import account_of
from elsabro.workspace import git
from elsabro.workspace.git import landing
from elsabro.workspace.merge import MergeConflict
from elsabro.workspace.trees import shown

_MAX_SUMMARY = 4000
_CLOSING = re.compile(r"(?i)\b(close[sd]?|fix(e[sd])?|resolve[sd]?):?\s+(?=\S*(#|/issues/)\d)")
"""Words by which an agent's summary would have GitHub close an issue."""


class Merged(NamedTuple):
    commit: str
    conflicts: list[MergeConflict]
    paths: list[str]
    """All the paths in conflict, with those that no tree of the project shows."""


class Files:
    """The project's files at commits, and merges of them. Use it while the storage is in use."""

    def __init__(self, runtime: Runtime, like: TreeId) -> None:
        self._runtime, self._like = runtime, like
        self._trees: dict[str, TreeId] = {}

    async def at(self, commit: str) -> TreeId:
        if commit not in self._trees:
            runtime = self._runtime
            self._trees[commit] = await files_of(runtime, runtime.settings, commit, self._like)
        return self._trees[commit]

    async def merge(self, fork: str, tip: str, onto: str, message: str) -> Merged:
        """Commit the change from `fork` to `tip` on top of `onto`, which wins each conflict."""
        runtime, storage = self._runtime, self._runtime.storage
        base, theirs, ours = [await self.at(commit) for commit in (fork, tip, onto)]
        files, conflicts = await storage.merge(runtime.settings, base, ours, theirs, "ours")

        def commit() -> Merged:
            trees, checkout = storage.trees, runtime.checkout.path
            made, _ = git.commit_work(
                trees,
                checkout,
                base=onto,
                origin=ours,
                files=files,
                parents=[onto],
                message=message,
            )
            seen = [change.path for change in trees.diff(base, theirs) if change.is_file]
            edits, clashing = landing.unseen_changes(checkout, fork, tip, onto, seen)
            if edits := {path: item for path, item in edits.items() if path not in clashing}:
                made = landing.amended(checkout, made or onto, [onto], message, edits=edits)
            paths = dict.fromkeys([*(conflict.path for conflict in conflicts), *clashing])
            return Merged(made or onto, conflicts, [*map(shown, paths)])

        return await storage.to_the_end(commit)


class Refused(Exception):
    """A commit hook has refused a commit. The argument is what it printed."""


class Trial(Protocol):
    async def through_hooks(self, commit: str, parent: str, message: str) -> str:
        """The commit as the user's hooks leave it. Raises Refused."""

    async def failure_of(self, commit: str) -> str | None:
        """What fails at a commit, or None if the checks pass."""


class Link(NamedTuple):
    """A task, and the commit that holds it and all before it."""

    kept: Kept
    commit: str


@dataclass
class Combination:
    """The tasks of one base branch, whose tip is `head`."""

    files: Files
    trial: Trial
    checkout: Path
    head: str
    say: Callable[[str], object]

    async def make(self, tasks: Sequence[Kept]) -> tuple[list[Link], list[Left]]:
        """Return a line of commits whose last one passes the checks, and what was left out."""
        good: list[Link] = []
        broken: list[Left] = []
        while True:
            line, left = await self._extend(good, tasks)
            self.say("Running the checks on the combined result")
            if not line or not await self._failure_of(line[-1]):
                return line, broken + left
            index = await self._first_broken(line, len(good))
            good, culprit = line[:index], line[index]
            where = "with the tasks before it" if good else f"on today's {culprit.kept.base}"
            reason = f"The checks fail {where}: {await self._failure_of(culprit)}"
            broken.append(culprit.kept.left(reason, revisable=True))
            # What conflicted with the culprit gets another turn.
            done = {link.kept.task.run for link in line[: index + 1]}
            tasks = [one for one in tasks if one.task.run not in done]

    async def _failure_of(self, link: Link) -> str | None:
        return None if link.commit == self.head else await self.trial.failure_of(link.commit)

    async def _first_broken(self, line: list[Link], passing: int) -> int:
        """Bisect a line whose first `passing` commits are good and whose last one is not."""
        low, high = passing, len(line) - 1
        while low < high:
            middle = (low + high) // 2
            self.say(f"They fail. Looking for the cause among {high - low + 1} tasks")
            if await self._failure_of(line[middle]):
                high = middle
            else:
                low = middle + 1
        return low

    async def _extend(
        self, good: list[Link], tasks: Sequence[Kept]
    ) -> tuple[list[Link], list[Left]]:
        line, left = [*good], []
        landing_runs = {link.kept.task.run for link in line}
        for one in tasks:
            if one.after and one.after.run not in landing_runs:
                left.append(one.left_behind())
            elif isinstance(made := await self._commit(one, line), Left):
                left.append(made)
            else:
                line.append(Link(one, made))
                landing_runs.add(one.task.run)
        return line, left

    async def _commit(self, one: Kept, line: list[Link]) -> str | Left:
        self.say(f"Committing “{one.task.title}”")
        parent, message = line[-1].commit if line else self.head, message_of(one)
        fork = landing.fork_point(self.checkout, one.start, one.tip, self.head)
        merged = await self.files.merge(fork, one.tip, parent, message)
        if merged.paths:
            others = f"{one.base}, or a task before it," if line else one.base
            reason = f"It conflicts with {others} in {first_few(merged.paths)}."
            return one.left(reason, revisable=True)
        if merged.commit == parent:
            return parent
        try:
            return await self.trial.through_hooks(merged.commit, parent, message)
        except Refused as refusal:
            return one.left(f"A commit hook refused it.\n{refusal}".strip(), revisable=True)


def message_of(one: Kept) -> str:
    title = printable(one.task.title)
    subject = subject_of(title)
    summary = printable(account_of(one.state).summary[:_MAX_SUMMARY])
    summary = _CLOSING.sub(r"\g<0>issue ", summary)
    wrap = partial(textwrap.fill, width=72, break_long_words=False, break_on_hyphens=False)
    closes = f"Closes #{one.task.number}." if one.task.number is not None else ""
    body = "\n".join(map(wrap, summary.splitlines()))
    parts = [subject, title * (title != subject), body, closes, f"Elsabro-Run: {one.task.run}"]
    return "\n\n".join(filter(None, parts))

"""Committing a run's work to a git branch of the user's repository. The branch only ever grows."""

import os
from functools import partial
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct, structs

from elsabro.model.answers import ACCEPT
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.ids import RunId, TreeId
from elsabro.model.settings import Settings
from elsabro.model.state import RunState
from elsabro.model.status import NodeStatus
from elsabro.model.text import printable
from elsabro.model.workspaces import GitWork
from elsabro.store import checkpoints, runs, shared, tasks
from elsabro.store.database import Sql
from elsabro.workspace import git
from elsabro.workspace.merge import MergeConflict, Side

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime

_KIND = "result-branch"
_LAST_READ = "commit-files"
_MAX_SUBJECT = 72
_MAX_NODES = 20
_RAN = (NodeStatus.COMPLETE, NodeStatus.DEGRADED)


class Tip(Struct, frozen=True):
    """The run's branch, as it was last seen."""

    name: str
    commit: str
    files: TreeId
    """The files of `commit`."""
    work: TreeId
    """The run's files as of when they were last committed or took the branch's changes in."""
    left_out: list[str] = []
    """Paths of `files` that `commit` could not hold."""
    edited: bool = False
    """True once the user has committed to it."""


class _Record(Struct, frozen=True):
    tip: Tip | None
    intended: Tip | None = None
    """Stored before the branch is moved there."""


class Committed(Struct, frozen=True):
    tip: Tip | None
    """None if there is no branch, because nothing has changed."""
    conflicts: list[MergeConflict] = []
    """Conflicts with what the user has committed to the branch. They leave it as it is."""
    checked_out: bool = False
    """True if the branch was left as it is because it is checked out."""
    left_out: list[str] = []
    """Changed paths that no commit of this repository can hold."""


class ResultBranch:
    def __init__(self, runtime: "Runtime", state: RunState) -> None:
        self._runtime, self._state = runtime, state
        self._checkout = runtime.checkout.path
        self._storage = runtime.storage
        self._settings = runtime.settings_of_run(state)
        self._key = (_KIND, f"{state.id} {runtime.store.database.place}")

    async def tip(self) -> Tip | None:
        """The branch as it is, with the commits that the user has added. If the user has deleted
        it, as it was."""
        record = self._runtime.store.read(lambda db: shared.get(db, *self._key, _Record))
        tip = await self._storage.in_thread(self._reached, record) if record else None
        if record and record.intended:
            await self.store(tip)
        if tip is None:
            return None
        now = await self._storage.in_thread(git.branch_tip, self._checkout, tip.name)
        if now and now != tip.commit:
            files = await files_of(self._runtime, self._settings, now, tip.files, tip)
            return structs.replace(tip, commit=now, files=files, edited=True)
        return tip

    def has_unseen_edits(self) -> bool:
        """True if the user's commits have changed the branch's files since the run last saw it.

        It blocks, and stores nothing.
        """
        record = self._runtime.store.read(lambda db: shared.get(db, *self._key, _Record))
        if not (tip := record and self._reached(record)):
            return False
        (size,) = git.diff_sizes(self._checkout, [(tip.commit, f"refs/heads/{tip.name}")])
        return bool(size and size[0])

    def _reached(self, record: _Record) -> Tip | None:
        if (new := record.intended) and (now := git.branch_tip(self._checkout, new.name)):
            return new if git.is_ancestor(self._checkout, new.commit, now) else record.tip
        return record.tip

    async def store(self, tip: Tip | None, intended: Tip | None = None) -> None:
        def write(db: Sql) -> None:
            shared.put(db, *self._key, _Record(tip, intended))
            if newest := intended or tip:
                checkpoints.pin(db, self._state.id, newest.files)
                checkpoints.pin(db, self._state.id, newest.work)
            runs.set_branch(db, self._state.id, tip.name if tip else None)

        await self._runtime.store.write(write)
        self._state.branch = tip.name if tip else None

    @property
    def is_dropped(self) -> bool:
        """True for a night's task whose `accept` was last answered with `reject`."""
        state = self._state
        asked = [
            one.interrupt for one in state.questions.values() if one.interrupt.node_id == ACCEPT
        ]
        if not (asked and asked[-1].response == "reject"):
            return False
        return self._runtime.store.read(lambda db: tasks.get(db, state.id)) is not None

    async def delete(self) -> None:
        """Delete the branch, unless the user has committed to it or has it checked out."""
        tip = await self.tip()
        if tip and not (tip.edited or git.is_checked_out(self._checkout, tip.name)):
            if git.branch_tip(self._checkout, tip.name):
                git.delete_branch(self._checkout, tip.name, tip.commit)
            await self.store(None)

    async def commit(
        self,
        name: str,
        origin: TreeId,
        work: TreeId,
        git_work: GitWork | None,
        *,
        final: bool,
        anew: bool = False,
        favour: Side | None = None,
    ) -> Committed:
        """Put what is new in `work` on the branch. `name` is for a branch that has to be made.

        A `final` commit cannot wait, so it goes on a new branch if the run's is checked out. So does
        one that is made `anew` under another name.
        """
        storage, checkout = self._storage, self._checkout
        with storage.in_use():
            while True:
                tip = await self.tip()
                last = tip or await self._base(name, origin)
                merge_as = favour or ("ours" if tip else "theirs")
                files, conflicts = await storage.merge(
                    self._settings, last.work, last.files, work, merge_as
                )
                if tip and conflicts and not favour:
                    return Committed(tip, conflicts)
                commit, left_out = await storage.to_the_end(self._make, last, files, work, git_work)
                left_out = sorted({*last.left_out, *left_out})
                same = tip is not None and not (anew and tip.name != name)
                old = git.branch_tip(checkout, last.name) if same else None
                if commit == last.commit and (old or not (tip and final)):
                    return Committed(tip, left_out=left_out)
                checked_out = bool(old) and git.is_checked_out(checkout, last.name)
                if checked_out and not final:
                    return Committed(tip, checked_out=True)
                if checked_out or not old:
                    old, chosen = None, free_name(checkout, name)
                else:
                    chosen = last.name
                new = Tip(chosen, commit, files, work, left_out, last.edited)
                await self.store(tip, new)
                if await storage.to_the_end(git.move_branch, checkout, chosen, commit, old):
                    await self.store(new)
                    return Committed(new, left_out=left_out)

    async def _base(self, name: str, origin: TreeId) -> Tip:
        """The commit that the run began from. Edits that were uncommitted then are not in it."""
        plan = self._state.workspace
        if not (plan.git and plan.git.head):
            message = f"{self._state.id} did not begin from a git commit, so it has no branch."
            hint = f"Merge its work into the checkout with `elsabro pull {self._state.id}`."
            raise BadInput("NOT_A_REPOSITORY", message, hint)
        head = plan.git.head
        files = (
            origin if plan.branch else await files_of(self._runtime, self._settings, head, origin)
        )
        return Tip(name, head, files, origin)

    def _make(
        self, last: Tip, files: TreeId, work: TreeId, git_work: GitWork | None
    ) -> tuple[str, list[str]]:
        """Make the next commit. The commits that steps made on the run's branch are its history."""
        trees, checkout, start = self._storage.trees, self._checkout, self._state.workspace.git
        parents = [last.commit]
        if git_work and start and (own := git.tip_of_work(git_work, start)):
            git.import_objects(trees, git_work, checkout)
            parents += [own] if git.merge_base(checkout, last.commit, own) else []
        commit, left_out = git.commit_work(
            trees,
            checkout,
            base=last.commit,
            origin=last.files,
            files=files,
            parents=list(dict.fromkeys(parents)),
            message=_message(self._state),
            unseen=[os.fsdecode(path) for path, _ in trees.snapshot(work).excluded],
        )
        return commit or last.commit, left_out


def committed_trees(db: Sql, run: RunId) -> list[TreeId]:
    """The run's files as each checkout that shares the store has last committed them."""
    records = shared.starting_with(db, _KIND, f"{run} ", _Record)
    return [record.tip.work for record in records if record.tip]


async def files_of(
    runtime: "Runtime", settings: Settings, commit: str, like: TreeId, known: Tip | None = None
) -> TreeId:
    """The project's files at a commit. Only what differs from the last one asked for is read."""
    storage, key = runtime.storage, (_LAST_READ, runtime.store.database.place)
    last = runtime.store.read(lambda db: shared.get(db, *key, tuple[str, TreeId]))
    if known:
        last = known.commit, known.files
    elif last and storage.trees.objects.missing([bytes.fromhex(last[1])]):
        last = None
    places, limit = (storage.trees, runtime.checkout.path), settings.workspace.max_file_bytes
    files = await storage.in_thread(partial(git.tree_of_commit, *places, commit, like, last, limit))
    await runtime.store.write(lambda db: shared.put(db, *key, (commit, files)))
    return files


def default_name(title: str) -> str:
    return f"elsabro/{git.slug(title)}"


def free_name(checkout: Path, name: str, taken: frozenset[str] = frozenset()) -> str:
    """`name`, or the first name like it that neither git nor `taken` has."""
    outer = [str(folder) for folder in Path(name).parents[:-1]]
    if any(git.branch_tip(checkout, folder) for folder in outer):  # no branch can lie beneath it
        name = name.replace("/", "-")
    names = (f"{name}-{n}" if n > 1 else name for n in count(1))
    return next(one for one in names if one not in taken and git.is_free(checkout, one))


def check_new(checkout: Path, name: str, taken: frozenset[str] = frozenset()) -> None:
    git.check_branch_name(name)
    if free_name(checkout, name, taken) != name:
        raise Conflict(
            "BRANCH_EXISTS",
            f"The branch name {name} is taken, and a run never writes to a branch that is not its own.",
            f"Choose another name. To begin from that branch, add `--base {name}`.",
        )


def subject_of(title: str) -> str:
    return title if len(title) <= _MAX_SUBJECT else f"{title[: _MAX_SUBJECT - 1].rstrip()}…"


def _message(state: RunState) -> str:
    title = printable(state.title)
    subject = subject_of(title)
    done = (step for step in state.steps.values() if step.status in _RAN)
    nodes = [*dict.fromkeys(s.node for s in done if s.node and s.kind in ("agent", "shell"))]
    steps = f"Steps: {printable(', '.join(nodes[-_MAX_NODES:]))}." if nodes else ""
    made_by = f"Made by the elsabro flow {printable(state.source.name)}, in {state.id}."
    return "\n\n".join(filter(None, [subject, title * (title != subject), made_by, steps]))

"""What an isolated run does with its workspace as it starts, waits, completes and stops."""

import asyncio
from functools import partial

from msgspec import structs, to_builtins

from elsabro.durable import Container, first_time, log
from elsabro.engine.delivery.copies import keep_left_out, keep_reverted
from elsabro.engine.delivery.to_branch import ResultBranch, Tip, default_name
from elsabro.engine.delivery.to_checkout import CheckoutDelivery
from elsabro.engine.files.checkout import branch_text
from elsabro.engine.merging.conflicts import Sides, Unmerged
from elsabro.engine.merging.merges import merge_into, merge_or_ask, move_unstorable
from elsabro.engine.questions import ask
from elsabro.engine.steps import gates
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.events import FilesChanged, Note
from elsabro.model.evidence import Declarations, Flag
from elsabro.model.ids import TreeId
from elsabro.model.interrupts import Display, Option, Question
from elsabro.model.text import first_few
from elsabro.model.time import Duration
from elsabro.model.workspaces import TAKE_IN, GitPosition
from elsabro.workspace import git
from elsabro.workspace.trees import shown

_MOVED = "CHECKOUT_MOVED"
_MERGED_UNCHECKED = "No check has run on the work together with what changed in your checkout"


class Delivery:
    """The delivery of one run's own workspace. A worker delivers nothing: `pull` does."""

    def __init__(self, workspace: Workspace, *, local: bool) -> None:
        self._workspace, self._run = workspace, workspace.run
        self._checkout = self._run.runtime.checkout
        self._local = local
        self._branch = ResultBranch(self._run.runtime, self._run.state)
        self._to_branch = local and self._run.state.workspace.branch is not None
        self._lock = asyncio.Lock()
        self._accepted: list[GitPosition] = []
        """Where the checkout had moved to, each time that a person chose to merge all the same."""

    async def start(self) -> None:
        await self._workspace.enter(self._run.ready.set)
        await self._take_in_or_ask()

    async def before_waiting(self) -> None:
        """Commit to the branch at a question, since the owner may sit the pause out."""
        if self._to_branch:
            await self._commit_if_possible(final=False)

    async def after_waiting(self) -> None:
        """Take in the user's commits. A conflict with them is asked about at the run's end."""
        async with self._lock:
            if tip := await self._users_commits():
                await self._take_in(tip, tip.work, tip.files)

    async def complete(self) -> None:
        if not self._local:
            return
        with Container("@deliver", "merge"):
            if first_time("deleted"):  # later, a file that was delivered would look deleted
                self._workspace.name_deleted()
            if self._to_branch or not await self._to_checkout():
                await self._take_in_or_ask()
                await self._commit(final=True)
            else:
                await keep_reverted(self._workspace)
                await self._flag_unchecked()

    async def stop(self, *, over: bool) -> None:
        """Commit what is new. The workspace then stays only if the run can go on in it."""
        workspace = self._workspace
        if self._to_branch:
            await self._commit_if_possible(final=over)
        try:
            if over and self._local:
                if self._branch.is_dropped:
                    await self._branch.delete()
                await workspace.record(self._run, "", full=True)
                tip = await self._branch.tip()
                delivered = tip.commit if tip else None
                await workspace.hand_over_git(self._checkout, advance=False, delivered=delivered)
            await (workspace.close() if over or not self._local else workspace.rest())
        except StoreError:
            raise
        except (ElsabroError, OSError) as error:  # no reason for the run not to stop as it does
            log.warning("The workspace %s stays: %s", workspace.path, error)

    async def _to_checkout(self) -> bool:
        """Merge the work into the checkout. False if a person wants it on a branch instead."""
        run, workspace, start = self._run, self._workspace, self._run.state.workspace.git
        work = await workspace.work()
        delivery = CheckoutDelivery(run.runtime, run.state, workspace.origin, work)
        base, theirs = await delivery.outstanding()
        if not (run.storage.differ(base, theirs) or workspace.git_work or workspace.unstorable()):
            await delivery.finish()
            return True
        sides = Sides(workspace, "your checkout", "the run", bool(start and start.head))
        accepted = self._accepted

        async def attempt(old: TreeId, new: TreeId) -> Unmerged | None:
            async with self._checkout.turn():
                now = self._checkout.position()
                if start and now and now not in accepted and self._has_moved(start, now):
                    message = f"The checkout is {_whereabouts(now)}."
                    raise ElsabroError(_MOVED, message, details=to_builtins(now))
                # An answer to a conflict may overwrite a person's uncommitted lines.
                merged = await delivery.merge(old, new, undoable=old != base, source=workspace)
                if merged.conflicts:
                    run.storage.keep(run, merged.ours)
                    return Unmerged(old, merged.ours, new)
                await workspace.hand_over_git(self._checkout, advance=True)
                await move_unstorable(workspace, self._checkout)
                files = await run.storage.in_thread(
                    run.storage.trees.changed_files, merged.ours, merged.result
                )
                run.emit(Note("workspace.delivered", data={"files": len(files)}))
                return None

        while True:
            try:
                answers = await merge_or_ask(sides, base, theirs, attempt)
                break
            except ElsabroError as error:
                if error.code != _MOVED or not start:
                    raise
                accepted.append(GitPosition(**error.details))
                if (await ask(_moved_question(start, accepted[-1]))).response == "branch":
                    return False
        if answers and answers[-1].response == "branch":
            return False
        for answer in answers:
            await gates.obey(answer)
        if answers or accepted:  # a person may have edited the workspace before they answered
            edited = run.storage.differ(work, await workspace.work())
            return await self._to_checkout() if edited else True
        return True

    async def _flag_unchecked(self) -> None:
        """Flag the files in which the checkout, now that it has the work, is not as checked."""
        run, storage = self._run, self._run.storage
        gathered, evidence = run.state.gathered, run.state.evidence
        if not (gathered and evidence) or evidence.verdict == "unchanged":
            return
        checked = await self._workspace.work_in(run.state.trees[None])
        merged = await self._checkout.snapshot(run)
        paths = await storage.in_thread(storage.trees.changed_files, checked, merged)
        if paths and not any(flag.message.startswith(_MERGED_UNCHECKED) for flag in evidence.flags):
            flags = [Flag("UNCHECKED", f"{_MERGED_UNCHECKED}: {first_few(paths)}.", paths)]
            flagged = evidence.declaring(Declarations(blocked=evidence.reason, flags=flags))
            run.emit(structs.replace(gathered, evidence=flagged))

    def _has_moved(self, start: GitPosition, now: GitPosition) -> bool:
        if now.operation or now.branch != start.branch:
            return True
        if now.branch or now.head == start.head:
            return False
        # An earlier delivery may have moved a detached HEAD to one of the run's own commits.
        path, work = self._workspace.path, self._workspace.git_work
        tip = git.tip_of_work(work, start) if work else None
        return not (tip and now.head and git.is_ancestor(path, now.head, tip))

    async def _commit(self, *, final: bool) -> None:
        run, workspace = self._run, self._workspace
        name = run.state.workspace.branch or default_name(run.state.title)
        async with self._lock:
            before, work = await self._branch.tip(), await workspace.work()
            done = await self._branch.commit(
                name, workspace.origin, work, workspace.git_work, final=final
            )
        if done.conflicts:
            paths = ", ".join(shown(conflict.path) for conflict in done.conflicts)
            message = f"Commits on {run.state.branch} conflict with the run's edits of {paths}."
            raise ElsabroError("MERGE_CONFLICT", message, "`elsabro resume` asks what to keep.")
        if done.checked_out:
            self._note_left("it is checked out")
        elif done.tip and done.tip != before:
            data = {"branch": done.tip.name, "commit": done.tip.commit}
            run.emit(Note("branch.committed", data=data))
        if final:
            await keep_left_out(workspace, work, done.left_out)

    async def _commit_if_possible(self, *, final: bool) -> None:
        """The store has the work, and the next stop or `pull --branch` tries again."""
        try:
            await self._commit(final=final)
        except StoreError:
            raise
        except ElsabroError as error:
            self._note_left(error.message)

    def _note_left(self, reason: str) -> None:
        state = self._run.state
        data = {"branch": state.branch or state.workspace.branch, "reason": reason}
        self._run.emit(Note("branch.not_moved", data=data))

    async def _users_commits(self) -> Tip | None:
        """The branch, if it has changes that the workspace lacks."""
        tip = await self._branch.tip() if self._to_branch else None
        return tip if tip and self._run.storage.differ(tip.work, tip.files) else None

    async def _take_in_or_ask(self) -> None:
        if tip := await self._users_commits():
            self._run.storage.keep(self._run, tip.files)
            sides = Sides(self._workspace, "the run's workspace", f"the branch {tip.name}")
            with Container(f"{TAKE_IN}-{tip.commit[:12]}", "merge"):
                take_in = partial(self._take_in, tip)
                for answer in await merge_or_ask(sides, tip.work, tip.files, take_in):
                    await gates.obey(answer)
            if await self._users_commits() == tip:  # a replay skipped what a restore has undone
                await self._take_in(tip, tip.work, tip.files)

    async def _take_in(self, tip: Tip, base: TreeId, theirs: TreeId) -> Unmerged | None:
        run, workspace = self._run, self._workspace

        async def nothing_to_store(ours: TreeId, result: TreeId) -> None:
            """The pair follows from the branch and the recorded answers."""

        folder = await workspace.enter()
        await workspace.record(run, "")
        merged = await merge_into(folder, run.settings, base, theirs, nothing_to_store)
        if merged.conflicts:
            run.storage.keep(run, merged.ours)
            return Unmerged(base, merged.ours, theirs)
        run.storage.keep(run, merged.ours)
        run.storage.keep(run, merged.result)
        run.emit(FilesChanged(TAKE_IN, merged.result, outside=merged.ours))
        await run.commit(Note("branch.taken_in", data={"branch": tip.name, "commit": tip.commit}))
        await self._branch.store(structs.replace(tip, work=tip.files))
        return None


def _whereabouts(position: GitPosition) -> str:
    if position.operation:
        return f"in the middle of a {position.operation}"
    return f"on {branch_text(position.branch)}"


def _moved_question(start: GitPosition, now: GitPosition) -> Question:
    branch = Option(id="branch", label="Put the work on a git branch", recommended=True)
    apply = Option(id="apply", label="Merge it into the checkout as that is now")
    return Question(
        type="decision",
        trigger="checkout_moved",
        timeout=Duration(0),
        display=Display(
            title="Your checkout has moved. Where should the work go?",
            content=f"The run began on {branch_text(start.branch)}, and your checkout is"
            f" {_whereabouts(now)}. Nothing was written to it.",
        ),
        options=[branch, apply] if start.head else [apply],
    )

"""`revise`: sending a task back, on top of what its base branch has gained."""

from functools import partial

from msgspec import structs

from elsabro import durable
from elsabro.api.checkpoints import Checkpoints
from elsabro.api.driving import Driving
from elsabro.api.pulling import Pull
from elsabro.engine import opening
from elsabro.engine.delivery.to_branch import ResultBranch
from elsabro.engine.runtime import Runtime
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.answers import ACCEPT
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.events import FilesChanged, RunPlaced
from elsabro.model.ids import RunId
from elsabro.model.interrupts import Interrupt
from elsabro.model.night import Task
from elsabro.model.text import first_few, outline_text
from elsabro.model.views import summarize
from elsabro.morning.combining import Files, Merged
from elsabro.morning.kept import board_of, start_of, unlanded_predecessor
from elsabro.night.standings import standing_of
from elsabro.store import tasks
from elsabro.workspace import git
from elsabro.workspace.git import landing
from elsabro.workspace.merge.report import describe

_CHECK_IT = "See that the work still does what was asked, and mend it where it does not."


class Revision:
    """The preparation of one run for a `modify`."""

    def __init__(self, runtime: Runtime, driving: Driving, run: RunId) -> None:
        self._runtime, self._driving, self._run = runtime, driving, run
        self._checkout = runtime.checkout.path
        self._task = runtime.store.read(lambda db: tasks.get(db, run))

    async def prepare(self, text: str | None) -> tuple[Interrupt, str]:
        """Return the run's open `accept`, and the feedback to answer it with."""
        task, is_kept = self._task, self._check()
        onto = self._new_base(task) if task else None
        text = (text or "").strip() or (
            task.left and f"It could not land. {task.left}" if task else ""
        )
        if not (text or onto):
            message = f"Nothing says what is to change in {self._run}."
            raise BadInput("INVALID_ARGUMENT", message, "Give your comment after its id.")
        if is_kept:
            await self._ask_again()
        notes = await self._take_in(*onto) if onto else []
        await self._runtime.store.write(lambda db: tasks.update(db, self._run, left=None))
        waiting = self._runtime.state_of(self._run).open_questions().values()
        if not (question := next((q for q in waiting if q.node_id == ACCEPT), None)):
            message = f"{self._run} did not come back to `{ACCEPT}`."
            raise Conflict("NOT_REVISABLE", message, f"See `elsabro status {self._run}`.")
        return question, "\n\n".join([*notes, text or _CHECK_IT])

    def _check(self) -> bool:
        """Raise unless the run can be sent back. True if it was kept, and False if it waits."""
        runtime, run, state = self._runtime, self._run, self._runtime.state_of(self._run)
        now = runtime.clock.now()
        stage = runtime.store.read(
            lambda db: standing_of(db, summarize(state), self._task, now)
        ).stage
        asked = [
            one.interrupt for one in state.questions.values() if one.interrupt.node_id == ACCEPT
        ]
        if stage == "landed":
            hint = "Queue a new task with `elsabro night --task TEXT`."
            raise Conflict("NOT_REVISABLE", f"{run} has landed.", hint)
        if stage != "review" and not (stage == "kept" and self._task):
            message = (
                f"{run} is {state.status}, and is neither a kept task nor waiting for a review."
            )
            raise Conflict("NOT_REVISABLE", message, f"See `elsabro status {run}`.")
        if not (asked and any(option.id == "modify" for option in asked[-1].options)):
            message = f"The flow {state.source.name} has no `{ACCEPT}` that offers `modify`."
            raise Conflict("NOT_REVISABLE", message, "Commit your own changes to its branch.")
        if state.branch and git.is_checked_out(self._checkout, state.branch):
            message = f"Its branch {state.branch} is checked out, so it could not be moved."
            raise Conflict("NOT_REVISABLE", message, "Switch to another branch first.")
        return stage == "kept"

    def _new_base(self, task: Task) -> tuple[str, str] | None:
        """The branch that the task builds on and its tip, if the task does not start there.

        That is its predecessor's branch until the predecessor has landed.
        """
        board, name = board_of(self._runtime), task.base
        if earlier := unlanded_predecessor(board, task):
            standing = board.standings.get(earlier.run)
            name = standing.run.workspace.branch if standing else None
        tip = git.branch_tip(self._checkout, name) if name else None
        start = start_of(self._runtime.state_of(self._run))
        return (name, tip) if name and tip and tip != start else None

    async def _ask_again(self) -> None:
        """Take a kept task back to its `accept`, which from here on only a person answers."""
        runtime, driving = self._runtime, self._driving
        await Checkpoints(runtime).rewind(self._run, ACCEPT)
        async with opening.claimed(runtime, self._run) as run:
            if (source := run.state.source).autonomy.accept_verified:
                autonomy = structs.replace(source.autonomy, accept_verified=False)
                durable.record_start(run, source=structs.replace(source, autonomy=autonomy))
                durable.record_interruption(run, "It was sent back.")
        await driving.drive(await driving.go_on(await opening.claim(runtime, self._run)))

    async def _take_in(self, name: str, onto: str) -> list[str]:
        """Make `onto` the commit that the run starts from, and return what its agent is told.

        The branch moves first. After a kill it then looks as if the user had merged `onto`.
        """
        runtime, storage = self._runtime, self._runtime.storage
        async with opening.claimed(runtime, self._run) as run:
            state, workspace = run.state, run.folder
            assert isinstance(workspace, Workspace), "a task is isolated"
            with storage.in_use():
                await workspace.close_merged(await workspace.work())
                await Pull(runtime, state, None).onto_branch(None)
                branch, files = ResultBranch(runtime, state), Files(runtime, workspace.origin)
                merged = Merged(onto, [], [])
                if tip := await branch.tip():
                    merged = await self._merge(files, start_of(state), tip.name, tip.commit, onto)
                origin, work = await files.at(onto), await files.at(merged.commit)
                storage.keep(run, origin)
                storage.keep(run, work)
                position = state.workspace.git and structs.replace(state.workspace.git, head=onto)
                plan = structs.replace(state.workspace, git=position)
                durable.record_placement(run, RunPlaced(origin, plan, state.remote))
                run.attach(partial(tasks.update, run=self._run, commit=onto))
                await run.commit(FilesChanged("", work))
                if tip:
                    await branch.store(
                        structs.replace(tip, commit=merged.commit, files=work, work=work)
                    )
                places = await storage.in_thread(describe, storage.trees, merged.conflicts)
        notes = [f"Your folder now also holds what the branch {name} has gained since you began."]
        if merged.paths:
            notes.append(
                f"That conflicts with your change in {first_few(merged.paths)}. There the files have the"
                f" lines of {name} (`ours`), and yours (`theirs`) are gone. Make your change again"
                f" on top of them.\n{outline_text(list(places))}"
            )
        return notes

    async def _merge(self, files: Files, start: str, branch: str, tip: str, onto: str) -> Merged:
        """Merge `onto` into the task's branch, which is never rewritten."""
        checkout, storage = self._checkout, self._runtime.storage
        if landing.has_commit(checkout, tip, onto):
            return Merged(tip, [], [])
        message = f"Merge {onto[:12]} into {branch}"
        merged = await files.merge(
            landing.fork_point(checkout, start, tip, onto), tip, onto, message
        )
        commit = await storage.to_the_end(
            landing.amended, checkout, merged.commit, [tip, onto], message
        )
        if not git.move_branch(checkout, branch, commit, tip):
            raise Conflict("RUN_BUSY", f"The branch {branch} has just moved.", "Try again.")
        return merged._replace(commit=commit)

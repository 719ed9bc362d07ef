"""What a call's attempts do to the files, and taking that back before another agent starts."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from elsabro.durable import note
from elsabro.engine import checkpoints, files, snapshots
from elsabro.engine.files import Writing
from elsabro.engine.scope import current
from elsabro.engine.steps import writes
from elsabro.engine.workspaces.branches import throwaway
from elsabro.model.agents import AgentSpec
from elsabro.model.ids import CheckpointId

_MAX_LISTED = 1000
_MAX_TOLD = 50
_OTHERS = "something else wrote to the same folder meanwhile"
_NOTICE = (
    "An earlier attempt at this task failed, and left changes in these files: {files}. Some may be"
    " unfinished, and some may be a person's own. Read them before you go on, and keep what is right."
)


class Edits:
    """It is kept in memory alone, so that resuming after a crash never reverts a file."""

    def __init__(self) -> None:
        self.notice: str | None = None
        """What the next agent must be told of edits that were not taken back."""
        self._writings: list[Writing] = []
        self._resumed = False

    def lose_track(self) -> None:
        """Be told that an attempt began in an earlier process, so anyone may have edited since."""
        self._resumed = True

    def watching(self, agent: str, spec: AgentSpec) -> AbstractAsyncContextManager[None]:
        if spec.access != "read":
            return self._writing()
        needs_copy = spec.runs_commands and files.watched(current().run)
        return _reading(agent) if needs_copy else nullcontext()

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        async with writes.writing("agent") as writing:
            self._writings.append(writing)
            yield

    async def undo(self, successor: str) -> None:
        writings, resumed = self._writings, self._resumed
        self._writings, self._resumed = [], False
        before, after = (writings[0].before, writings[-1].after) if writings else (None, None)
        if not (before and after and (changed := await snapshots.differing(before, after))):
            return
        unbroken = [w.after for w in writings[:-1]] == [w.before for w in writings[1:]]
        checkpoint: CheckpointId | None = None
        if (await current().options.folder.enter()).is_checkout:
            reason = "the run works in your checkout"
        elif resumed:
            reason = "the run was resumed meanwhile"
        elif not unbroken or any(writing.shared for writing in writings):
            reason = _OTHERS
        else:
            checkpoint, reason = await checkpoints.reset(before, after), _OTHERS
        if checkpoint is None:
            self.notice = _NOTICE.format(files=", ".join(changed[:_MAX_TOLD]))
        note(
            "fallback.files",
            agent=successor,
            files=changed[:_MAX_LISTED],
            reset=checkpoint is not None,
            checkpoint=checkpoint,
            reason=None if checkpoint else reason,
        )


@asynccontextmanager
async def _reading(agent: str) -> AsyncIterator[None]:
    """Keep a reader's commands from changing the run's result."""
    scope = current()
    # All attempts of a call get the same path, by which some programs find their conversation.
    async with throwaway(f"{scope.key.rpartition('/')[0]}/reader", agent) as folder:
        before = await folder.snapshot(scope.run)
        yield
        if changed := await snapshots.differing(before, await folder.snapshot(scope.run)):
            note("agent.changed_files", agent=agent, files=changed[:_MAX_LISTED])

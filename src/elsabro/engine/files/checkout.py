"""The user's own folder. Processes share it, and unlike a workspace it cannot be built anew."""

import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from elsabro import durable
from elsabro.engine.files.folder import Folder
from elsabro.engine.files.locks import FileLock, RunLock
from elsabro.engine.files.storage import Storage
from elsabro.model.errors import Conflict
from elsabro.model.events import Note
from elsabro.model.ids import TreeId
from elsabro.model.workspaces import GitPosition
from elsabro.store import checkpoints, runs
from elsabro.store.checkpoints import Move
from elsabro.store.database import Op


class Checkout(Folder):
    is_checkout = True

    def __init__(self, storage: Storage) -> None:
        home = storage.store.folder
        super().__init__(storage, storage.checkout_path, home and home / "stamps")
        self._turns = RunLock(home and home / "turn.lock")
        self._lock = FileLock(home and home / "move.lock")

    def position(self) -> GitPosition | None:
        from elsabro.workspace import git

        return git.position(self.path)

    def has_uncommitted_edits(self) -> bool:
        from elsabro.workspace import git

        return git.has_uncommitted(self.path)

    def head(self) -> str | None:
        position = self.position()
        return position.head if position else None

    async def record(self, run: durable.Run, key: str, *, full: bool = False) -> TreeId:
        if self.storage.track(run).may_have_written:
            self.note_branch(run, self.position())
        return await super().record(run, key, full=full)

    def note_branch(self, run: durable.Run, position: GitPosition | None) -> None:
        """Store the branch on which a run in place is to go on."""
        track = self.storage.track(run)
        if position and track.checked_out != (branch := position.branch or ""):
            track.checked_out = branch
            run.attach(lambda db: runs.set_checked_out(db, run.id, branch))

    def check_branch(self, row: runs.RunRow) -> None:
        """Refuse to go on with a run in place after a person has switched to another branch."""
        if row.checked_out is None or not row.here or (position := self.position()) is None:
            return
        if (position.branch or "") != row.checked_out:
            then, now = branch_text(row.checked_out), branch_text(position.branch)
            raise Conflict(
                "BRANCH_CHANGED",
                f"{row.id} works in this checkout and stopped on {then}, which is now on {now}.",
                f"Switch back to {then}, or end the run with `elsabro cancel {row.id}`.",
            )

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Keep other runs' writing agents out. The wait counts toward no time limit."""
        scope = durable.current()
        run = scope.run

        def waiting() -> None:
            run.emit(Note("workspace.waiting", scope.key))

        async with AsyncExitStack() as held:
            with scope.options.untimed():
                await held.enter_async_context(self._turns.take(run.id, waiting))
            yield

    @asynccontextmanager
    async def changing(self) -> AsyncIterator[None]:
        """Hold the lock on changes to the checkout, across processes.

        Taking it finishes a restore that was cut short.
        """
        async with self._lock.hold():
            if move := self.storage.store.read(checkpoints.unfinished_move):
                await self._carry_out(move)
            yield

    async def recover(self) -> None:
        """Return once no restore is under way or unfinished."""
        if self.storage.store.read(checkpoints.unfinished_move):
            async with self.changing():
                pass

    async def move(self, move: Move, run: durable.Run | None, first: Op[object]) -> dict[str, str]:
        """Carry out a restore's changes, and return the paths left alone, with the reasons.

        The move is stored before it begins, in one transaction with `first` and with what `run`
        has yet to commit. From then on a crash cannot stop it.
        """
        ops: list[Op[object]] = [first, lambda db: checkpoints.begin_move(db, move)]
        if run:
            await run.commit(*ops)
        else:
            await self.storage.store.write(lambda db: [op(db) for op in ops])
        return await self._carry_out(move)

    async def _carry_out(self, move: Move) -> dict[str, str]:
        storage, left_out = self.storage, set(map(os.fsdecode, move.left_out))
        changes = await storage.in_thread(storage.trees.diff, move.source, move.target)
        left = await self.write([change for change in changes if change.path not in left_out])
        await self.storage.store.write(checkpoints.end_move)
        return left


def branch_text(branch: str | None) -> str:
    return f"the branch {branch}" if branch else "a detached HEAD"

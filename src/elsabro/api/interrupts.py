"""`project.interrupts`: the questions of all runs."""

import asyncio
import builtins
import getpass
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from typing import Any

from msgspec import structs

from elsabro import durable
from elsabro.api.driving import Driving
from elsabro.durable import seal, without_secrets
from elsabro.engine.runtime import Runtime
from elsabro.model.answers import read_answer
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.events import Closed
from elsabro.model.ids import RunId
from elsabro.model.interrupts import Interrupt, QuestionType
from elsabro.model.text import printable
from elsabro.model.values import Count, argument
from elsabro.model.views import Run
from elsabro.store import interrupts, revisions, runs
from elsabro.store.database import Op, Sql


class Interrupts:
    def __init__(self, runtime: Runtime, driving: Driving) -> None:
        self._runtime = runtime
        self._driving = driving
        self._read = runtime.store.read
        self._now = runtime.clock.now

    async def list(
        self, run: str | None = None, *, limit: int | None = None
    ) -> builtins.list[Interrupt]:
        """The open questions, oldest first."""
        argument("limit", limit, Count | None)
        now = self._now()
        if run is None:
            return self._read(lambda db: interrupts.pending(db, now, limit))
        stored = self._read(lambda db: interrupts.undelivered(db, runs.find(db, run)))
        return [s.asked for s in stored if s.outcome_at(now) is None][:limit]

    async def count(self) -> int:
        """How many questions are open."""
        return len(self._read(lambda db: revisions.of_questions(db, self._now())))

    def check_open(self, question: Interrupt) -> None:
        """Raise Conflict, with the reason, if the question can no longer be answered."""
        if question.status != "pending":
            raise interrupts.too_late(question)
        self._driving.check_branch(question.run_id)

    def check_answerable(self, question: Interrupt) -> None:
        """Raise Conflict unless the question is open and this process may answer it."""
        refuse_agents("answer a question")
        self.check_open(question)

    @contextmanager
    def console(self, announce: Callable[[Interrupt], object] | None) -> Iterator[None]:
        """Within the block, the `console` notification of each new question goes to `announce`."""
        before, self._runtime.console = self._runtime.console, announce
        try:
            yield
        finally:
            self._runtime.console = before

    async def history(
        self, run: str | None = None, *, type: QuestionType | None = None, limit: int | None = None
    ) -> builtins.list[Interrupt]:
        """The newest `limit` questions, open or not, oldest first."""
        argument("type", type, QuestionType | None)
        argument("limit", limit, Count | None)
        stored = self._read(
            lambda db: interrupts.history(db, runs.find(db, run) if run else None, type, limit)
        )
        return [question.at(self._now()) for question in stored]

    async def show(self, id: str) -> Interrupt:
        """One question. An open one says which files have changed since it was asked."""
        interrupt = self._get(id).at(self._now())
        if interrupt.status != "pending" or interrupt.tree is None:
            return interrupt
        from elsabro.api.checkpoints import changed_since

        changed = await changed_since(
            self._runtime, interrupt.run_id, interrupt.tree, interrupt.workspace
        )
        return structs.replace(interrupt, changed_files=changed)

    async def wait(self, run: str | None = None, *, timeout: float | None = None) -> Interrupt:
        """The oldest open question, as soon as there is one. Raises TimeoutError after seconds."""
        async with asyncio.timeout(timeout):
            while not (waiting := await self.list(run, limit=1)):
                await asyncio.sleep(durable.POLL_SECONDS / 2)
        return waiting[0]

    async def answer(
        self,
        id: str,
        option: str,
        fields: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
    ) -> Interrupt:
        """Record an answer, and leave it to the run's present or next owner."""
        run_id, close = self._closing(id, option, fields, by)
        await self._runtime.store.write(close)
        if run_id in self._runtime.live:
            await self._runtime.owner.receive_signals()
        elif not self._driving.is_here(run_id):
            await self._driving.dispatch.notify(run_id)
        return self._get(id).at(self._now())

    async def respond(
        self,
        id: str,
        option: str,
        fields: Mapping[str, Any] | None = None,
        *,
        by: str | None = None,
        wait: bool = False,
    ) -> Run:
        """Record an answer and carry the run on, or follow the process that does."""
        run_id, close = self._closing(id, option, fields, by)
        driving = self._driving
        here = driving.is_here(run_id)
        if here and (run := await driving.try_claim(run_id, close)):
            return await driving.drive(await driving.go_on(run), wait=wait)
        await self._runtime.store.write(close)
        if not here:
            await driving.dispatch.notify(run_id)
        return await driving.follow(run_id, wait=wait)

    async def cancel(self, id: str, reason: str | None = None) -> Run:
        """Close a question unanswered. Its run ends as CANCELLED."""
        stored = self._get(id)
        question = stored.asked
        reason = printable(reason or "cancelled")

        def close(db: Sql) -> None:
            now = self._now()
            interrupts.close(
                db, Closed(stored.key, question.id, "cancelled", reason=reason, at=now)
            )

        return await self._driving.cancel(question.run_id, reason, close)

    def _get(self, id: str) -> interrupts.Stored:
        return self._read(lambda db: interrupts.get(db, id))

    def _closing(
        self, id: str, option: str, fields: Mapping[str, Any] | None, by: str | None
    ) -> tuple[RunId, Op[None]]:
        stored = self._get(id)
        question = stored.at(self._now())
        self.check_answerable(question)
        data, secrets = read_answer(question, option, fields or {})
        if secrets:
            self._check_key(question.run_id)
            data = without_secrets(question, data, secrets)
        sealed, who = seal(secrets), printable(by or _user())

        def close(db: Sql) -> None:
            # The time is taken under the write lock, so no answer slips in behind its deadline.
            outcome = Closed(stored.key, question.id, "resolved", option, data, by=who)
            outcome.at = self._now()
            interrupts.close(db, outcome, sealed)

        return question.run_id, close

    def _check_key(self, run_id: RunId) -> None:
        if not (os.environ.get("ELSABRO_SECRET_KEY") or self._driving.is_here(run_id)):
            raise BadInput(
                "SECRET_KEY_UNAVAILABLE",
                f"{run_id} runs elsewhere, and cannot read a secret without ELSABRO_SECRET_KEY.",
                "Set it to the same long random text here and where the run goes on.",
            )


def refuse_agents(what: str) -> None:
    """So that an agent does not approve its own work by accident."""
    if run_id := os.environ.get("ELSABRO_RUN_ID"):
        raise Conflict(
            "NOT_A_PERSON",
            f"This process was started by {run_id}, so it cannot {what}.",
            "Leave it to a person, in a terminal of their own.",
        )


@cache
def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"uid {os.getuid()}"

"""Asking a person, with what the engine does around a question: snapshots and notifications."""

from collections.abc import Awaitable
from typing import Any

from elsabro import durable
from elsabro.engine import checkpoints, files, notify
from elsabro.engine.scope import Scope, current
from elsabro.model.interrupts import Answer, Interrupt, Question


def ask(question: Question, *, about: Any = None, key: str | None = None) -> Awaitable[Answer]:
    """Return the answer, as `durable.ask` does."""
    return durable.ask(question, _Host(current()), about=about, key=key)


class _Host:
    def __init__(self, scope: Scope) -> None:
        self._run, self._place = scope.run, scope.options.folder

    async def prepare(self) -> durable.Files:
        run, shown = self._run, durable.Files()
        if files.watched(run):
            shown = durable.Files(await run.folder.record(run, ""))
            if (folder := self._place.on_disk()) and folder.branch:
                shown = durable.Files(await self._place.record(run, ""), folder.branch)
        if run.delivery:
            await run.delivery.before_waiting()
        return shown

    async def stored(self, interrupt: Interrupt) -> None:
        run = self._run
        if run.settings.interrupts.persist_to_checkpoint:
            # Not the tree of `prepare`: a sibling branch may have been merged since.
            tree = run.state.trees.get(None)
            await checkpoints.save(run, "INTERRUPT", tree=tree, question=interrupt.id)

    def scripted_answer(self, interrupt: Interrupt) -> tuple[str, dict[str, Any]] | None:
        test_double = self._run.runtime.test_double
        return test_double.answer(interrupt) if test_double else None

    def announce(self, interrupt: Interrupt) -> None:
        notify.announce(self._run, interrupt)

    async def woken(self) -> None:
        self._run.may_be_edited = True
        if self._run.delivery:
            await self._run.delivery.after_waiting()

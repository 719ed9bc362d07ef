"""The inbox."""

from typing import Any

from msgspec import structs

from elsabro.model.interrupts import Interrupt
from elsabro.model.text import question_sections, question_title
from elsabro.model.values import Config, Json
from elsabro.web.endpoint import Limit
from elsabro.web.site import Site


class ShownInterrupt(Interrupt, kw_only=True):
    """A question, with its text arranged as every channel shows it."""

    flow: str
    run_title: str
    title: str
    sections: dict[str, Json]


class InboxQuery(Config, frozen=True):
    run: str | None = None
    limit: Limit = 100


class AnswerRequest(Config, frozen=True):
    option: str
    fields: dict[str, Any] | None = None


async def list_interrupts(site: Site, query: InboxQuery) -> list[ShownInterrupt]:
    """The open questions, oldest first."""
    waiting = await site.project.interrupts.list(query.run, limit=query.limit)
    return [_shown(site, question) for question in waiting]


async def show_interrupt(site: Site, id: str) -> ShownInterrupt:
    """One question. An open one says which files have changed since it was asked."""
    return _shown(site, await site.project.interrupts.show(id))


async def respond(site: Site, id: str, body: AnswerRequest) -> ShownInterrupt:
    """Answer a question. The reply comes once that is on disk; the run goes on afterwards."""
    answered = await site.project.interrupts.answer(id, body.option, body.fields)
    site.recovery.schedule(answered.run_id)
    return _shown(site, answered)


def _shown(site: Site, interrupt: Interrupt) -> ShownInterrupt:
    run = site.name_of(interrupt.run_id)
    return ShownInterrupt(
        **structs.asdict(interrupt),
        flow=run.flow,
        run_title=run.title,
        title=question_title(interrupt),
        sections=question_sections(interrupt),
    )

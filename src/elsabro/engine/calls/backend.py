"""The end of the pipeline: one request to the agent's back end."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from msgspec import UNSET, structs

from elsabro.agents.protocol import Request, Session
from elsabro.agents.text import paragraphs, told
from elsabro.durable import note
from elsabro.engine import excerpts, sandboxing
from elsabro.engine.calls import asking, replies, tools
from elsabro.engine.calls.activity import Activity, shown_start
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.inbox import Inbox
from elsabro.engine.calls.job import Attempt, Job
from elsabro.engine.calls.originals import original
from elsabro.engine.calls.reservations import BudgetStop
from elsabro.engine.scope import current
from elsabro.model.agents import Remark, Usage
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Remarked
from elsabro.model.text import printable
from elsabro.processes import Launcher

_MAX_PROMPT_BYTES, _CUT_PROMPT = 400_000, 90_000
_RECAP = (
    "You go on from earlier work. This is what was asked, and the reply:\n\n{}\n\nThe new request:"
)


async def call_backend(job: Job) -> Outcome:
    """Return a reply that fits the call's schema, or what the agent stopped at for a person."""
    scope, attempt, spec, run = current(), job.attempt, job.spec, job.run
    runtime, folder, agent = run.runtime, scope.options.folder, job.call.agent
    sandbox, env = sandboxing.for_agent(run, folder.path, spec), {**folder.env, **spec.env}
    judge = tools.Judge(scope, job.decision, sandbox.opened if sandbox else None)
    asked = job.answered.call if job.answered else None
    continues = pending.call if (pending := judge.pending) else asked
    inbox, budget = Inbox(scope, agent), BudgetStop(run, attempt.reservation)
    # A program that goes on at a held call reads no prompt, so it is left to listen.
    request = _request(job, folder.path, inbox.for_prompt(with_new=continues is None))
    activity = Activity(scope, attempt, inbox)
    session = Session(
        root=runtime.root,
        cwd=folder.path,
        launcher=Launcher(runtime.processes, run.id, scope.key, folder.path, env, sandbox),
        threads=runtime.threads,
        activity=activity,
        spent=partial(_spent, attempt),
        requesting=attempt.reservation.requesting,
        request_cut_off=attempt.reservation.request_cut_off,
        remember=partial(job.keep_conversation, folder=folder.path),
        judge=judge,
        within_budget=budget.check,
        inbox=inbox,
        remark=lambda kind, text: run.emit(
            Remarked(Remark(kind, printable(text), agent, scope.node))
        ),
        original=partial(original, run),
        tool_running=activity.tool_running,
        follows=job.inherited_conversation() is not None,
        recap=_recap(job) if request.conversation else None,
        continues=continues,
        answer=job.answered.answer if job.answered else None,
        stored=run.flush,
        timeout=attempt.timeout,
        workspaces=None if folder.path == runtime.root else runtime.sites.folder,
        has_answered=attempt.on_first_answer is None,
    )
    shown = shown_start(scope, request.prompt)
    note("agent.request", model=request.model, provider=spec.provider, prompt=shown)
    attempt.started = True
    try:
        async with budget.stopping():
            with _ending_requests(session):
                reply = await attempt.backend.call(spec, request, session)
    except ElsabroError as error:
        if advice := session.launcher.advice(error.message):
            error.hint = f"{advice} Then `elsabro resume --reload`."
        raise
    inbox.prompt_arrived()
    if reply.question:
        return Outcome(None, held=asking.describe(reply))
    if reply.held:
        return Outcome(reply.output, held=judge.describe(reply.held))
    return Outcome(replies.accept(reply.output, request.schema, request.agent))


@contextmanager
def _ending_requests(session: Session) -> Iterator[None]:
    """A request that is left in flight costs money if we cut it off, and none if it failed."""
    try:
        yield
    except asyncio.CancelledError:
        session.request_cut_off()
        raise
    finally:
        session.requesting(False)


def _request(job: Job, folder: Path, messages: list[str]) -> Request:
    """The attempt's request, with what is no part of its digest since a replay could not know it."""
    attempt, conversation = job.attempt, job.conversation() or job.inherited_conversation()
    lead = _note_of_move(job, folder) if conversation else _recap(job)
    prompt = paragraphs(lead, attempt.request.prompt, job.edits.notice, told(messages))
    share = attempt.reservation.take_share()
    return structs.replace(
        attempt.request,
        prompt=prompt if job.spec.backend in ("command", "python") else _within_limit(prompt),
        conversation=conversation,
        effort=job.spec.effort or UNSET,
        max_usd=UNSET if share is None else round(share, 6),
    )


def _spent(attempt: Attempt, usage: Usage) -> None:
    attempt.reservation.spent(usage)
    if attempt.on_first_answer and usage.input_tokens:
        attempt.on_first_answer()


def _recap(job: Job) -> str | None:
    return _RECAP.format(job.call.follows.transcript) if job.call.follows else None


def _note_of_move(job: Job, folder: Path) -> str | None:
    """A program may keep a conversation's first instructions, which name its folder."""
    if not job.call.follows or job.call.follows.folder == printable(str(folder)):
        return None
    return (
        f"You now work in {folder}, whatever folder was named before. Use the same paths there,"
        " and read a file again before you edit it."
    )


def _within_limit(prompt: str) -> str:
    """Cut a prompt that no model could take, or that would crowd out all else."""
    if (size := len(prompt.encode(errors="replace"))) <= _MAX_PROMPT_BYTES:
        return prompt
    note("agent.prompt_cut", bytes=size)
    return excerpts.excerpt(prompt, _CUT_PROMPT)

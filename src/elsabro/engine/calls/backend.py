"""The end of the pipeline: one request to the agent's back end."""

from pathlib import Path
from typing import Literal

from msgspec import structs

from elsabro.agents.protocol import Session
from elsabro.agents.text import paragraphs
from elsabro.durable import note
from elsabro.engine import excerpts, sandboxing
from elsabro.engine.calls import replies, tools
from elsabro.engine.calls.call import Outcome
from elsabro.engine.calls.job import Job
from elsabro.engine.scope import Scope, current
from elsabro.engine.steps.limits import TimeLimit
from elsabro.model.errors import ElsabroError
from elsabro.model.events import Note
from elsabro.model.text import printable
from elsabro.processes import Launcher

_LONGEST_TEXT = 4000
_BURST, _PER_SECOND = 500, 20
_MAX_PROMPT_BYTES, _CUT_PROMPT = 400_000, 90_000
_RECAP = (
    "You go on from earlier work. This is what was asked, and the reply:\n\n{}\n\nThe new request:"
)


async def call_backend(job: Job) -> Outcome:
    """Return a reply that fits the call's schema, or the tool call that the agent stopped at."""
    scope, attempt, spec = current(), job.attempt, job.spec
    runtime, folder = job.run.runtime, scope.options.folder
    # None of these is part of what identifies the request, since a replay could not know them.
    inherited = job.inherited_conversation()
    conversation = job.conversation() or inherited
    recap = _RECAP.format(job.call.follows.transcript) if job.call.follows else None
    lead = _note_of_move(job, folder.path) if conversation else recap
    prompt = paragraphs(lead, attempt.request.prompt, job.edits.notice)
    if spec.backend not in ("command", "python"):
        prompt = _within_limit(prompt)
    request = structs.replace(attempt.request, prompt=prompt, conversation=conversation)
    sandbox, env = sandboxing.for_agent(job.run, folder.path, spec), {**folder.env, **spec.env}
    judge = tools.Judge(scope, job.decision, sandbox.opened if sandbox else None)
    session = Session(
        root=runtime.root,
        cwd=folder.path,
        launcher=Launcher(runtime.processes, job.run.id, scope.key, folder.path, env, sandbox),
        threads=runtime.threads,
        activity=_Activity(scope, attempt.limit),
        spent=attempt.reservation.spent,
        remember=job.keep_conversation,
        judge=judge,
        follows=inherited is not None,
        recap=recap if conversation else None,
        continues=pending.call if (pending := judge.pending) else None,
        max_usd=attempt.reservation.take_share(),
        stored=job.run.flush,
        workspaces=None if folder.path == runtime.root else runtime.sites.folder,
    )
    note(
        "agent.request", model=request.model, provider=spec.provider, prompt=_excerpt(scope, prompt)
    )
    attempt.started = True
    try:
        reply = await attempt.backend.call(spec, request, session)
    except ElsabroError as error:
        if advice := session.launcher.advice(error.message):
            error.hint = f"{advice} Then `elsabro resume --reload`."
        raise
    if reply.held:
        return Outcome(reply.output, held=judge.describe(reply.held))
    return Outcome(replies.accept(reply.output, request.schema, request.agent))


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


class _Activity:
    """Logs what an agent does: every tool call, and a sample of a flood of text."""

    def __init__(self, scope: Scope, limit: TimeLimit) -> None:
        self._scope, self._limit = scope, limit
        self._allowance, self._last = float(_BURST), 0.0

    def __call__(self, kind: Literal["text", "tool", "log"], text: str) -> None:
        self._limit.alive()
        run = self._scope.run
        now = run.clock.now()
        self._allowance = min(self._allowance + (now - self._last) * _PER_SECOND, _BURST)
        self._last = now
        if text and (kind == "tool" or self._allowance >= 1):
            self._allowance = max(self._allowance - 1, 0)
            shown = _excerpt(self._scope, text)
            run.emit(Note("agent.activity", self._scope.key, {"kind": kind, "text": shown}))


def _excerpt(scope: Scope, text: str) -> str:
    """The start of a text. Secrets are redacted first, or the cut could leave half of one."""
    return scope.run.secrets.redact(text)[:_LONGEST_TEXT].encode(errors="replace").decode()

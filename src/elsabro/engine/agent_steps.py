"""An agent node's work: its call, the conversation that it joins, and the check that it must pass."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from elsabro import durable
from elsabro.agents.text import with_inputs
from elsabro.durable import Container
from elsabro.engine import excerpts
from elsabro.engine.calls import Call, Outcome, agent_spec, call_agent
from elsabro.engine.calls.call import Earlier, program_of
from elsabro.engine.scope import current
from elsabro.engine.steps import gates
from elsabro.engine.steps.guarded import Action, run_leaf
from elsabro.model.errors import ElsabroError
from elsabro.model.excerpts import excerpt
from elsabro.model.status import NodeStatus
from elsabro.model.text import printable
from elsabro.model.values import Json, digest, text_of

CHECK_TIMEOUT_SECONDS = 30 * 60

_MAX_TRANSCRIPT = 60_000
_CHECK_FAILED = """\
Your work does not pass its check yet.

{failure}

Find the cause and fix it, without weakening or getting round the check. If that cannot be done, \
change nothing more and say why. Your reply takes the place of your last one, so give it whole."""


@dataclass(frozen=True, slots=True)
class Conversation:
    """The calls that have one name go on from each other."""

    name: str
    restarts: bool = False
    """If true, this call begins the conversation anew."""


@dataclass(frozen=True, slots=True)
class Check:
    """A command that an agent's work must pass."""

    command: Callable[[], Action]
    """Makes a shell action that does not raise for its exit code."""
    attempts: int


class _Turn(Struct, frozen=True):
    """The memo of a finished call that a later one may go on from."""

    conversation: str
    subject: str
    """A digest of its request and its reply."""
    state: Earlier


def agent_action(
    call: Call,
    step: Container,
    conversation: Conversation | None = None,
    check: Check | None = None,
) -> Action:
    """A call as an action that gives the reply. If a fallback gave it, `step` is DEGRADED."""

    async def work() -> Json:
        last = call
        if conversation and not conversation.restarts and (turn := _latest(conversation, step)):
            last = replace(call, follows=turn.state)
        if check:
            last, outcome = await _until_it_passes(last, check)
        else:
            outcome = await call_agent(last)
        if conversation:
            memo = current().run.memo(f"{step.key}/@turn", _Turn)
            subject = digest([last.prompt, outcome.output, outcome.conversation])
            if not ((stored := memo.get()) and stored.subject == subject):
                memo.set(_Turn(conversation.name, subject, _after(last, outcome)))
        step.fallback = outcome.fallback
        step.status = NodeStatus.DEGRADED if outcome.fallback else NodeStatus.COMPLETE
        return outcome.output

    return Action(work, f"{call.agent}: {call.prompt}", call)


def _latest(conversation: Conversation, step: Container) -> _Turn | None:
    """Find the last turn before `step`, but for those of other items and tasks."""
    state = current().run.state
    began = state.steps[step.key].seq
    for earlier in reversed(state.steps.values()):
        if earlier.kind == "agent" and earlier.seq < began:
            turn = state.memo(f"{earlier.key}/@turn", _Turn)
            is_ours = turn and turn.conversation == conversation.name
            if is_ours and not state.are_rivals(step.key, earlier.key):
                return turn
    return None


def _after(call: Call, outcome: Outcome) -> Earlier:
    """Return what the next call needs in order to go on from this one."""
    request = with_inputs(call.prompt, call.inputs)
    turn = f"<request>\n{request}\n</request>\n<reply>\n{text_of(outcome.output)}\n</reply>"
    whole = f"{call.follows.transcript}\n{turn}" if call.follows else turn
    transcript = excerpt(current().run.secrets.redact(whole), _MAX_TRANSCRIPT)
    program, folder = program_of(agent_spec(call.agent)), current().options.folder.path
    return Earlier(transcript, program, outcome.conversation, printable(str(folder)))


async def _until_it_passes(call: Call, check: Check) -> tuple[Call, Outcome]:
    """Return the call whose work passed, and its outcome."""
    options = replace(current().options, listed=False)
    with Container("must-pass", "mustPass", options=options) as attempts:
        # A destructive call is never repeated unasked.
        limit = 1 if options.irreversible else check.attempts
        for _ in range(limit):
            outcome = await call_agent(call)
            if (failure := await _failure_of(check)) is None:
                return call, outcome
            prompt, earlier = _CHECK_FAILED.format(failure=failure), _after(call, outcome)
            call = replace(call, prompt=prompt, follows=earlier)
        error = ElsabroError(
            "CHECK_FAILED",
            f"The work of {call.agent} still fails its check after {limit}"
            f" attempt{'s' * (limit > 1)}.\n{excerpt(failure or '', 2000)}",
            "`elsabro resume` asks the agent again.",
        )
        error.origins = (attempts.key,)
        raise error


async def _failure_of(check: Check) -> str | None:
    """Run the check, and return what to tell the agent if it failed."""
    with Container("check", "shell", node=f"{current().node}.mustPass") as step:
        action = check.command()
        try:
            result = await run_leaf(step, action)
        except ElsabroError as error:
            if error.code != "TIMEOUT":
                raise
            return f"`{action.what}` was stopped. {error.message}"
    if result is None:
        raise gates.Skipped
    if result["exitCode"] == 0:
        return None
    printed = "\n".join(filter(None, [result["stdout"].strip(), result["stderr"].strip()]))
    # Recorded, because the path in it may differ on a replay.
    shown = await durable.draw("excerpt", lambda: excerpts.excerpt(printed))
    output = f"It printed:\n<output>\n{shown}\n</output>" if shown else "It printed nothing."
    return f"`{action.what}` exited with {result['exitCode']}. {output}"

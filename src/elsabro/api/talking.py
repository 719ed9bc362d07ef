"""Talking to a run's agents: `project.tell` and `project.attach`."""

import asyncio
import shlex
from pathlib import Path

from msgspec import Struct

from elsabro.agents.backends import backend_for
from elsabro.api.interrupts import refuse_agents
from elsabro.engine import opening, redaction
from elsabro.engine.runtime import Runtime
from elsabro.model.agents import ConversationMemo, Message
from elsabro.model.errors import BadInput, Conflict, did_you_mean
from elsabro.model.events import FilesChanged, Note
from elsabro.model.ids import new_id
from elsabro.model.keys import lineage, parent_of, step_key
from elsabro.model.state import RunState, Step
from elsabro.model.status import SETTLED, RunStatus
from elsabro.model.text import printable
from elsabro.model.views import summarize
from elsabro.processes import environment
from elsabro.store import messages
from elsabro.workspace import git
from elsabro.workspace.untrusted import workspace_around

_LONGEST_MESSAGE = 100_000


class Attachment(Struct, frozen=True):
    """The command that opens an agent's conversation in its own program."""

    node: str | None
    agent: str
    cwd: str
    argv: list[str]
    env: dict[str, str]

    @property
    def shell(self) -> str:
        """It as one line to paste."""
        variables = "".join(f"{name}={shlex.quote(value)} " for name, value in self.env.items())
        return f"cd {shlex.quote(self.cwd)} && {variables}{shlex.join(self.argv)}"


async def tell(
    runtime: Runtime, state: RunState, text: str, node: str | None, *, now: bool
) -> Message:
    refuse_agents("speak for a person")
    if not text.strip() or len(text) > _LONGEST_MESSAGE:
        message = f"A message has 1 to {_LONGEST_MESSAGE:,} characters."
        raise BadInput("INVALID_ARGUMENT", message, "Say it briefly, or name a file to read.")
    if state.over:
        raise Conflict("RUN_ENDED", f"{state.id} is already {state.status}.", "See `elsabro runs`.")
    if node is not None and (outline := state.source.outline):  # a Python flow's are not known
        _check_node(state, node, {each.id for each in outline.nodes})
    _, secrets = redaction.unsealed(runtime.checkout.path, state)
    stored = Message(new_id("msg"), printable(secrets.redact(text)), runtime.clock.now(), node, now)
    await runtime.store.write(lambda db: messages.add(db, state.id, stored))
    return stored


def attachment(runtime: Runtime, state: RunState, node: str | None) -> Attachment:
    """Find the latest conversation, of a node or of the run. An unfinished one comes first."""
    if state.status is RunStatus.ACTIVE:
        hint = f"Use `elsabro tell {state.id} TEXT`, or stop it first with Ctrl-C."
        raise Conflict("RUN_BUSY", f"{state.id} is at work.", hint)
    if node is not None:
        _check_node(state, node, set())
    attempts = [
        step
        for step in state.steps.values()
        if step.kind == "agent" and step.node is None and node in _nodes_around(state, step)
    ]
    for attempt in sorted(attempts, key=lambda s: (_is_open(state, s), s.seq), reverse=True):
        agent, memo = attempt.agent or "", _conversation_of(state, attempt)
        spec = state.agents.get(agent)
        if spec and memo and (command := backend_for(spec).interactive(spec, memo.id)):
            own = memo.folder if _is_open(state, attempt) else None
            places = (own, summarize(state).workspace.path)
            cwd = next((p for p in places if p and Path(p).is_dir()), str(runtime.root))
            around = state.node_around(attempt.key)
            env = {**command.env}
            if workspace_around(Path(cwd)):  # such programs run `git status` as they start
                env |= git.without_planted_programs(Path(cwd), runtime.checkout.path)
            return Attachment(around.node if around else None, agent, cwd, command.argv, env)
    message = f"{node or state.id} has no conversation that a program can open."
    raise BadInput("NOT_FOUND", message, f"Read what was said with `elsabro logs {state.id}`.")


async def attach(runtime: Runtime, state: RunState, node: str | None) -> int:
    """Run the program on this terminal. The run is claimed meanwhile, so that it stays put."""
    refuse_agents("open a conversation")
    state, _ = redaction.unsealed(runtime.checkout.path, state)
    redaction.require_unsealed(state)
    found = attachment(runtime, state, node)
    if state.over:
        return await _run(found, state)
    async with opening.claimed(runtime, state.id) as run:
        run.emit(Note("agent.attached", data={"agent": found.agent, "node": found.node}))
        if state.isolated:  # whatever is in its workspace is its own
            return await _run(found, state)
        before = await run.folder.record(run, "")
        await run.flush()
        try:
            return await _run(found, state)
        finally:
            if (after := await runtime.checkout.snapshot(run)) != before:
                await run.commit(FilesChanged("", after))


async def _run(found: Attachment, state: RunState) -> int:
    env = environment({**state.agents[found.agent].env, **found.env, "PWD": found.cwd})
    program = await asyncio.create_subprocess_exec(*found.argv, cwd=found.cwd, env=env)
    try:
        return await program.wait()
    finally:
        if program.returncode is None:
            program.terminate()
            await program.wait()


def _check_node(state: RunState, node: str, planned: set[str]) -> None:
    known = planned | {step.node for step in state.steps.values() if step.node}
    if node not in known:
        hint = did_you_mean(node, known) or f"See its nodes with `elsabro status {state.id}`."
        raise BadInput("NOT_FOUND", f"{state.id} has no node {node!r}.", hint)


def _nodes_around(state: RunState, attempt: Step) -> set[str | None]:
    return {None, *(state.steps[key].node for key in lineage(attempt.key) if key in state.steps)}


def _is_open(state: RunState, attempt: Step) -> bool:
    """True if the run would go on with the attempt's node."""
    around = state.node_around(attempt.key)
    return not state.over and (around is None or around.status not in SETTLED)


def _conversation_of(state: RunState, attempt: Step) -> ConversationMemo | None:
    """A call has one for each agent that has had a part in it, as a fallback does."""
    call = parent_of(attempt.key)
    prefix = step_key(call, "conversation", 1).removesuffix("1")
    keys = (k for k in state.memo_keys(call) if k.startswith(prefix) and parent_of(k) == call)
    memos = [state.memo(key, ConversationMemo) for key in keys]
    return next((m for m in reversed(memos) if m and m.agent in (None, attempt.agent)), None)

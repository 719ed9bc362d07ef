"""The durable kernel: it runs async code so that it can be run again without repeating its effects.

It is the only writer of the journal, and it knows nothing of files, agents or flow files. Other
packages import from here alone, never from the modules below. There are four operations:

    step     do something once, and return its recorded outcome on a replay
    memo     keep a typed value that a replay must see again
    ask      wait for a person's answer, with no process running meanwhile
    spawn    run a branch in a task of its own

The modules, from the bottom up:

    journal      events on their way to the disk
    activity     which tasks are at work, and so when a run can pause
    run          a run while this process owns it; `memos` and `secrets` are parts of it
    scope        where in its run a piece of code stands, which gives each step its key
    tasks        the scopes of asyncio tasks, and the border between flow code and the engine
    steps        `step` and `Container`; `divergence` stops a replay that has gone astray
    questions    `ask`
    transitions  starting, stopping and restoring a run
    ownership    claiming and releasing runs, and receiving signals from other processes
    reading      looking at a run that this process does not own
"""

from elsabro.durable.failures import as_error, origins_of
from elsabro.durable.journal import insert_paused_run
from elsabro.durable.memos import Memo
from elsabro.durable.ownership import POLL_SECONDS, Owner
from elsabro.durable.questions import Files, QuestionHost, ask, deliver, secret_answers, withdraw
from elsabro.durable.reading import Follower, current_state, summaries
from elsabro.durable.run import Listener, Run, log
from elsabro.durable.scope import Scope, ScopeOptions, current, current_or_none, inside, nested
from elsabro.durable.sealing import Seals, seals_in, written_variables
from elsabro.durable.secrets import Secrets, seal, unseal, without_secrets
from elsabro.durable.steps import (
    CALLS,
    Container,
    check_replay,
    draw,
    first_time,
    memo,
    note,
    note_once,
    outcome,
    sleep,
    step,
)
from elsabro.durable.tasks import (
    called_by_flows,
    detached,
    engine_code,
    flow_code,
    join,
    park,
    run_flow_code,
    spawn,
)
from elsabro.durable.transitions import (
    check_resumable,
    check_stop,
    record_creation,
    record_interruption,
    record_placement,
    record_queueing,
    record_restore,
    record_start,
    record_stop,
    reload_state,
)
from elsabro.model.keys import StepKey

__all__ = [
    "CALLS",
    "POLL_SECONDS",
    "Container",
    "Files",
    "Follower",
    "Listener",
    "Memo",
    "Owner",
    "QuestionHost",
    "Run",
    "Scope",
    "ScopeOptions",
    "Seals",
    "Secrets",
    "StepKey",
    "as_error",
    "ask",
    "called_by_flows",
    "check_replay",
    "check_resumable",
    "check_stop",
    "current",
    "current_or_none",
    "current_state",
    "deliver",
    "detached",
    "draw",
    "engine_code",
    "first_time",
    "flow_code",
    "insert_paused_run",
    "inside",
    "join",
    "log",
    "memo",
    "nested",
    "note",
    "note_once",
    "origins_of",
    "outcome",
    "park",
    "record_creation",
    "record_interruption",
    "record_placement",
    "record_queueing",
    "record_restore",
    "record_start",
    "record_stop",
    "reload_state",
    "run_flow_code",
    "seal",
    "seals_in",
    "secret_answers",
    "sleep",
    "spawn",
    "step",
    "summaries",
    "unseal",
    "withdraw",
    "without_secrets",
    "written_variables",
]

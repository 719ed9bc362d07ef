"""What going back to an earlier event of a run means for what came after it."""

from collections.abc import Iterable, Sequence

from elsabro.durable import CALLS
from elsabro.model.answers import GATES
from elsabro.model.errors import BadInput, did_you_mean
from elsabro.model.events import Event, FilesChanged, StepFinished, StepStarted
from elsabro.model.ids import TreeId
from elsabro.model.keys import Segment, StepKey, lineage
from elsabro.model.state import RunState, Step, timeline


def to_forget(then: RunState, later: Sequence[Event]) -> list[str]:
    """Return the keys that a restore forgets: what had failed, and the approvals that `later`
    events used up."""
    return [*(then.stop.retry if then.stop else []), *used_approvals(then, later)]


def used_approvals(then: RunState, later: Sequence[Event]) -> list[str]:
    begun = {s.key: s.seq for s in then.steps.values() if s.kind in CALLS and s.digest}
    # A call that was under way, or was tried again, also ran after the checkpoint.
    went_on = begun.keys() & {e.key for e in later if isinstance(e, StepStarted | StepFinished)}
    ran = {*went_on, *(e.key for e in later if isinstance(e, StepStarted) and e.kind in CALLS)}
    worked_in = {outer for key in ran for outer in lineage(key)}
    called = {*went_on, *(e.key for e in later if isinstance(e, StepStarted) and _is_call(e))}
    used = []
    for key, asking in then.questions.items():
        question, node = asking.interrupt, then.node_around(key)
        if question.type not in GATES or question.response is None:
            continue
        # A gate guards the node that it stands before. Any other approval guards the next call.
        if node and node.kind != question.type and question.trigger != "after":
            if node.key in worked_in:
                used.append(key)
            continue
        done = (
            k for k, seq in begun.items() if seq > (asking.closed_seq or 0) and k not in went_on
        )
        if not _any_in_line(key, done) and _any_in_line(key, called):
            used.append(key)
    return used


def _any_in_line(key: str, others: Iterable[str]) -> bool:
    """True if any of `others` comes before or after `key`, and is not its rival."""
    own = StepKey(key)
    return any(not own.is_rival_of(StepKey(other)) for other in others)


def _is_call(event: Event | None) -> bool:
    return isinstance(event, StepStarted) and event.kind in CALLS and event.digest is not None


def irreversible(now: RunState, later: Sequence[Event]) -> list[str]:
    """The destructive steps among `later`, by the ids of their nodes."""
    keys = [event.key for event in later if isinstance(event, StepStarted) and event.destructive]
    named = {e.key: e.node for e in later if isinstance(e, StepStarted) and e.node}
    named |= {key: step.node for key, step in now.steps.items() if step.node}
    names = (next((named[k] for k in lineage(key) if k in named), key) for key in keys)
    return list(dict.fromkeys(names))


def leads_to(history: Sequence[Event], seq: int) -> bool:
    """Whether event number `seq` is on the way to the end of `history`."""
    return any(seq - 1 in stretch for stretch in timeline(history))


def latest_visit(state: RunState, node: str) -> Step:
    visits = [step for step in state.steps.values() if step.node == node]
    if not visits:
        known = {step.node for step in state.steps.values() if step.node}
        hint = did_you_mean(node, known) or f"See its nodes with `elsabro status {state.id}`."
        raise BadInput("NOT_FOUND", f"{state.id} has not come to a node {node!r}.", hint)
    return max(visits, key=lambda step: step.seq)


def _precedes_work(key: str) -> bool:
    """True for the key of a snapshot taken at a question, before a call or as a phase starts."""
    last = StepKey(key).last
    return not key or last == Segment("before") or last.name == "checkpoint-PHASE_START"


def tree_before(step: Step, then: RunState, history: Sequence[Event]) -> TreeId | None:
    """The workspace as the step's first call found it, a person's edits until then included."""
    tree, calls = then.trees.get(None), set()
    for event in history[then.seq :]:
        if isinstance(event, FilesChanged) and event.copy is None:
            if not _precedes_work(event.key):
                break
            tree = event.tree
        elif isinstance(event, StepStarted) and _is_call(event):
            calls.add(event.key)
        elif isinstance(event, StepFinished) and event.key in {step.key, *calls}:
            break
    return tree

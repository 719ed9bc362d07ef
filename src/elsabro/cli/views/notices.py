"""The notices that a person who watches a run gets for the notes in its log."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from elsabro.cli.lines import Line, brief, duration, plural, styled
from elsabro.model.events import Event, Note, Spent, StepFinished
from elsabro.model.keys import is_inside
from elsabro.model.state import RunState

if TYPE_CHECKING:
    from elsabro.project import Project


@dataclass(frozen=True)
class Choice:
    key: str
    label: str
    action: Callable[[], Awaitable[object]] | None = None


@dataclass(frozen=True)
class Notice:
    """Lines that stay on the screen, and optionally a menu of `choices` beneath the live tree.

    The menu blocks nothing. It closes at a key, at the next menu, or at an event that `ends` it.
    """

    lines: Sequence[Line]
    choices: Sequence[Choice] = ()
    ends: Callable[[Event], bool] | None = None


def notice_of(project: "Project", state: RunState, note: Note) -> Notice | None:
    if note.name.startswith(("circuit.", "bulkhead.", "provider.", "outage.")):
        return _guard_notice(project, state, note)
    step = state.node_around(note.key)
    name, data = step.node if step else "A step", note.data
    match note.name:
        case "collaboration.chosen":
            from elsabro.cli.views.collab import chosen

            return Notice(chosen(data))
        case "fallback.started" | "fallback.files" | "agent.changed_files":
            text = _fallback_text(note)
        case "flow.edited":
            text = (
                f"Edited since this run began: {', '.join(data['files'])}. The run uses its own"
                " copy; `resume --reload` takes the files as they are now."
            )
        case "run.rewound":
            files = brief(", ".join(data["files"][:20]), 300) or "no file"
            text = f"Taken back: {files}. What was there is kept in {data['checkpoint']}."
            if data["notUndone"]:
                text += f" No restore undoes {', '.join(data['notUndone'])}."
        case "retry.scheduled":
            wait = duration(data["delayMs"] / 1000)
            text = f"{name} is tried again in {wait}: {data['error']['message']}"
        case "timeout.warning":
            text = f"{name} has used most of its {duration(data['limitMs'] / 1000)}."
        case "agent.asked_again":
            text = f"{name} is asked again, because its reply did not fit."
        case "agent.prompt_cut":
            text = f"The prompt of {name} had {data['bytes']:,} bytes, so its middle was cut out."
        case "agent.refused":
            text = f"{name} was refused a destructive command: {brief(data['command'], 200)}"
        case "items.in_order":
            text = f"The `needs` of the items of {name} cannot be met, so they run in order."
        case "workspace.waiting":
            text = f"{name} waits for another run's agent to leave the checkout."
        case "session.invalid":
            text = f"Something is amiss with this run: {'; '.join(data['problems'])}."
        case "copy.saved":
            text = f"The work of {data['branch']} was not merged. It is in {data['checkpointId']}."
        case "message.delivered":
            return Notice([f"{name} got your message: {brief(data['text'], 200)}"])
        case "branch.taken_in":
            return Notice([f"The run has taken in your commits on {data['branch']}."])
        case "notification.failed":
            text = f"The {data['channel']} notification failed: {data['error']}"
        case _:
            text = delivery_warning(note)
    return Notice([warning(text)]) if text else None


def delivery_warning(note: Note) -> str:
    """Return what a person must know of a note about a run's git branch, or "" for any other."""
    data = note.data
    match note.name:
        case "workspace.uncommitted":
            return (
                f"Your uncommitted edits are not in this run, which began from {data['base'][:12]}."
            )
        case "branch.not_moved":
            return (
                f"The branch {data['branch']} lacks the latest work: {data['reason'].rstrip('.')}."
            )
        case "branch.incomplete":
            return f"The branch cannot hold {brief(', '.join(data['files'][:20]), 300)}."
    return ""


def _guard_notice(project: "Project", state: RunState, note: Note) -> Notice | None:
    data, guards = note.data, project.guards
    agent, node = data["agent"], state.node_around(note.key)
    wait = Choice("w", "wait")
    reset = Choice("r", "reset and retry", partial(guards.reset, agent))
    fall_back = Choice("f", "use the fallback", partial(guards.use_fallback, state.id, agent))
    first = Choice("p", "go first", partial(guards.prioritize, state.id))
    abort = Choice(
        "a", "abort", partial(project.cancel, state.id, "It was aborted at the terminal.")
    )

    def over(event: Event) -> bool:
        """True if the awaited call has started, or its node has ended."""
        if node is None or not isinstance(event, Spent | StepFinished):
            return False
        if isinstance(event, Spent):
            return is_inside(event.key, node.key) and event.usage.calls > 0
        return event.key == node.key

    choices = [wait, reset, fall_back, abort]
    match note.name:
        case "circuit.changed" if data["to"] == "OPEN":
            text = f"The circuit of {agent} has opened ({circuit_stats(data['stats'])})."
        case "circuit.changed":
            now = "closed again" if data["to"] == "CLOSED" else "half open: one call tests it"
            return Notice([f"The circuit of {agent} is {now}."])
        case "circuit.waiting":
            left = duration(data["retryAfter"] / 1000)
            text = f"Waiting {left} for the circuit of {agent} ({circuit_stats(data['stats'])})."
        case "provider.waiting":
            left = duration(data["retryAfter"] / 1000)
            text = f"Waiting {left} for {data['provider']}: {brief(data['message'], 200)}"
        case "outage.waiting":
            left = duration(data["retryAfter"] / 1000)
            text = f"Waiting {left} for an outage to end: {brief(data['message'], 200)}"
            choices = [wait, fall_back, abort]
        case "bulkhead.waiting":
            estimate = data["estimateMs"]
            text = (
                f"{agent} waits for a slot in {data['partition']}: number {data['position']} in"
                f" the queue, {data['activeSlots']} of {data['limit']} in use,"
                f" {f'about {duration(estimate / 1000)} to go' if estimate else 'no estimate yet'}."
            )
            choices = [wait, first, abort]
        case _:
            return None
    return Notice([warning(text)], choices, over)


def _fallback_text(note: Note) -> str:
    data = note.data
    if note.name == "fallback.started":
        error, way = data["error"], " ".join(filter(None, (data["strategy"], data["alternative"])))
        why = f"{error['code']}: {brief(error['message'], 200)}"
        return f"{data['agent']} failed ({why}). Falling back: {way}."
    files = brief(", ".join(data["files"][:20]), 300)
    if note.name == "agent.changed_files":
        return f"{data['agent']} may only read, so its changes were thrown away: {files}"
    if data["reset"]:
        return f"Reset for {data['agent']}: {files}. The edits are kept in {data['checkpoint']}."
    return f"{data['agent']} starts from the files as they are, because {data['reason']}."


def circuit_stats(stats: dict[str, int]) -> str:
    calls, trips = plural(stats["totalCalls"], "call"), plural(stats["tripped"], "trip")
    return f"{calls}, {stats['totalFailures']:,} failed, {trips}"


def warning(text: str) -> Line:
    return [styled("! ", "bold yellow"), text]


def menu_line(choices: Sequence[Choice]) -> Line:
    parts = [
        (styled(f"[{choice.key}]", "bold cyan"), f" {choice.label}", "  ") for choice in choices
    ]
    return [text for part in parts for text in part][:-1]

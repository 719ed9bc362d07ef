"""The report on a night: a line for each task, what needs the reader, and what to type next."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, cost, plural, styled, table
from elsabro.model.night import NightReport, Standing
from elsabro.model.text import question_title

HEADINGS = ("task", "verdict", "flags", "diff", "tests", "cost", "branch")
_LOOKS = {
    "verified": ("✓", "green"),
    "kept": ("✓", "green"),
    "landed": ("✓", "dim"),
    "attention": ("!", "yellow"),
    "question": ("?", "bold yellow"),
    "review": ("?", "yellow"),
    "paused": ("‖", "yellow"),
    "interrupted": ("‖", "yellow"),
    "unchanged": ("∅", "yellow"),
    "blocked": ("✗", "red"),
    "failed": ("✗", "red"),
    "error": ("✗", "red"),
    "working": ("●", "cyan"),
    "queued": ("○", "dim"),
    "dropped": ("-", "dim"),
}
"""Each outcome's mark and style, in the order in which totals name them."""
_URGENCY = ("question", "error", "paused", "interrupted", "failed", "blocked", "attention")
_MAX_CONCERNS = 12


class Concern(NamedTuple):
    """Something about a task, or about several, that the reader should know."""

    subject: str
    outcome: str
    text: str
    command: Sequence[str] = ()


def outcome_of(standing: Standing) -> str:
    """One word for where a task stands. For one that waits for a review, its verdict."""
    run, stage = standing.run, standing.stage
    if stage == "asking":
        return "question" if run.interrupts else "paused"
    if stage == "failed" and run.error:
        return "error"
    if stage == "kept" and not run.workspace.branch and run.verdict == "unchanged":
        return "unchanged"
    return (run.verdict or stage) if stage in ("review", "failed") else stage


def mark(outcome: str) -> str:
    return styled(*_LOOKS[outcome])


def coloured(text: str, outcome: str) -> str:
    return styled(text, _LOOKS[outcome][1])


def cells(standing: Standing) -> list[str]:
    """A task's verdict, flags, diff, tests, cost and branch, as plain texts."""
    run, size, outcome = standing.run, standing.size, outcome_of(standing)
    evidence = run.evidence
    verdict = outcome if run.verdict in (None, outcome) else f"{outcome}, {run.verdict}"
    tests = []
    if evidence and evidence.tests.after is not None:
        found = evidence.tests
        counts = {"new": found.added, "failing": found.broken, "gone": found.missing}
        tests = [f"{found.after:,}", *(f"{len(n):,} {what}" for what, n in counts.items() if n)]
    return [
        verdict,
        " ".join(dict.fromkeys(flag.code for flag in evidence.flags)) if evidence else "",
        f"+{size.added:,} -{size.removed:,}" if size and size.files else "",
        ", ".join(tests),
        cost(run.usage, so_far=standing.stage == "working").replace(" + unknown", "+"),
        (run.workspace.branch or "") if standing.stage not in ("dropped", "landed") else "",
    ]


def headline(found: NightReport) -> tuple[str, str]:
    """The report's title, and a few words on how the night stands."""
    if (night := found.night) is None:
        return "Waiting for you", ""
    began = datetime.fromtimestamp(night.began)
    if found.is_running:
        state = "still at work"
    elif night.ended:
        verb = "gave up" if night.gave_up else "ended"
        state = f"{verb} at {datetime.fromtimestamp(night.ended):%H:%M}"
    else:
        state = "stopped" if night.stop else "interrupted"
    return f"The night of {began:%a} {began.day} {began:%b}", f"began at {began:%H:%M}, {state}"


def tally(standings: Sequence[Standing]) -> list[tuple[str, str]]:
    """Texts such as "3 verified", each with its outcome."""
    counts = Counter(map(outcome_of, standings))
    return [
        (plural(counts[o], o) if o in ("question", "error") else f"{counts[o]:,} {o}", o)
        for o in _LOOKS
        if counts[o]
    ]


def spending(found: NightReport) -> str:
    usage, night = found.usage, found.night
    if night is None or usage.cost_usd is None:
        return cost(usage, so_far=found.is_running)
    text = f"${found.spent:,.2f} of ${night.max_usd:,.2f}"
    if abs(found.spent - usage.cost_usd) >= 0.005:
        text += f" in this night, and ${usage.cost_usd:,.2f} on the tasks above"
    if usage.unpriced_calls > 0 and not found.is_running:
        text += f", and {plural(usage.unpriced_calls, 'call')} of unknown cost"
    return text


def totals(found: NightReport) -> Iterator[Line]:
    parts = [part for text, o in tally(found.tasks) for part in (" · ", coloured(text, o))]
    yield [styled(plural(len(found.tasks), "task"), "bold"), *parts]
    if found.usage.cost_usd is not None:
        yield f"Spent {spending(found)}"
    elif found.usage.calls and not found.is_running:
        yield "The agents reported no cost, so the budget could not hold them."


def concerns(found: NightReport) -> list[Concern]:
    """The most urgent first. Tasks that are queued for the same reason share one."""
    own = [concern for standing in found.tasks if (concern := _concern(standing))]
    own.sort(key=lambda concern: _URGENCY.index(concern.outcome))
    queued: dict[str, list[str]] = {}
    for standing in found.tasks:
        if standing.stage == "queued" and not found.is_running and standing.run.reason:
            queued.setdefault(standing.run.reason, []).append(standing.run.title)
    return own + [
        Concern(titles[0] if len(titles) == 1 else plural(len(titles), "task"), "queued", reason)
        for reason, titles in sorted(queued.items(), key=lambda group: -len(group[1]))
    ]


def _concern(standing: Standing) -> Concern | None:
    run, outcome, evidence = standing.run, outcome_of(standing), standing.run.evidence
    text, command = None, ["status", run.id]
    if outcome == "question":
        question = run.interrupts[0]
        text = " ".join([question_title(question), *map(str, (question.display.errors or [])[:1])])
        command = ["interrupt", "respond", question.id]
    elif run.error:
        text = f"{run.error.code}: {run.error.message}"
    elif outcome in ("paused", "interrupted"):
        text, command = (standing.task and standing.task.waits) or run.reason, []
    elif evidence and outcome in ("failed", "blocked", "attention"):
        red = [f"`{check.command}` fails." for check in evidence.checks if check.status == "failed"]
        said = [evidence.reason or "", *red, *(flag.message for flag in evidence.flags)]
        text, command = " ".join(said), [] if standing.stage == "review" else command
    return Concern(run.title, outcome, text.strip(), command) if text else None


def next_steps(found: NightReport) -> Iterator[tuple[str, list[str]]]:
    stages = Counter(standing.stage for standing in found.tasks if standing.task)
    kept = sum(
        bool(s.stage == "kept" and s.task and s.run.workspace.branch and not s.task.pull_request)
        for s in found.tasks
    )
    if stages["review"]:
        yield f"Review {plural(stages['review'], 'task')} with", ["review"]
    elif kept:
        yield f"Test and merge {plural(kept, 'kept task')} with", ["land"]
    if found.is_running:
        yield "Watch the night with", ["night"]
    elif found.night and found.night.gave_up:
        yield "Once that error is mended, go on with", ["night", "--retry"]
    elif stages["interrupted"] or (stages["queued"] and not stages["review"]):
        yield "Go on with", ["night"]
    elif stages["failed"] and not (stages["review"] or kept):
        yield "Try again what failed with", ["night", "--retry"]


def draw(cli: Invocation, found: NightReport) -> Iterator[Line]:
    if not found.tasks:
        yield "Nothing waits for you."
        yield cli.suggest("\nStart a night with", "night", "TODO.md", "--detach")
        return
    title, state = headline(found)
    yield from ([styled(title, "bold"), styled(f" · {state}" * bool(state), "dim")], "")
    yield from _table(cli, found.tasks)
    if listed := concerns(found):
        yield styled("\nLook at these first", "bold")
    for concern in listed[:_MAX_CONCERNS]:
        yield cli.out.fit([mark(concern.outcome), " ", styled(brief(concern.subject, 72), "bold")])
        yield f"  {cli.pasteable(brief(concern.text, 300))}"
        if concern.command:
            yield ["  ", styled(cli.command(*concern.command), "cyan")]
    if len(listed) > _MAX_CONCERNS:
        yield cli.suggest(f"And {len(listed) - _MAX_CONCERNS:,} more", "report", "--markdown")
    yield from ("", *totals(found))
    for lead, words in next_steps(found):
        yield cli.suggest(f"\n{lead}", *words)


def _table(cli: Invocation, standings: Sequence[Standing]) -> Iterator[Line]:
    """On a narrow terminal the titles are shortened first, and then the branches."""
    facts = [cells(standing) for standing in standings]
    taken = sum(max(map(len, column)) + 2 for column in zip(*facts, strict=True))
    room = max(cli.out.columns - taken - 2, 28) if cli.out.columns else 72
    rows = []
    for standing, (verdict, flags, *numbers, branch) in zip(standings, facts, strict=True):
        outcome = outcome_of(standing)
        title = [mark(outcome), " ", brief(standing.run.title, room)]
        flagged = styled(flags, "yellow")
        rows.append([title, coloured(verdict, outcome), flagged, *numbers, styled(branch, "dim")])
    return map(cli.out.fit, table(["  task", *HEADINGS[1:]], rows))

"""A task as it is shown for a review, and what `land` and `revise` did."""

import textwrap
from collections.abc import Iterator, Sequence

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, cost, plural, styled, table
from elsabro.cli.views.changes import stat_lines
from elsabro.cli.views.evidence import evidence_lines
from elsabro.cli.views.night import next_steps
from elsabro.model.landing import Landing, Left
from elsabro.model.night import NightReport
from elsabro.model.views import RunSummary
from elsabro.model.workspaces import FileChange
from elsabro.project import Project

_MAX_FILES, _MAX_SUMMARY_LINES, _MAX_QUOTED_LINES = 10, 15, 8


def card(
    cli: Invocation,
    project: Project,
    run: RunSummary,
    files: Sequence[FileChange] = (),
    place: str = "",
) -> Iterator[Line]:
    """All that a person needs in order to keep a task or not, on one screen."""
    account, width = project.account(run.id), min(cli.out.columns or 100, 100)
    yield [styled(f"{place} " * bool(place), "cyan"), styled(brief(run.title, 200), "bold")]
    yield styled(" · ".join(filter(None, [run.id, run.workspace.branch, cost(run.usage)])), "dim")
    yield ""
    if run.evidence:
        yield from evidence_lines(run.evidence)
    else:
        yield ["Verdict: ", styled("none", "bold yellow"), ". No check ran on these files."]
    summary = [part for line in account.summary.splitlines() for part in textwrap.wrap(line, width)]
    if summary or account.caveats or account.assumptions:
        yield ""
    yield from summary[:_MAX_SUMMARY_LINES]
    if len(summary) > _MAX_SUMMARY_LINES:
        yield styled(f"… `{cli.command('status', run.id)}` has the rest.", "dim")
    yield from ([styled("Caveat: ", "yellow"), text] for text in account.caveats)
    yield from ([styled("Assumed: ", "cyan"), text] for text in account.assumptions)
    if files:
        *rows, total = stat_lines(files)
        more = [styled(f"… and {len(rows) - _MAX_FILES:,} more", "dim")] * (len(rows) > _MAX_FILES)
        yield from ("", *map(cli.out.fit, rows[:_MAX_FILES]), *more, total)


def listing(cli: Invocation, project: Project, waiting: Sequence[RunSummary]) -> Iterator[Line]:
    """The review where no key can be pressed: each task, with the commands that answer it."""
    for number, run in enumerate(waiting, 1):
        respond = ("interrupt", "respond", run.interrupts[0].id)
        commands = {
            "Diff": ("diff", run.id),
            "Keep": (*respond, "approve"),
            "Send back": ("revise", run.id, "COMMENT"),
            "Drop": (*respond, "reject"),
        }
        yield from card(cli, project, run, place=f"{number}/{len(waiting)}")
        rows = ([f"  {what}", styled(cli.command(*w), "cyan")] for what, w in commands.items())
        yield from ("", *table([], rows), "")


def after_review(cli: Invocation, found: NightReport, *, reviewed: bool) -> Iterator[Line]:
    stages = [one.stage for one in found.tasks]
    kept = sum(bool(s.stage == "kept" and s.task and s.run.workspace.branch) for s in found.tasks)
    if not reviewed:
        yield "No task waits for a review."
    if working := stages.count("working"):
        yield f"{plural(working, 'task')} {'is' if working == 1 else 'are'} at work in the background."
    if asking := stages.count("asking"):
        yield cli.suggest(f"See {plural(asking, 'other question')} with", "interrupt", "list")
    if waiting := stages.count("review"):
        yield cli.suggest(f"Review the other {waiting:,} with", "review")
    if kept:
        yield cli.suggest(f"Test and merge {plural(kept, 'kept task')} with", "land")


def sent_back(cli: Invocation, run: RunSummary) -> Iterator[Line]:
    yield [styled("↩ ", "cyan"), styled(brief(run.title), "bold"), " goes on in the background."]
    yield cli.suggest("\nWhen it is done, look at it with", "review")


def landing(cli: Invocation, done: Landing, found: NightReport) -> Iterator[Line]:
    tick = styled("✓", "green")
    rows = [
        [tick, styled(one.commit[:7] if one.commit else "was there", "dim"), brief(one.title, 72)]
        for one in done.commits
    ] + [[tick, brief(one.title, 50), styled(one.url or one.branch, "cyan")] for one in done.pushed]
    yield from table([], rows)
    for one in done.left:
        yield from _left(cli, one)
    if done == Landing():
        yield "No kept task waits to land."
    else:
        yield from ("", _total(done))
    if unopened := [one for one in done.pushed if not one.url]:
        yield "`gh` is not installed. Install it and do this again, or open these pull requests:"
        yield from (f"  {one.branch} into {one.base}" for one in unopened)
    for lead, words in next_steps(found):
        if words != ["land"]:
            yield cli.suggest(f"\n{lead}", *words)


def _left(cli: Invocation, one: Left) -> Iterator[Line]:
    why, *printed = one.reason.splitlines()
    yield [styled("✗  ", "red"), styled(brief(one.title, 72), "bold")]
    yield f"   {cli.pasteable(why)}"
    yield from (cli.out.fit(styled(f"   │ {line}", "dim")) for line in printed[-_MAX_QUOTED_LINES:])
    if one.revisable:
        yield ["   Have it mended with ", styled(cli.command("revise", one.id), "cyan")]


def _total(done: Landing) -> Line:
    bases = ", ".join(dict.fromkeys(one.base for one in done.commits))
    if done.commits:
        did = f"Landed {plural(len(done.commits), 'task')} on {bases}."
        more = " Nothing was pushed."
    else:
        did, more = (
            f"Pushed {plural(len(done.pushed), 'task')}." if done.pushed else "Nothing landed.",
            "",
        )
    return [styled(did, "bold"), f" Left out {len(done.left):,}." * bool(done.left), more]

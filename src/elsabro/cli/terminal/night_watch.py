"""Showing a night while it goes on: live on a terminal, and else as a line for each change."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, brief, cost, duration, styled, table
from elsabro.cli.views import night as views
from elsabro.model.ids import RunId
from elsabro.model.night import NightReport, Standing

if TYPE_CHECKING:
    from elsabro.cli.terminal.screen import Screen

_REDRAW_SECONDS = 0.1


def _screen(cli: Invocation) -> "Screen | None":
    if not cli.on_terminal:
        return None
    from elsabro.cli.terminal.screen import Screen

    return Screen(cli.err)


class NightWatch:
    def __init__(self, cli: Invocation) -> None:
        self._cli = cli
        self._screen = _screen(cli)
        self._outcomes: dict[RunId, str] = {}
        self._began: dict[RunId, float] = {}
        self._drawn = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._screen:
            self._screen.clear()
        self._cli.err.print("")

    def update(self, found: NightReport) -> None:
        for standing in found.tasks:
            run, outcome = standing.run.id, views.outcome_of(standing)
            if outcome == "working":
                self._began.setdefault(run, time.monotonic())
            if self._outcomes.setdefault(run, outcome) != outcome:
                self._outcomes[run] = outcome
                if not (self._screen and outcome == "working"):
                    self._print(self._change(standing, outcome))
        if self._screen and time.monotonic() - self._drawn >= _REDRAW_SECONDS:
            self._drawn = time.monotonic()
            self._screen.show([*self._frame(found, self._screen)])

    def interrupted(self) -> None:
        self._print(self._cli.suggest("Nothing is lost. Come back to the night with", "night"))

    def _print(self, line: Line) -> None:
        (self._screen or self._cli.err).print(line)

    def _change(self, standing: Standing, outcome: str) -> Line:
        run = standing.run
        took = duration(time.monotonic() - self._began[run.id]) if run.id in self._began else ""
        facts = [] if outcome == "working" else [took, cost(run.usage)]
        return [
            styled(time.strftime("%H:%M "), "dim"),
            *(views.mark(outcome), f" {brief(run.title, 60)}  ", views.coloured(outcome, outcome)),
            styled("".join(f" · {fact}" for fact in facts if fact), "dim"),
        ]

    def _frame(self, found: NightReport, screen: "Screen") -> Iterator[Line]:
        working = [standing for standing in found.tasks if standing.stage == "working"]
        rows: list[list[object]] = [
            [
                [styled(screen.spinner, "cyan"), f" {brief(s.run.title, 50)}"],
                s.step,
                styled(duration(time.monotonic() - self._began[s.run.id]), "dim"),
                styled(cost(s.run.usage, so_far=True), "dim"),
                styled(s.run.id, "dim"),
            ]
            for s in working
        ]
        queued = [standing for standing in found.tasks if standing.stage == "queued"]
        rows += [
            [styled(f"○ {brief(s.run.title, 50)}", "dim"), None, None, None, None]
            for s in queued[:3]
        ]
        yield ""
        yield from table([], rows[: max(screen.height - 7, 1)])
        left = sum(s.stage in ("queued", "working", "interrupted") for s in found.tasks)
        yield screen.bar(1 - left / max(len(found.tasks), 1))
        yield from views.totals(found)

"""Progress lines for a run, read from its journal, so it does not matter who drives it."""

import time
from collections.abc import Iterator
from contextlib import suppress

from elsabro.cli.lines import Line, brief, duration, plural, status_word, styled
from elsabro.cli.views.notices import Notice, notice_of
from elsabro.cli.views.questions import outcome
from elsabro.cli.views.step_tree import StepTree, is_bookkeeping
from elsabro.cli.views.steps import name_of
from elsabro.model import events as e
from elsabro.model.errors import BadInput
from elsabro.model.state import RunState, closed
from elsabro.model.text import question_title
from elsabro.project import Follower, Project

_BURST = 400
_LINES_A_SECOND = 4


class Feed:
    """A reader of a run's new events. Earlier events are in its tree, but make no lines."""

    def __init__(self, project: Project, run_id: str, *, steps: bool) -> None:
        """With `steps`, each step's start and end makes a line too."""
        self.tree: StepTree | None = None
        """None until a new run has reached the store."""
        self.menu: Notice | None = None
        self._project, self._run_id, self._steps = project, run_id, steps
        self._follower: Follower | None = None
        self._lines: list[Line] = []
        self._allowance, self._allowed_at, self._unlisted = float(_BURST), time.monotonic(), 0
        self._read()

    def poll(self) -> None:
        news = self._read()
        if self.tree is None:
            return
        now = time.monotonic()
        self._allowance = min(self._allowance + (now - self._allowed_at) * _LINES_A_SECOND, _BURST)
        self._allowed_at = now
        for event in news:
            if self.menu and self.menu.ends and self.menu.ends(event):
                self.menu = None
            for line in self._lines_of(self.tree, event):
                self._add(event.at, line)

    def take(self, *, last: bool = False) -> list[Line]:
        """Return the lines that have gathered since the last call."""
        if last:
            self._report_unlisted(time.time())
        lines, self._lines = self._lines, []
        return lines

    def _read(self) -> list[e.Event]:
        if self._follower is None:
            with suppress(BadInput):
                self._follower = self._project.follower(self._run_id)
        if self._follower is None:
            return []
        news, state = self._follower.poll(), self._follower.state
        if self.tree:
            self.tree.update(state, news)
        elif news:
            self.tree = StepTree(state, news)
        return news

    def _add(self, at: float, line: Line) -> None:
        if self._steps:
            clock = styled(time.strftime("%H:%M:%S ", time.localtime(at)), "dim")
            line = [clock, *([line] if isinstance(line, str) else line)]
        self._lines.append(line)

    def _lines_of(self, tree: StepTree, event: e.Event) -> Iterator[Line]:
        state = tree.state
        if isinstance(event, e.StepStarted | e.StepFinished):
            if self._steps:
                yield from self._step_line(tree, event)
        elif isinstance(event, e.Note):
            if notice := notice_of(self._project, state, event):
                self.menu = notice if notice.choices else self.menu
                yield from notice.lines
        elif isinstance(event, e.Closed):
            yield from _closing_line(state, event)
        elif isinstance(event, e.RunStarted) and self._steps:
            yield [styled("running   ", "cyan"), f"{state.source.name} {state.id}"]

    def _step_line(self, tree: StepTree, event: e.StepStarted | e.StepFinished) -> Iterator[Line]:
        """Render a step's start or end, rate-limited so that tiny steps cannot flood the output."""
        step = tree.state.steps.get(event.key)
        if step is None or not step.node:
            return
        if is_bookkeeping(step.kind, step.node) and not getattr(event, "error", None):
            return
        if self._allowance < 1:
            self._unlisted += isinstance(event, e.StepFinished)
            return
        self._allowance -= 1
        self._report_unlisted(event.at)
        name = name_of(step.node, step.key)
        if isinstance(event, e.StepStarted):
            agent = f" ({step.agent})" if step.agent and step.agent != step.node else ""
            yield [styled("started   ", "dim"), name, agent]
            return
        why = brief(event.error.message, 200) if event.error else ""
        facts = filter(None, [duration(event.at - step.started_at), tree.cost_of(step), why])
        gap = " " * (10 - len(event.status))
        yield [status_word(event.status), gap, name, "".join(f"  {x}" for x in facts)]

    def _report_unlisted(self, at: float) -> None:
        if self._unlisted:
            self._add(at, styled(f"… {plural(self._unlisted, 'more step')} ended", "dim"))
            self._unlisted = 0


def _closing_line(state: RunState, event: e.Closed) -> Iterator[Line]:
    if (asking := state.questions.get(event.key)) and asking.interrupt.id == event.id:
        question = closed(asking.interrupt, event)
        title = brief(question_title(question), 80)
        yield [styled("? ", "bold yellow"), title, styled(f"  {outcome(question)}", "cyan")]

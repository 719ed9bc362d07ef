"""The live display of a run's steps, at the bottom of a terminal."""

import time

from rich.console import Group
from rich.live import Live
from rich.text import Text

from elsabro.cli.lines import Line, plural, spans, styled
from elsabro.cli.output import Output
from elsabro.cli.views.runs import headline
from elsabro.cli.views.step_tree import StepTree
from elsabro.cli.views.steps import draw
from elsabro.project import redact_streams

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_MAX_HEIGHT = 40


def rich_text(line: Line, *, wrap: bool = True) -> Text:
    return Text.assemble(*spans(line), no_wrap=not wrap, overflow="fold" if wrap else "ellipsis")


class Screen:
    def __init__(self, output: Output) -> None:
        self._console = output.console
        self._live: Live | None = None

    def print(self, *lines: Line) -> None:
        """Print lines above the live display, where they stay."""
        for line in lines:
            self._console.print(rich_text(line), soft_wrap=True)

    def draw(self, tree: StepTree, footer: list[Line]) -> None:
        now, (width, height) = time.time(), self._console.size
        spinner = _SPINNER[int(now * 10) % len(_SPINNER)]
        below = [rich_text(line) for line in footer]
        taken = 3 + sum(len(text.wrap(self._console, width)) for text in below)
        rows = draw(tree, max(min(height - taken, _MAX_HEIGHT), 1), now, spinner)
        lines = [headline(tree.state, now), *(["  ", *row] for row in rows), _bar(tree, width)]
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
            redact_streams()  # it has put streams of its own in place, until it stops
        frame = Group(*(rich_text(line, wrap=False) for line in lines), *below)
        self._live.update(frame, refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None


def _bar(tree: StepTree, width: int) -> Line:
    done = styled(f"{plural(tree.finished, 'step')} done", "dim")
    if (share := tree.progress()) is None:
        return done
    length = max(min(width - 30, 40), 8)
    full = int(share * length)
    return [
        styled("━" * full, "cyan"),
        styled("─" * (length - full), "dim"),
        f" {int(share * 100)}% ",
        done,
    ]

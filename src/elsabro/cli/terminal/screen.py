"""The live display of a run's steps or a night's tasks, at the bottom of a terminal."""

import time
from collections.abc import Sequence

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

    @property
    def height(self) -> int:
        return self._console.height

    @property
    def spinner(self) -> str:
        return _SPINNER[int(time.time() * 10) % len(_SPINNER)]

    def bar(self, share: float) -> list[str]:
        length = max(min(self._console.width - 30, 40), 8)
        full = int(share * length)
        percent = f" {int(share * 100)}% "
        return [styled("━" * full, "cyan"), styled("─" * (length - full), "dim"), percent]

    def draw(self, tree: StepTree, footer: list[Line]) -> None:
        now, (width, height) = time.time(), self._console.size
        taken = 3 + sum(len(rich_text(line).wrap(self._console, width)) for line in footer)
        rows = draw(tree, max(min(height - taken, _MAX_HEIGHT), 1), now, self.spinner)
        done = styled(f"{plural(tree.finished, 'step')} done", "dim")
        progress = [done] if (share := tree.progress()) is None else [*self.bar(share), done]
        self.show([headline(tree.state, now), *(["  ", *row] for row in rows), progress], footer)

    def show(self, lines: Sequence[Line], footer: Sequence[Line] = ()) -> None:
        """Replace the live display. Long `lines` are cut, and those of the `footer` are wrapped."""
        if self._live is None:
            self._live = Live(console=self._console, auto_refresh=False, transient=True)
            self._live.start()
            redact_streams()  # it has put streams of its own in place, until it stops
        frame = Group(*(rich_text(line, wrap=False) for line in lines), *map(rich_text, footer))
        self._live.update(frame, refresh=True)

    def clear(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

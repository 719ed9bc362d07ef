"""Signs of progress in slow work: a bar for snapshots, and a spinner for the rest."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import brief, byte_size, plural, styled
from elsabro.model.text import printable
from elsabro.project import Project

_DELAY_SECONDS = 0.5
_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 24


@contextmanager
def snapshot_progress(cli: Invocation, project: Project) -> Iterator[None]:
    """Show an indeterminate bar during snapshots, whose size is unknown until they end."""
    due, frames = time.monotonic() + _DELAY_SECONDS, 0

    def draw(files: int, size: int) -> None:
        nonlocal due, frames
        if time.monotonic() >= due:
            due, frames = time.monotonic() + _REDRAW_SECONDS, frames + 1
            bar = "".join(
                "━" if (frames - cell) % _BAR_WIDTH < 6 else "─" for cell in range(_BAR_WIDTH)
            )
            cli.err.write(f"\r{bar} Snapshot: {plural(files, 'file')}, {byte_size(size)}\x1b[K")

    project.checkpoints.report_progress(draw if cli.on_terminal else None)
    try:
        yield
    finally:
        project.checkpoints.report_progress(None)
        if frames:
            cli.err.write("\r\x1b[K")


@contextmanager
def progress(cli: Invocation) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows what is being done: beside a spinner, or else on a line."""
    if not cli.on_terminal:
        yield lambda text: cli.err.print(styled(f"{brief(text)}…", "dim"))
        return
    from rich.text import Text

    with cli.err.console.status("") as status:
        yield lambda text: status.update(Text(f"{printable(brief(text, 70))}…"))

"""`worker` and `pull`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, styled
from elsabro.cli.options import at_most_one, count
from elsabro.cli.parsing import FOLDER, command
from elsabro.model.errors import BadInput

if TYPE_CHECKING:
    from elsabro.api.pulling import Pulled


@command
@click.option(
    "--concurrency", type=count, default=8, metavar="N", help="Runs at a time (default: 8)."
)
@click.option(
    "--dir", type=FOLDER, metavar="DIR", help="For the runs' files (default: your cache)."
)
async def worker(cli: Invocation, concurrency: int, dir: str | None) -> None:
    import platformdirs

    if concurrency < 1:
        raise BadInput("USAGE", "A worker with --concurrency 0 takes no run.", "Give 1 or more.")
    cache = platformdirs.user_cache_path("elsabro") / "workers"
    folder = Path(dir or cache).absolute()
    # The current folder may be one that a service cannot write to.
    config = {"checkpointing": {"storage": {"directory": str(cache / "store")}}}
    async with cli.open(config=config) as project:
        await project.connect_cluster()  # which also says so if the extra is missing
        from elsabro.cluster.worker import Worker

        queue = project.settings.cluster.task_queue
        about = f"Taking runs from the queue {queue!r}, in {folder}. Ctrl-C hands them on."
        ready = partial(cli.show, {"taskQueue": queue, "dir": str(folder)}, lambda _: [about])
        await Worker(project, folder, concurrency, partial(_mention, cli)).serve(ready)


def _mention(cli: Invocation, run_id: str, flow: str, status: str) -> None:
    cli.err.print(f"{run_id} {flow}: {status}")


@command
@click.argument("run")
@click.option("--ours", is_flag=True, help="In a merge conflict, keep what is here.")
@click.option("--theirs", is_flag=True, help="In a merge conflict, take the run's.")
@click.option("--again", is_flag=True, help="Also merge what an earlier pull brought.")
async def pull(cli: Invocation, run: str, ours: bool, theirs: bool, again: bool) -> None:
    at_most_one(ours=ours, theirs=theirs)
    async with cli.open() as project:
        pulled = await project.pull(
            run, favour="ours" if ours else "theirs" if theirs else None, again=again
        )
        cli.show(pulled, partial(_pulled, cli))


def _pulled(cli: Invocation, pulled: "Pulled") -> Iterator[Line]:
    files = pulled.files
    yield f"Merged the changes of {pulled.run_id}:" if files else "There is nothing new to merge."
    kinds = ("+", "green", files.added), ("~", "yellow", files.changed), ("-", "red", files.removed)
    for sign, colour, paths in kinds:
        yield from ([styled(f"  {sign} ", colour), path] for path in paths)
    for left in pulled.left_out:
        yield styled(f"  No snapshot could hold: {left.path} ({left.reason})", "yellow")
    if undo := pulled.undo_checkpoint_id:
        yield cli.suggest("Undo it with", "checkpoint", "restore", undo)

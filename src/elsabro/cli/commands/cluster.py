"""`worker`."""

from functools import partial
from pathlib import Path

import click

from elsabro.cli.invocation import Invocation
from elsabro.cli.options import count
from elsabro.cli.parsing import FOLDER, command
from elsabro.model.errors import BadInput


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

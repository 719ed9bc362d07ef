"""`checkpoint save|list|show|diff|restore|fork|delete|prune|verify|export|import`."""

from functools import partial
from pathlib import Path

import click
from msgspec import structs

from elsabro.cli.invocation import Invocation
from elsabro.cli.options import at_most_one, count, flags_of, offset_option, run_filter_option
from elsabro.cli.output import json_text
from elsabro.cli.parsing import FILE, FOLDER, Group
from elsabro.cli.terminal.progress import snapshot_progress
from elsabro.cli.views import checkpoints as views
from elsabro.cli.views.runs import title_cell
from elsabro.model.checkpoints import Delta
from elsabro.model.errors import BadInput

checkpoint = Group()

_ID_HELP = "An id, the start of one, or a name."
_id_argument = click.argument("id", help=_ID_HELP)


@checkpoint.command
@click.argument("name", required=False, help="A named checkpoint is kept until you delete it.")
@click.option("--run", metavar="RUN", help="Whose to save (default: the newest unfinished run).")
async def save(cli: Invocation, name: str | None, run: str | None) -> None:
    """Take a checkpoint now."""
    async with cli.open() as project:
        with snapshot_progress(cli, project):
            saved = await project.checkpoints.save(name, run=run)
    cli.show(saved, partial(views.saved, cli))


@checkpoint.command("list")
@run_filter_option
@click.option(
    "--limit", type=count, default=20, metavar="N", help="The most to list (default: 20)."
)
@offset_option
async def list_newest(cli: Invocation, run: str | None, limit: int, offset: int) -> None:
    """List checkpoints, newest first."""
    async with cli.open(create=False) as project:
        found = await project.checkpoints.list(run, limit=limit + 1, offset=offset)
        more, titles = len(found) > limit, partial(title_cell, project)
        cli.show(found[:limit], lambda page: views.listing(cli, page, offset, more, titles))


@checkpoint.command
@_id_argument
async def show(cli: Invocation, id: str) -> None:
    """Show a checkpoint."""
    async with cli.open(create=False) as project:
        cli.show(await project.checkpoints.show(id), views.document)


@checkpoint.command
@click.argument("a", help=_ID_HELP)
@click.argument("b", required=False, help="By default the present.")
@click.option("--files-only", is_flag=True, help="Leave out the run's state.")
async def diff(cli: Invocation, a: str, b: str | None, files_only: bool) -> None:
    """Compare two checkpoints."""
    async with cli.open(create=False) as project:
        with snapshot_progress(cli, project):
            difference = await project.checkpoints.diff(a, b)
            patches = [] if cli.json else await project.checkpoints.patches(a, b)
    if files_only:
        same = Delta({}, {}, {})
        difference = structs.replace(difference, execution=same, state=same, graph=same)
    cli.show(difference, partial(views.difference, patches=patches))


@checkpoint.command
@_id_argument
@click.option("--dry-run", is_flag=True, help="Only list the changes.")
@click.option("--files-only", is_flag=True, help="Leave the run as it is.")
@click.option("--state-only", is_flag=True, help="Leave the files as they are.")
@click.option("--everything", is_flag=True, help="Also take back what the run did not change.")
async def restore(cli: Invocation, id: str, dry_run: bool, **scope: bool) -> None:
    """Put the files and the run back."""
    at_most_one(files_only=scope["files_only"], state_only=scope["state_only"])
    async with cli.open(create=False) as project:
        with snapshot_progress(cli, project):
            restored = await project.checkpoints.restore(id, dry_run=dry_run, **scope)
        status = project.summary(restored.session_id).status if restored.session_id else None
    cli.show(restored, partial(views.restored, cli, status=status, flags=flags_of(scope)))


@checkpoint.command
@_id_argument
@click.option("--into", type=FOLDER, metavar="DIR", help="By default a new one beside the project.")
async def fork(cli: Invocation, id: str, into: str | None) -> None:
    """Make a new run from a checkpoint, in a folder of its own."""
    async with cli.open(create=False) as project:
        forked = await project.checkpoints.fork(id, into)
    cli.root = forked.directory
    cli.show(forked, partial(views.forked, cli))


@checkpoint.command
@_id_argument
async def delete(cli: Invocation, id: str) -> None:
    """Delete a checkpoint."""
    async with cli.open(create=False) as project:
        cli.show(await project.checkpoints.delete(id), views.pruned)


@checkpoint.command
@click.option(
    "--force", is_flag=True, help="Also delete old runs with unpulled work or kept files."
)
async def prune(cli: Invocation, force: bool) -> None:
    """Apply retention now, and give back unused space."""
    async with cli.open(create=False) as project:
        cli.show(await project.checkpoints.prune(force=force), views.pruned)


@checkpoint.command
@click.option("--repair", is_flag=True, help="First store the checkout's files anew.")
async def verify(cli: Invocation, repair: bool) -> int:
    """Check every log, checkpoint and stored file."""
    async with cli.open(create=repair) as project:
        with snapshot_progress(cli, project):
            result = await project.checkpoints.verify(repair=repair)
    cli.show(result, partial(views.verification, cli, repair=repair))
    return 0 if result.ok else 1


@checkpoint.command
@_id_argument
@click.option(
    "-o", "--output", "path", type=FILE, metavar="FILE", help="By default standard output."
)
async def export(cli: Invocation, id: str, path: str | None) -> None:
    """Write a checkpoint's document."""
    async with cli.open(create=False) as project:
        document = await project.checkpoints.export(id)
    text = json_text(document, indent=2)
    if path is None:
        cli.show(document, lambda _: [text])
        return
    try:
        Path(path).write_text(f"{text}\n")
    except OSError as error:
        message = f"Cannot write {path}: {error.strerror}."
        raise BadInput("INVALID_ARGUMENT", message, "Name another file.") from error
    cli.show(document, lambda _: [f"Wrote {document.checkpoint_id} to {path}."])


@checkpoint.command("import")
@click.argument("file", type=FILE, help="An exported document; - is standard input.")
async def import_(cli: Invocation, file: str) -> None:
    """Read an exported document."""
    text = cli.read(file)
    async with cli.open() as project:
        document = await project.checkpoints.import_(text)
    cli.show(document, lambda _: [f"Imported {document.checkpoint_id}. It has no files."])

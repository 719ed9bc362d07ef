"""Checkpoints."""

from msgspec import structs

from elsabro.model.checkpoints import (
    CheckpointDocument,
    CheckpointSummary,
    Difference,
    Forked,
    Patch,
    Restored,
)
from elsabro.model.errors import BadInput
from elsabro.model.values import Config
from elsabro.web.endpoint import Name, Page
from elsabro.web.site import Site


class ListedCheckpoint(CheckpointSummary, frozen=True, kw_only=True):
    run_title: str | None


class CheckpointsQuery(Page, frozen=True):
    run: str | None = None


class SaveRequest(Config, frozen=True):
    name: Name | None = None
    run: str | None = None


class DiffQuery(Config, frozen=True):
    to: str | None = None


class PatchQuery(DiffQuery, frozen=True, kw_only=True):
    path: str


class RestoreRequest(Config, frozen=True):
    dry_run: bool = False
    files_only: bool = False
    state_only: bool = False
    everything: bool = False
    """Also take back the changes that the run did not make."""


class ForkRequest(Config, frozen=True):
    into: Name | None = None


async def list_checkpoints(site: Site, query: CheckpointsQuery) -> list[ListedCheckpoint]:
    """Newest first, of one run or of all."""
    found = await site.project.checkpoints.list(query.run, limit=query.limit, offset=query.offset)
    return [
        ListedCheckpoint(
            **structs.asdict(each),
            run_title=each.session_id and site.name_of(each.session_id).title,
        )
        for each in found
    ]


async def save_checkpoint(site: Site, body: SaveRequest) -> CheckpointDocument:
    """Save the files and state of `run`, or else the checkout."""
    return await site.current().checkpoints.save(body.name, run=body.run)


async def show_checkpoint(site: Site, id: str) -> CheckpointDocument:
    """A checkpoint, as `elsabro checkpoint show --json` prints it."""
    return await site.project.checkpoints.show(id)


async def diff_checkpoint(site: Site, id: str, query: DiffQuery) -> Difference:
    """What changed from this checkpoint to the checkpoint `to`, or else to the present."""
    return await site.project.checkpoints.diff(id, query.to)


async def show_patch(site: Site, id: str, query: PatchQuery) -> Patch:
    """The same for one file, line by line."""
    for patch in await site.project.checkpoints.patches(id, query.to, paths=[query.path]):
        return patch
    message = f"{query.path} does not differ between the two."
    raise BadInput("NOT_FOUND", message, "Look at the list of changes again.")


async def restore_checkpoint(site: Site, id: str, body: RestoreRequest) -> Restored:
    """Go back to a checkpoint, or with `dryRun` say what that would do."""
    return await site.current().checkpoints.restore(
        id,
        dry_run=body.dry_run,
        files_only=body.files_only,
        state_only=body.state_only,
        everything=body.everything,
    )


async def fork_checkpoint(site: Site, id: str, body: ForkRequest) -> Forked:
    """Make a new run from a checkpoint, with its files in the folder `into`."""
    project = site.current()
    return await project.checkpoints.fork(id, into=project.root / body.into if body.into else None)

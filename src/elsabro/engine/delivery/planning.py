"""Deciding, when a run is created, where it works and where its work goes."""

from typing import TYPE_CHECKING

from elsabro.engine.delivery.to_branch import check_new, default_name, files_of, free_name
from elsabro.engine.run import LiveRun
from elsabro.model.ids import RunId, TreeId
from elsabro.model.status import UNFINISHED
from elsabro.model.workspaces import GitPosition, Placement
from elsabro.store import runs, shared
from elsabro.store.database import Sql
from elsabro.workspace import git

if TYPE_CHECKING:
    from elsabro.engine.runtime import Runtime

_RESERVED = "reserved-branch"


async def begin_from_commit(
    run: LiveRun, placement: Placement, title: str
) -> tuple[TreeId, GitPosition]:
    """For `--branch`: return the files that the run begins with, and its commit and branch.

    Every refusal comes before the first thing is stored.
    """
    runtime, storage = run.runtime, run.storage
    commit = await storage.in_thread(git.resolve, runtime.checkout.path, placement.base or "HEAD")
    name = await _reserve(runtime, run.id, placement.branch, title)
    with storage.in_use():
        like = (await runtime.checkout.scan(run.settings)).tree
        files = await files_of(runtime, run.settings, commit, like)
        storage.keep(run, files)
    return files, GitPosition(commit, name)


async def _reserve(runtime: "Runtime", run: RunId, asked: str | bool, title: str) -> str:
    """A branch is made by its first commit, so until then other runs must be kept off its name."""
    checkout, owner = runtime.checkout.path, runtime.store.owner

    def reserve(db: Sql) -> str:
        kind = f"{_RESERVED} {db.place}"
        reserved = shared.every(db, kind, tuple[RunId, int])
        status = runs.statuses(db, [other for other, _ in reserved.values()])
        for name, (other, creator) in list(reserved.items()):
            if not (status[other] in UNFINISHED if other in status else db.alive(creator)):
                shared.delete(db, kind, name)
                del reserved[name]
        if isinstance(asked, str):
            check_new(checkout, name := asked, frozenset(reserved))
        else:
            name = free_name(checkout, default_name(title), frozenset(reserved))
        shared.put(db, kind, name, (run, owner))
        return name

    return await runtime.store.write(reserve)

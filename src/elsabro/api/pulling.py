"""Looking at a run's changes, and fetching them: `project.diff` and `project.pull`."""

from msgspec import structs

from elsabro.api.checkpoints.files import refuse_if_busy, with_outside_edits
from elsabro.api.checkpoints.points import history_of, settings_for
from elsabro.engine.delivery.to_branch import ResultBranch, check_new, default_name
from elsabro.engine.delivery.to_checkout import CheckoutDelivery
from elsabro.engine.runtime import Runtime
from elsabro.engine.workspaces.stored import StoredWorkspace
from elsabro.model.checkpoints import FileDelta, LeftOut, Pulled
from elsabro.model.errors import BadInput, Conflict
from elsabro.model.ids import TreeId
from elsabro.model.state import RunState
from elsabro.model.status import RunStatus
from elsabro.model.workspaces import ROOT, DeliveryStatus, Diff, GitWork
from elsabro.store import runs
from elsabro.workspace import git, patches
from elsabro.workspace.merge import MergeConflict, Side
from elsabro.workspace.merge.report import describe
from elsabro.workspace.trees import file_delta, shown

_MAX_NAMED = 20


async def diff(runtime: Runtime, state: RunState, key: str | None) -> Diff:
    """The changes of a run, or with `key` those of one of its parallel branches."""
    if not state.placed:
        return Diff([], [])
    storage, settings = runtime.storage, settings_for(runtime, state)
    with storage.in_use():
        workspace = StoredWorkspace(runtime, state, key or ROOT)
        if key and not workspace.build:  # it has been merged since
            return await diff(runtime, state, None)
        if key or state.isolated:
            before = workspace.origin
            after = await workspace.work_in((await workspace.look(settings))[0])
        else:
            history, after = history_of(runtime, state.id), state.trees[None]
            before = await with_outside_edits(runtime, settings, workspace.origin, history, "ours")
            if state.call_in_flight and runtime.store.read(lambda db: runs.get(db, state.id)).here:
                after = (await runtime.checkout.scan(settings, state.first_tree)).tree
        return await storage.in_thread(patches.diff, storage.trees, before, after)


async def notice_edits(runtime: Runtime, state: RunState) -> None:
    """Outdate a stopped run's evidence if a person has edited its workspace, or has committed to
    its branch. Nothing is stored."""
    storage = runtime.storage
    with storage.in_use():
        seen, _ = await StoredWorkspace(runtime, state).look(settings_for(runtime, state))
        if await storage.in_thread(storage.trees.changed_files, state.trees[None], seen):
            state.trees[None] = seen
    has_commits = await storage.in_thread(ResultBranch(runtime, state).has_unseen_edits)
    if has_commits and state.gathered:
        state.gathered = structs.replace(state.gathered, tree=None)


async def delivery_status(runtime: Runtime, state: RunState) -> DeliveryStatus:
    """Compare the files that a run's steps left with its first ones, and with those delivered."""
    workspace, storage = StoredWorkspace(runtime, state), runtime.storage
    with storage.in_use():
        work = await workspace.work_in(state.trees[None])
        if not storage.differ(workspace.origin, work):
            return "unchanged"
        delivery = CheckoutDelivery(runtime, state, workspace.origin, work)
        pending = state.isolated and storage.differ(*await delivery.outstanding())
        return "pending" if pending else "delivered"


class Pull:
    """One pull of an isolated run. It needs neither the run's process nor its workspace."""

    def __init__(self, runtime: Runtime, state: RunState, favour: Side | None) -> None:
        if not state.isolated:
            message = f"{state.id} works in place, so its edits are in the checkout already."
            raise BadInput("NOT_REMOTE", message, f"See them with `elsabro diff {state.id}`.")
        if not state.placed:
            message = f"{state.id} has never started, so it has no work to pull."
            raise Conflict("NO_FILES", message, f"See `elsabro status {state.id}`.")
        self._runtime, self._state, self._favour = runtime, state, favour
        self._storage = runtime.storage
        self._workspace = StoredWorkspace(runtime, state)

    async def _work(self) -> tuple[TreeId, GitWork | None]:
        """Of a run that is at work, only what its finished steps have done."""
        state, workspace = self._state, self._workspace
        if state.status is RunStatus.ACTIVE:
            seen, git_work = state.trees[None], workspace.git_work
        else:
            seen, git_work = await workspace.look(self._runtime.settings_of_run(state))
        return await workspace.work_in(seen), git_work

    async def into_checkout(self, *, again: bool) -> Pulled:
        runtime, storage, origin = self._runtime, self._storage, self._workspace.origin
        refuse_if_busy(runtime)
        with storage.in_use():
            work, git_work = await self._work()
            delivery = CheckoutDelivery(runtime, self._state, origin, work)
            pair = (origin, work) if again else await delivery.outstanding()
            merged = await delivery.merge(*pair, undoable=True, favour=self._favour)
            if not self._favour:
                await self._refuse(
                    merged.conflicts,
                    "this checkout",
                    ", or --branch to leave the checkout as it is",
                )
            changes = await storage.in_thread(storage.trees.diff, merged.ours, merged.result)
            refs = await self._hand_over(git_work, None)
            return Pulled(
                self._state.id, file_delta(changes), self._left_out(work), delivery.undo, None, refs
            )

    async def onto_branch(self, name: str | None) -> Pulled:
        state, storage, origin = self._state, self._storage, self._workspace.origin
        branch = ResultBranch(self._runtime, state)
        with storage.in_use():
            before, (work, git_work) = await branch.tip(), await self._work()
            if name and not (before and before.name == name):
                check_new(self._runtime.checkout.path, name)
            chosen = name or state.branch or state.workspace.branch or default_name(state.title)
            done = await branch.commit(
                chosen, origin, work, git_work, final=True, anew=bool(name), favour=self._favour
            )
            await self._refuse(done.conflicts, f"the branch {state.branch}")
            tip = done.tip
            if tip is None:
                return Pulled(state.id, FileDelta(), self._left_out(work))
            earlier = before.work if before and before.name == tip.name else origin
            changes = await storage.in_thread(storage.trees.diff, earlier, tip.work)
            unfit = [LeftOut(shown(path), "it is in a submodule") for path in done.left_out]
            refs = await self._hand_over(git_work, tip.commit)
            left_out = [*self._left_out(work), *unfit]
            return Pulled(state.id, file_delta(changes), left_out, None, tip.name, refs)

    async def _hand_over(self, work: GitWork | None, delivered: str | None) -> list[str]:
        if work is None:
            return []
        state, checkout = self._state, self._runtime.checkout.path
        return await self._storage.to_the_end(
            lambda: git.hand_over(
                *(self._storage.trees, work, state.workspace.git, checkout, state.id),
                advance=delivered is None,
                delivered=delivered,
                withheld=self._workspace.withheld_packs,
            )
        )

    async def _refuse(
        self, conflicts: list[MergeConflict], other: str, way_round: str = ""
    ) -> None:
        if conflicts:
            paths = ", ".join(shown(conflict.path) for conflict in conflicts[:_MAX_NAMED])
            places = await self._storage.in_thread(describe, self._storage.trees, conflicts)
            raise Conflict(
                "MERGE_CONFLICT",
                f"{self._state.id} and {other} have both changed {paths}. Nothing was written.",
                f"Add --both, --ours or --theirs to decide those places{way_round}.",
                details={"clashes": places},
            )

    def _left_out(self, work: TreeId) -> list[LeftOut]:
        snapshot = self._storage.trees.snapshot
        known = set(snapshot(self._workspace.origin).excluded)
        return [LeftOut(shown(e[0]), e[1]) for e in snapshot(work).excluded if e not in known]

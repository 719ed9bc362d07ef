"""Asking a person about a merge conflict, and doing as they say."""

from pathlib import Path
from typing import NamedTuple, cast

from msgspec.structs import replace

from elsabro import durable
from elsabro.durable import Container
from elsabro.engine.questions import ask
from elsabro.engine.run import LiveRun
from elsabro.engine.scope import current
from elsabro.engine.steps import gates
from elsabro.engine.workspaces.branches import Branch
from elsabro.engine.workspaces.workspace import Workspace
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.ids import CheckpointId, TreeId
from elsabro.model.interrupts import Answer, Display, Option, Question
from elsabro.model.keys import is_inside, parent_of
from elsabro.model.text import outline_text
from elsabro.model.time import Duration
from elsabro.model.values import Json
from elsabro.model.workspaces import ROOT
from elsabro.workspace.merge import MergeConflict, Side
from elsabro.workspace.merge.report import describe
from elsabro.workspace.merge.text import has_markers
from elsabro.workspace.trees import Trees, is_leaf, shown

_DEFAULT_AGENT = "elsabro-executor"
_PROMPT = """\
Two sets of changes were made to these files at the same time. They have been merged, but for the \
places below, where they clash. At each of those the files now hold `ours`. `theirs` is the other \
change, which is missing, and `base` is what both started from.

Edit the files so that each place does what both sides meant it to. Change nothing else, and write \
no conflict markers. Then say in a sentence what you did.

{places}
"""


class Sides(NamedTuple):
    """The two sides of a merge, as a person knows them."""

    workspace: Workspace
    ours: str
    theirs: str
    offers_branch: bool = False
    """True if the work can become a git branch instead."""
    folder: Path | None = None
    """Where `ours` is, for a person who wants to edit it."""


class Unmerged(NamedTuple):
    """The trees of a merge that a conflict stopped. Journals hold it as a list."""

    base: TreeId
    ours: TreeId
    theirs: TreeId
    checkpoint: CheckpointId | None = None
    """Holds the work of `theirs`, if that was saved just now."""


async def resolve_conflict(sides: Sides, unmerged: Unmerged) -> tuple[Answer, TreeId]:
    """Return the answer, and `ours` merged with `theirs` as it says. `abort` does not return."""
    run, trees = sides.workspace.run, unmerged[:3]
    kept, conflicts = await _merged(run, *trees, "ours")
    places = await run.storage.in_thread(describe, run.storage.trees, conflicts)
    # A conflict with a person's own edits is theirs to decide.
    errors, unattended = None, None if sides.workspace.key == ROOT else "agent"
    while True:
        question = _question(sides, unmerged, conflicts, places, errors)
        answer, unattended = await ask(replace(question, unattended=unattended), about=trees), None
        if answer.response == "abort":
            await gates.obey(answer)
        if answer.response in ("theirs", "both"):
            return answer, (await _merged(run, *trees, cast(Side, answer.response)))[0]
        if answer.response != "agent":
            return answer, kept
        try:
            return answer, await _ask_agent(sides.workspace, kept, conflicts, places)
        except StoreError:
            raise
        except ElsabroError as error:
            errors = [f"The agent did not resolve it. {error.code}: {error.message}"]
        except gates.Skipped:
            errors = None


async def _merged(
    run: LiveRun, base: TreeId, ours: TreeId, theirs: TreeId, favour: Side
) -> tuple[TreeId, list[MergeConflict]]:
    tree, conflicts = await run.storage.merge(run.settings, base, ours, theirs, favour)
    run.storage.keep(run, tree)
    return tree, conflicts


def _question(
    sides: Sides,
    unmerged: Unmerged,
    conflicts: list[MergeConflict],
    places: Json,
    errors: list[str] | None,
) -> Question:
    """Word the question about a conflict.

    The answers that drop no work come first, and the first is suggested.
    """
    ours, theirs = sides.ours, sides.theirs
    saved = f", which is saved in {unmerged.checkpoint}" if unmerged.checkpoint else ""
    can_keep_both = all(conflict.can_keep_both for conflict in conflicts)
    labels = {
        "branch": sides.offers_branch
        and f"Leave {ours} as it is, and put the work on a git branch",
        "agent": f"Have {_resolver(sides.workspace)} resolve them",
        "both": can_keep_both and "Keep the lines of both sides, ours first",
        "manual": f"Merge the rest, and pause while I edit {sides.folder or ours}",
        "ours": f"Keep these places as {ours} has them",
        "theirs": f"Take these places from {theirs}",
        "abort": "End the run, and merge none of it",
    }
    first, *others = (Option(id=id, label=label) for id, label in labels.items() if label)
    return Question(
        type="decision",
        trigger="merge_clash",
        timeout=Duration(0),
        display=Display(
            title=f"The edits of {theirs} conflict with others",
            content=f"`ours` is {ours}. `theirs` is the work of {theirs}{saved}. The answer is for"
            " these places alone: the rest merges by itself.",
            data=places,
            files=list(dict.fromkeys(shown(conflict.path) for conflict in conflicts)),
            errors=errors,
        ),
        options=[replace(first, recommended=True), *others],
    )


def _resolver(workspace: Workspace) -> str:
    """The writing agent that last worked in the workspace."""
    state, scope = workspace.run.state, parent_of(workspace.key)
    for step in reversed(state.steps.values()):
        spec = state.agents.get(step.agent or "")
        if step.agent and spec and spec.access != "read" and is_inside(step.key, scope):
            return step.agent
    return _DEFAULT_AGENT


async def _ask_agent(
    workspace: Workspace, start: TreeId, conflicts: list[MergeConflict], places: Json
) -> TreeId:
    """Have an agent resolve conflicts, in a workspace of its own, so that its failure changes
    nothing."""
    from elsabro.engine.calls import Call, call_agent

    run, agent = workspace.run, _resolver(workspace)
    with Container("resolve", "agent", node=f"resolve {workspace.name}", agent=agent) as step:
        scope = current()
        branch = Branch(scope, start)
        scope.options = replace(scope.options, folder=branch, irreversible=False)

        async def collect() -> TreeId:
            await branch.enter()
            work = await branch.workspace.work()
            await run.storage.in_thread(_check, run.storage.trees, conflicts, start, work)
            return work

        try:
            branch.isolate()
            prompt = _PROMPT.format(places=outline_text(places))
            step.output = (await call_agent(Call(agent=agent, prompt=prompt))).output
            resolved: TreeId = await durable.step("collect", start, collect)
            if branch.is_open:
                await branch.workspace.close_merged(resolved)
            return resolved
        except BaseException:
            await branch.abandon()
            raise


def _check(trees: Trees, conflicts: list[MergeConflict], start: TreeId, work: TreeId) -> None:
    """Refuse what is no resolution. Only a person may choose to drop one side whole."""
    if not trees.changed_files(start, work):
        message = "It changed nothing, which would drop `theirs` at these places."
        raise ElsabroError("INVALID_OUTPUT", message, "Choose again.")
    for conflict in conflicts:
        entries = (trees.entry(work, conflict.path), conflict.ours, conflict.theirs)
        now, *before = (e and is_leaf(e) and has_markers(trees.read(e)) for e in entries)
        if now and not any(before):
            message = f"It left conflict markers in {shown(conflict.path)}."
            raise ElsabroError("INVALID_OUTPUT", message, "Choose again.")

"""Asking a person about a clash, and doing as they say."""

from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from elsabro.engine import gates
from elsabro.engine.isolation.branch import Branch
from elsabro.engine.questions import ask
from elsabro.engine.run import LiveRun
from elsabro.engine.steps import Container, record
from elsabro.model.errors import ElsabroError, StoreError
from elsabro.model.ids import CheckpointId, TreeId
from elsabro.model.interrupts import Answer, Display, Option, Question
from elsabro.model.text import outline_text
from elsabro.model.time import Duration
from elsabro.model.values import Json
from elsabro.workspace.merge import MergeConflict, Side, merge_trees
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


class Dispute(NamedTuple):
    base: TreeId
    ours: TreeId
    theirs: TreeId
    checkpoint: CheckpointId | None
    """Of the branch's work, if it was saved just now."""


async def settle(branch: Branch, dispute: Dispute) -> tuple[Answer, TreeId]:
    """The answer, and `ours` merged with `theirs` as it says. `abort` does not return."""
    run, sides = branch.scope.run, dispute[:3]
    kept, clashes = await _merged(run, *sides, "ours")
    with run.busy():
        places = await run.folder.storage.in_thread(describe, run.folder.storage.trees, clashes)
    errors = None
    while True:
        answer = await ask(_question(branch, dispute, clashes, places, errors), about=sides)
        if answer.response == "abort":
            await gates.obey(answer)
        if answer.response == "theirs":
            return answer, (await _merged(run, *sides, "theirs"))[0]
        if answer.response != "agent":
            return answer, kept
        try:
            return answer, await _resolve(branch, kept, clashes, places)
        except StoreError:
            raise
        except ElsabroError as error:
            errors = [f"The agent did not resolve it. {error.code}: {error.message}"]
        except gates.Skipped:
            errors = None


async def _merged(
    run: LiveRun, base: TreeId, ours: TreeId, theirs: TreeId, favour: Side
) -> tuple[TreeId, list[MergeConflict]]:
    storage, compress = run.folder.storage, run.settings.checkpointing.storage.compression
    merge = partial(merge_trees, storage.trees, base, ours, theirs, favour, compress=compress)
    with run.busy():
        tree, clashes = await storage.in_thread(merge)
    storage.keep(run, tree)
    return tree, clashes


def _question(
    branch: Branch,
    dispute: Dispute,
    clashes: list[MergeConflict],
    places: Json,
    errors: list[str] | None,
) -> Question:
    name, nested = branch.copy.name, branch.parent.path != branch.scope.run.folder.path
    home = f"the copy in {branch.parent.path}" if nested else "the workspace"
    saved = f", which is saved in {dispute.checkpoint}" if dispute.checkpoint else ""
    labels = {
        "ours": f"Keep these places as {home} has them",
        "theirs": f"Take these places from {name}",
        "agent": f"Have {_resolver(branch)} resolve them",
        "manual": f"Merge the rest, and pause while I edit {home}",
        "abort": "End the run, and merge none of it",
    }
    return Question(
        type="decision",
        trigger="merge_clash",
        timeout=Duration(0),
        display=Display(
            title=f"The edits of {name} clash with others",
            content=f"`ours` is {home}. `theirs` is the work of {name}{saved}. The answer is for"
            " these places alone: the rest merges by itself.",
            data=places,
            files=list(dict.fromkeys(shown(clash.path) for clash in clashes)),
            errors=errors,
        ),
        options=[Option(id=id, label=label) for id, label in labels.items()],
    )


def _resolver(branch: Branch) -> str:
    """The writing agent that last did its work in the branch."""
    state, prefix = branch.scope.run.state, f"{branch.scope.key}/"
    for step in reversed(state.steps.values()):
        spec = state.agents.get(step.agent or "")
        if step.agent and spec and spec.access != "read" and step.key.startswith(prefix):
            return step.agent
    return _DEFAULT_AGENT


async def _resolve(
    branch: Branch, start: TreeId, clashes: list[MergeConflict], places: Json
) -> TreeId:
    """The agent works in a copy of its own, so that one that fails has changed nothing."""
    from elsabro.engine.calls import Call, call_agent

    run, agent, storage = branch.scope.run, _resolver(branch), branch.scope.run.folder.storage
    with Container("resolve", "agent", node=f"resolve {branch.copy.name}", agent=agent) as step:
        desk = Branch(step.scope, start)
        step.scope.setting = replace(step.scope.setting, folder=desk, irreversible=False)

        async def collect() -> TreeId:
            await desk.enter()
            work, _ = await desk.copy.work()
            await storage.in_thread(_refuse_markers, storage.trees, clashes, work)
            return (await _merged(run, desk.copy.base or start, start, work, "theirs"))[0]

        try:
            desk.isolate()
            prompt = _PROMPT.format(places=outline_text(places))
            step.output = (await call_agent(Call(agent=agent, prompt=prompt))).output
            resolved: TreeId = await record("collect", start, collect)
            if desk.is_open:
                await desk.enter()
                with run.busy():
                    await desk.copy.close((await desk.copy.work())[0])
            return resolved
        except BaseException:
            await desk.abandon()
            raise


def _refuse_markers(trees: Trees, clashes: list[MergeConflict], work: TreeId) -> None:
    for clash in clashes:
        entries = (trees.entry(work, clash.path), clash.ours, clash.theirs)
        now, *before = (e and is_leaf(e) and has_markers(trees.read(e)) for e in entries)
        if now and not any(before):
            message = f"It left conflict markers in {shown(clash.path)}."
            raise ElsabroError("INVALID_OUTPUT", message, "Choose again.")

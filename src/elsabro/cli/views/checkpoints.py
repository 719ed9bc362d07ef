"""Rendering checkpoints, their differences, and the results of commands on them."""

from collections.abc import Callable, Iterator, Sequence

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, ago, brief, byte_size, plural, status_word, styled, table
from elsabro.cli.output import json_text
from elsabro.cli.views.changes import left_out_lines, patch_lines, truncated
from elsabro.model import checkpoints as model
from elsabro.model.status import RunStatus
from elsabro.model.values import Json


def saved(cli: Invocation, document: model.CheckpointDocument) -> Iterator[Line]:
    state = f" and the state of {document.session_id}" if document.session_id else ""
    files = plural(document.workspace.files, "file")
    yield ["Saved ", styled(document.checkpoint_id, "bold"), f": {files}{state}."]
    yield from left_out_lines("Not covered", document.workspace.excluded)
    yield cli.suggest("Come back to it with", "checkpoint", "restore", document.checkpoint_id)


def listing(
    cli: Invocation,
    page: Sequence[model.CheckpointSummary],
    offset: int,
    more: bool,
    title_of: Callable[[str | None], str],
) -> Iterator[Line]:
    if not (page or more):
        yield cli.suggest("There are no checkpoints to list. Take one with", "checkpoint", "save")
    rows = [
        (
            c.checkpoint_id,
            ago(c.created_at),
            c.event,
            c.name,
            c.phase,
            c.session_id,
            status_word(c.status),
            title_of(c.session_id),
        )
        for c in page
    ]
    yield from table(("id", "taken", "event", "name", "phase", "run", "status", "title"), rows)
    if more:
        yield styled(f"There are more: see them with --offset {offset + len(page)}.", "dim")


def document(shown: model.CheckpointDocument) -> Iterator[Line]:
    execution, memory = shown.execution, shown.state.memory
    yield [styled(shown.checkpoint_id, "bold"), f"  {shown.name or ''}".rstrip()]
    facts = {
        "taken": f"{shown.created_at:%Y-%m-%d %H:%M:%S %Z} ({ago(shown.created_at)})",
        "event": shown.event,
        "run": shown.session_id,
        "status": status_word(execution.status),
        "phase": execution.current_phase,
        "wave": execution.total_waves and f"{execution.current_wave} of {execution.total_waves}",
        "progress": shown.session_id and f"{execution.progress:.0%}",
        "files": f"{shown.workspace.files:,}",
    }
    yield from table((), [(styled(name, "dim"), fact) for name, fact in facts.items() if fact])
    nodes = [
        (
            node.get("id"),
            node.get("type"),
            status_word(str(node.get("status"))),
            _output(shown, node),
        )
        for node in shown.graph.nodes
    ]
    variables = [(name, _value(value)) for name, value in shown.state.variables.items()]
    for headings, rows in (
        (("node", "type", "status", "output"), nodes),
        (("variable", "value"), variables),
    ):
        if rows:
            yield ""
            yield from table(headings, rows)
    if isinstance(changed := memory.get("artifacts"), list) and changed:
        yield "\nChanged since the run began:"
        yield from truncated([f"  {path}" for path in changed])
    yield from left_out_lines("\nNot covered", shown.workspace.excluded)


def _output(shown: model.CheckpointDocument, node: dict[str, Json]) -> str:
    output = shown.state.outputs.get(str(node.get("id")))
    return "" if output is None else _value(output)


def _value(value: Json) -> str:
    return brief(value if isinstance(value, str) else json_text(value, indent=0), 60)


def difference(found: model.Difference, patches: Sequence[model.Patch]) -> Iterator[Line]:
    lines = [
        line for delta in (found.execution, found.graph, found.state) for line in _delta(delta)
    ]
    if lines:
        yield from (styled("--- a (the run)", "bold"), styled("+++ b (the run)", "bold"), *lines)
    for patch in patches:
        yield from patch_lines(patch.text)
    if not (lines or patches):
        yield "No differences."


def _delta(delta: model.Delta) -> Iterator[Line]:
    before = delta.removed | {key: change["from"] for key, change in delta.changed.items()}
    after = delta.added | {key: change["to"] for key, change in delta.changed.items()}
    for key in before | after:
        for sign, colour, side in (("-", "red", before), ("+", "green", after)):
            if key in side and not key.startswith(("memory.", "edges.")):
                value = side[key].get("status") if key.startswith("nodes.") else side[key]
                yield styled(f"{sign}{key}: {_value(value)}", colour)


def restored(
    cli: Invocation, result: model.Restored, status: str | None, flags: Sequence[str]
) -> Iterator[Line]:
    """Render a restore. `status` is its run's afterwards, and `flags` are those it was given."""
    listed = iter if result.dry_run else truncated
    changes, in_checkout = _file_changes(result.files), _file_changes(result.checkout)
    what = plural(len(changes), "file") + " of the run's workspace" * (changes != in_checkout)
    if result.dry_run:
        yield f"Restoring {result.checkpoint_id} would change {what}."
    else:
        yield ["Restored ", styled(result.checkpoint_id, "bold"), f": {what} changed."]
    yield from listed(changes)
    if changes != in_checkout:
        yield "In your checkout:" if in_checkout else "Your checkout stays as it is."
        yield from listed(in_checkout)
    if result.kept:
        yield "These keep the edits that were made outside the run's steps:"
        yield from listed([f"  {path}" for path in result.kept])
    yield from left_out_lines("Left as they are", result.spared)
    if result.not_undone:
        steps = ", ".join(result.not_undone)
        yield styled(f"No restore undoes these destructive steps: {steps}.", "yellow")
    if moved := result.head_moved:
        then, now = ((commit or "no commit")[:12] for commit in (moved.then, moved.now))
        yield styled(
            f"Git's HEAD has moved since, from {then} to {now}, and stays there.", "yellow"
        )
    run, restore = result.session_id, ("checkpoint", "restore")
    if result.dry_run:
        yield from [f"{run} would go back too."] if run else []
        yield cli.suggest("Do it with", *restore, result.checkpoint_id, *flags)
        return
    if run and status == RunStatus.PAUSED:
        yield cli.suggest(f"{run} is PAUSED. Go on with", "resume", run)
    elif run:
        yield f"{run} is {status} again."
    half = [flag for flag in flags if flag == "--state-only"]
    yield cli.suggest("Undo this with", *restore, result.undo_checkpoint_id, *half)


def _file_changes(files: model.FileDelta) -> list[Line]:
    kinds = (
        ("delete", "red", files.removed),
        ("revert", "yellow", files.changed),
        ("create", "green", files.added),
    )
    return [
        ["  ", styled(f"{verb:8}", colour), path] for verb, colour, paths in kinds for path in paths
    ]


def forked(cli: Invocation, result: model.Forked) -> Iterator[Line]:
    yield f"The files of {result.checkpoint_id} are in {result.directory}."
    if result.session_id:
        yield cli.suggest(
            f"{result.session_id} is PAUSED there. Go on with", "resume", result.session_id
        )


def pruned(result: model.Pruned) -> Iterator[Line]:
    ended = f" and {plural(len(result.runs), 'ended run')}" if result.runs else ""
    gone = plural(len(result.checkpoints), "checkpoint")
    yield f"Deleted {gone}{ended}, and gave back {byte_size(result.freed_bytes)}."
    if result.preserved:
        yield "These old runs have unpulled work or kept files, and go only with --force:"
        yield from (f"  {run}" for run in result.preserved)


def verification(cli: Invocation, result: model.Verification, repair: bool) -> Iterator[Line]:
    checked = f"{plural(result.runs, 'run')} and {plural(result.checkpoints, 'checkpoint')}"
    if result.ok:
        yield [styled("All is well", "green"), f" with {checked}."]
        return
    yield [styled(plural(len(result.problems), "problem"), "red"), f" in {checked}:"]
    rows = [(p.checkpoint_id or p.session_id, p.message, p.last_good) for p in result.problems]
    yield from table(("in", "problem", "last good"), rows)
    if not repair:
        yield cli.suggest(
            "Mend files that the checkout still has with", "checkpoint", "verify", "--repair"
        )
    if result.last_good:
        yield cli.suggest(
            "Go to the last good checkpoint with", "checkpoint", "restore", result.last_good
        )

"""Rendering changes to files: patches, their statistics, and what a pull did."""

import shlex
from collections.abc import Iterator, Sequence

from elsabro.cli.invocation import Invocation
from elsabro.cli.lines import Line, plural, styled, table
from elsabro.model.checkpoints import LeftOut, Pulled
from elsabro.model.workspaces import FileChange, Kept

_MAX_PATHS = 40
_HUNK_STYLES = {"+": "green", "-": "red", "@": "cyan", " ": ""}


def patch_lines(patch: str) -> Iterator[Line]:
    """Colour a unified diff of one file, or git's diff of several."""
    in_hunk = False
    for line in patch.removesuffix("\n").split("\n"):
        in_hunk = line.startswith("@@") or (in_hunk and not line.startswith("diff --git "))
        yield styled(line, _HUNK_STYLES.get(line[:1], "dim") if in_hunk else "bold")


def stat_lines(files: Sequence[FileChange]) -> Iterator[Line]:
    """Render each file's counts of added and removed lines, and their totals."""
    rows = [
        (
            styled(file.status, "dim"),
            f"{file.old_path} → {file.path}" if file.old_path else file.path,
            styled(f"+{file.added:,}", "green"),
            styled(f"-{file.removed:,}", "red"),
        )
        for file in files
    ]
    yield from table((), rows)
    added, removed = sum(file.added for file in files), sum(file.removed for file in files)
    yield f"{plural(len(files), 'file')} changed, +{added:,} -{removed:,}."


def pulled(cli: Invocation, result: Pulled) -> Iterator[Line]:
    """Render what a pull did."""
    run, files, branch = result.run_id, result.files, result.branch
    if branch:
        yield f"The work of {run} is {'' if files else 'already '}on the branch {branch}."
    elif files:
        yield f"Merged the work of {run} into your checkout, uncommitted."
    else:
        yield "There is nothing new to merge."
    kinds = ("+", "green", files.added), ("~", "yellow", files.changed), ("-", "red", files.removed)
    yield from truncated(
        [[styled(f"  {sign} ", colour), path] for sign, colour, paths in kinds for path in paths]
    )
    yield from left_out_lines("Left out", result.left_out)
    yield from kept_lines(Kept(refs=result.kept_refs))
    if branch:
        yield how_to_merge(cli, branch)
    elif result.undo_checkpoint_id:
        yield cli.suggest("Undo it with", "checkpoint", "restore", result.undo_checkpoint_id)


def how_to_merge(cli: Invocation, branch: str) -> Line:
    """Suggest the git command that merges a run's branch."""
    root = ["-C", cli.root] if cli.root else []
    return ["Merge it with:\n  ", styled(shlex.join(["git", *root, "merge", branch]), "cyan")]


def kept_lines(kept: Kept) -> Iterator[Line]:
    """Say what was saved beside a run's result, and where."""
    if kept.files:
        yield f"Files that are ignored, or that its result cannot hold, are kept in {kept.folder}:"
        yield from truncated([f"  {path}" for path in kept.files])
    if kept.refs:
        yield "Other commits, branches and stashes of the run are kept as these git refs:"
        yield from truncated([f"  {ref}" for ref in kept.refs])
    if kept.reverted:
        yield f"It took back your uncommitted edits to these files. Yours are in {kept.folder}:"
        yield from truncated([f"  {path}" for path in kept.reverted])
    if kept.replaced:
        yield f"It replaced files that no checkpoint can hold. The old ones are in {kept.folder}:"
        yield from truncated([f"  {path}" for path in kept.replaced])
    if kept.not_deleted:
        yield "It deleted these files, which are very large or in a submodule. You still have them:"
        yield from truncated([f"  {path}" for path in kept.not_deleted])


def left_out_lines(heading: str, paths: Sequence[LeftOut]) -> Iterator[Line]:
    """List paths that no snapshot holds, each with the reason. Without any, render nothing."""
    if paths:
        yield f"{heading}:"
        yield from truncated(
            [[f"  {one.path}", styled(f"  ({one.reason})", "dim")] for one in paths]
        )


def truncated(lines: Sequence[Line]) -> Iterator[Line]:
    """Render the start of a long list, and how much is left out."""
    yield from lines[:_MAX_PATHS]
    if len(lines) > _MAX_PATHS:
        yield styled(f"  and {len(lines) - _MAX_PATHS:,} more", "dim")

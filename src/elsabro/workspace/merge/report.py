"""Merge conflicts as a person, or an agent, reads them."""

from collections.abc import Iterator, Sequence

from elsabro.workspace.merge.conflict import MergeConflict
from elsabro.workspace.merge.text import is_binary
from elsabro.workspace.trees import Entry, Trees, shown

_MAX_CHARACTERS = 20_000
_MAX_PLACES = 200


def describe(trees: Trees, conflicts: Sequence[MergeConflict]) -> list[dict[str, str | int]]:
    """Each place in conflict, with both sides as text. What is very long is cut, and says so."""
    places = [place for conflict in conflicts for place in _places(trees, conflict)]
    if len(places) > _MAX_PLACES:
        places[_MAX_PLACES:] = [{"more": f"{len(places) - _MAX_PLACES} places are not shown"}]
    return places


def _places(trees: Trees, conflict: MergeConflict) -> Iterator[dict[str, str | int]]:
    file = shown(conflict.path)
    for hunk in conflict.hunks:
        base, ours, theirs = map(_text, (hunk.base, hunk.ours, hunk.theirs))
        yield {"file": file, "line": hunk.line, "base": base, "ours": ours, "theirs": theirs}
    if not conflict.hunks:
        ours, theirs = _whole(trees, conflict.ours), _whole(trees, conflict.theirs)
        yield {"file": file, "why": conflict.why, "ours": ours, "theirs": theirs}


def _whole(trees: Trees, entry: Entry | None) -> str:
    if entry is None:
        return "(deleted)"
    if entry.kind == "dir":
        return f"(a folder with {', '.join(map(shown, trees.listing(entry))) or 'nothing'} in it)"
    start = next(trees.pieces(entry))
    if entry.kind == "link":
        return f"(a link to {shown(start)})"
    return f"(binary, {entry.size:,} bytes)" if is_binary(start) else _text(start)


def _text(data: bytes) -> str:
    text = data.decode(errors="backslashreplace").removesuffix("\n").removesuffix("\r")
    if len(text) > _MAX_CHARACTERS:
        return f"{text[:_MAX_CHARACTERS]}\n(and more, which is not shown)"
    return text if data else "(nothing)"

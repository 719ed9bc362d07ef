"""Two trees that grew from one, merged. It reads and writes the store, and no folder."""

import os
from dataclasses import dataclass, field

from msgspec import structs

from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import has_git
from elsabro.workspace.merge.text import Hunk, Side, merge_text
from elsabro.workspace.trees import Content, Entry, Trees, is_leaf


@dataclass(frozen=True, slots=True)
class Clash:
    path: str
    why: str
    ours: Entry | None
    theirs: Entry | None
    hunks: list[Hunk] = field(default_factory=list)
    """Empty when the path clashes as a whole."""


def merge_trees(
    trees: Trees,
    base: TreeId,
    ours: TreeId,
    theirs: TreeId,
    favour: Side = "ours",
    *,
    compress: bool = True,
) -> tuple[TreeId, list[Clash]]:
    """`ours` with all that `theirs` changed, and the clashes, in each of which `favour` won."""
    merge = _Merge(trees, favour)
    merge.folder("", *(trees.snapshot(tree).root for tree in (base, ours, theirs)))
    merged = trees.edit(ours, merge.edits, compress=compress) if merge.edits else ours
    return merged, merge.clashes


class _Merge:
    def __init__(self, trees: Trees, favour: Side) -> None:
        self._trees = trees
        self._favour = favour
        self.edits: dict[str, Entry | Content | None] = {}
        """What turns `ours` into the result."""
        self.clashes: list[Clash] = []

    def folder(self, prefix: str, *sides: Entry | None) -> None:
        base, ours, theirs = map(self._trees.listing, sides)
        for name in sorted(base.keys() | theirs.keys()):
            self._path(prefix + os.fsdecode(name), base.get(name), ours.get(name), theirs.get(name))

    def _path(
        self, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None
    ) -> None:
        if theirs in (base, ours):
            return
        if ours == base:
            self.edits[path] = theirs
        elif not (is_leaf(ours) or is_leaf(theirs)):
            self._folders(path, base, ours, theirs)
        elif ours and theirs and ours.kind == theirs.kind == "file":
            self._files(path, base if base and base.kind == "file" else None, ours, theirs)
        elif ours and theirs:
            links = ours.kind == theirs.kind
            why = "two targets for one link" if links else "two kinds of thing at one path"
            self._whole(Clash(path, why, ours, theirs))
        elif is_leaf(base):
            self._whole(Clash(path, "deleted on one side and changed on the other", ours, theirs))
        elif theirs:  # both removed a folder, and one put a file in its place
            self.edits[path] = theirs

    def _folders(
        self, path: str, base: Entry | None, ours: Entry | None, theirs: Entry | None
    ) -> None:
        """One of the two may be gone: what the other put or changed in it is then weighed alone."""
        if base and ours and theirs and base.mode == ours.mode != theirs.mode:
            self.edits[path] = structs.replace(ours, mode=theirs.mode)
        self.folder(f"{path}/", base, ours, theirs)
        inside = (f"{path}/{os.fsdecode(name)}" for name in self._trees.listing(ours))
        if theirs is None and all(self.edits.get(inner, ours) is None for inner in inside):
            self.edits[path] = None

    def _files(self, path: str, base: Entry | None, ours: Entry, theirs: Entry) -> None:
        mode = self._mode(path, base, ours, theirs)
        if base and ours.id == base.id:
            self.edits[path] = structs.replace(theirs, mode=mode)
        elif theirs.id == ours.id or (base and theirs.id == base.id):
            self.edits[path] = structs.replace(ours, mode=mode)
        else:
            self.edits[path] = self._contents(path, base, ours, theirs, mode)

    def _mode(self, path: str, base: Entry | None, ours: Entry, theirs: Entry) -> int:
        if theirs.mode == ours.mode or (base and theirs.mode == base.mode):
            return ours.mode
        if base and ours.mode == base.mode:
            return theirs.mode
        why = f"two modes: ours is {ours.mode:o}, theirs is {theirs.mode:o}"
        self.clashes.append(Clash(path, why, ours, theirs))
        return self._favoured(ours, theirs).mode

    def _contents(
        self, path: str, base: Entry | None, ours: Entry, theirs: Entry, mode: int
    ) -> Entry | Content:
        old, our, their = (self._trees.read(e) if e else b"" for e in (base, ours, theirs))
        if any(map(is_binary, (old, our, their))):
            why = "a binary file that both changed"
        elif not has_git():
            why = "both changed it, and merging its lines takes git, which is not installed"
        else:
            text, hunks = merge_text(old, our, their, self._favour)
            if hunks:
                why = "both changed these lines" if base else "both added it"
                self.clashes.append(Clash(path, why, ours, theirs, hunks))
            return Content(text, mode)
        self.clashes.append(Clash(path, why, ours, theirs))
        return structs.replace(self._favoured(ours, theirs), mode=mode)

    def _whole(self, clash: Clash) -> None:
        self.clashes.append(clash)
        if self._favour == "theirs":
            self.edits[clash.path] = clash.theirs

    def _favoured(self, ours: Entry, theirs: Entry) -> Entry:
        return ours if self._favour == "ours" else theirs


def is_binary(data: bytes) -> bool:
    return b"\0" in data

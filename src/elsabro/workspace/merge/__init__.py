"""Two trees that grew from one, merged. It reads and writes the store, and changes no folder.

`renames` first gives each file one path in all three trees. Then they are merged path by path, and
a file that both sides changed goes to the driver that `drivers` finds, which is mostly `text`.
"""

import os
import re
from pathlib import Path

from msgspec import structs

from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import has_git
from elsabro.workspace.merge.conflict import MergeConflict, Side
from elsabro.workspace.merge.drivers import CustomDriver, Drivers
from elsabro.workspace.merge.renames import follow_renames
from elsabro.workspace.merge.text import Strategy, is_binary, merge_text
from elsabro.workspace.trees import Content, Entry, Trees, is_leaf

__all__ = ["MergeConflict", "Side", "merge_trees"]

_CHANGELOG = re.compile(
    r"(changelog|changes|news|history)"
    r"([^.]*|.*\.(md|mdx|markdown|rst|txt|text|adoc|asciidoc|org|rdoc|pod|log|old|debian|x|\d.*))",
    re.IGNORECASE,
)
"""The names of changelogs: with no extension, or one of prose, or a version at the end."""


def merge_trees(
    trees: Trees,
    base: TreeId,
    ours: TreeId,
    theirs: TreeId,
    favour: Side = "ours",
    *,
    compress: bool = True,
    repository: Path | None = None,
) -> tuple[TreeId, list[MergeConflict]]:
    """`ours` with all that `theirs` changed, and the conflicts, in each of which `favour` won.

    `repository` is the user's checkout, whose git settings and attributes choose merge drivers
    along with the `.gitattributes` of `ours`. Merging `theirs` into the result adds nothing more.
    """
    merge = _Merge(trees, favour, Drivers(trees, ours, repository))
    base, ours, theirs, conflicts = follow_renames(trees, base, ours, theirs, favour, compress)
    merge.folder("", *(trees.snapshot(tree).root for tree in (base, ours, theirs)))
    merged = trees.edit(ours, merge.edits, compress=compress) if merge.edits else ours
    return merged, conflicts + merge.conflicts


class _Merge:
    def __init__(self, trees: Trees, favour: Side, drivers: Drivers) -> None:
        self._trees = trees
        self._favour = favour
        self._drivers = drivers
        self.edits: dict[str, Entry | Content | None] = {}
        """What turns `ours` into the result."""
        self.conflicts: list[MergeConflict] = []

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
            self._whole(MergeConflict(path, why, ours, theirs))
        elif is_leaf(base):
            self._whole(
                MergeConflict(path, "deleted on one side and changed on the other", ours, theirs)
            )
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
        self.conflicts.append(MergeConflict(path, why, ours, theirs))
        return self._favoured(ours, theirs).mode

    def _contents(
        self, path: str, base: Entry | None, ours: Entry, theirs: Entry, mode: int
    ) -> Entry | Content:
        old, our, their = (self._trees.read(e) if e else b"" for e in (base, ours, theirs))
        driver = self._drivers.of(path) if has_git() else None
        binary = any(map(is_binary, (old, our, their)))
        if isinstance(driver, CustomDriver):
            # A command need not be safe to repeat, so it is not given what is merged already.
            if not binary and merge_text(old, our, their, "both")[0] == our:
                return structs.replace(ours, mode=mode)
            if (merged := driver.merge(old, our, their)) is not None:
                return Content(merged, mode)
            why = f"both changed it, and the merge driver {driver.name} did not merge it"
        elif binary or driver == "binary":
            why = "a binary file that both changed"
        elif driver is None:
            why = "both changed it, and merging its lines takes git, which is not installed"
        else:
            strategy: Strategy = driver
            if driver == "text" and _is_changelog(path, our):
                strategy = "changelog"
            text, hunks = merge_text(old, our, their, self._favour, strategy)
            if hunks:
                why = "both changed these lines" if base else "both added it"
                self.conflicts.append(MergeConflict(path, why, ours, theirs, hunks))
            return Content(text, mode)
        self.conflicts.append(MergeConflict(path, why, ours, theirs))
        return structs.replace(self._favoured(ours, theirs), mode=mode)

    def _whole(self, conflict: MergeConflict) -> None:
        self.conflicts.append(conflict)
        if self._favour == "theirs":
            self.edits[conflict.path] = conflict.theirs

    def _favoured(self, ours: Entry, theirs: Entry) -> Entry:
        return theirs if self._favour == "theirs" else ours


def _is_changelog(path: str, text: bytes) -> bool:
    return bool(_CHANGELOG.fullmatch(path.rpartition("/")[2])) and not text.startswith(b"#!")

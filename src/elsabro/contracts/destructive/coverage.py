"""Which deleted files a checkpoint can bring back."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from elsabro.contracts.destructive.deletions import Deletion


class Coverage:
    """The folders that a command works in.

    `workspace` is the checkout itself, or an isolated folder that shares `links` with it.
    `first_ignored` gives the first ignored file worth keeping at or in some paths of the checkout.
    `writable` has the user's paths that a sandbox opens, or is None if nothing confines the command.
    """

    def __init__(
        self,
        workspace: Path,
        checkout: Path,
        links: Sequence[str],
        first_ignored: Callable[[Iterable[Path]], str | None],
        writable: Sequence[str] | None = None,
    ) -> None:
        self._workspace, self._checkout = workspace, checkout
        self._links = links
        self._first_ignored = first_ignored
        self._writable = writable

    def first_lost(self, deletion: Deletion) -> str | None:
        """Something that the deletion would destroy for good."""
        named = []
        for target in deletion.targets:
            paths = target.paths(deletion.cwd)
            if not self._can_reach(paths):
                continue
            if deletion.recursive:
                trees = [f"{path}/*" for path in paths] if deletion.by_name else paths
                if not (target.is_known and trees and all(map(self._is_in_project, trees))):
                    return target.text
            named += paths
        if deletion.select:
            # A dry run takes time, and in an isolated workspace it has nothing to find.
            if not any(self._in_checkout(path) for path in named):
                return None
            named = named if (selected := deletion.select()) is None else selected
        elif not deletion.recursive:
            named = [path for path in named if not os.path.isdir(path)]
        return self._first_ignored(filter(None, map(self._in_checkout, named)))

    def _can_reach(self, paths: Iterable[str]) -> bool:
        """False if a sandbox keeps the deletion of these paths from all that is the user's."""
        if self._writable is None:
            return True
        for path in paths:
            real = Path(os.path.realpath(path))
            is_own = real.is_relative_to(os.path.realpath(self._workspace))
            overlaps = (
                real.is_relative_to(to) or real in Path(to).parents for to in self._writable
            )
            if self._through_link(path) or (not is_own and any(overlaps)):
                return True
        return False

    def _is_in_project(self, path: str) -> bool:
        """Whether a tree lies among the project's files, and holds neither git nor the store."""
        inner = _beneath(self._workspace, path) or self._through_link(path)
        if inner is None or not inner.parts:
            return False
        return ".git" not in inner.parts and inner.parts[0] != ".planning"

    def _in_checkout(self, path: str) -> Path | None:
        """The path from the top of the checkout, if that is where it really is."""
        if self._workspace == self._checkout:
            return _beneath(self._checkout, path)
        if linked := self._through_link(path):
            return linked
        return None if _beneath(self._workspace, path) else _beneath(self._checkout, path)

    def _through_link(self, path: str) -> Path | None:
        """This goes by the names alone, because the workspace may not have been built yet."""
        inner = Path(os.path.relpath(path, self._workspace))
        for link in map(Path, self._links):
            # Deleting the link itself harms nothing, but with a final slash it is followed.
            if link in inner.parents or (link == inner and path.endswith("/")):
                return inner
        return None


def _beneath(folder: Path, path: str) -> Path | None:
    """`path` from `folder`, if it is in there. Like `rm`, this does not follow a link at the end."""
    parent, name = os.path.split(path)
    real = Path(os.path.normpath(os.path.join(os.path.realpath(parent), name)))
    top = os.path.realpath(folder)
    return real.relative_to(top) if real.is_relative_to(top) else None

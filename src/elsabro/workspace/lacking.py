"""Names the checkout's ignored paths, such as `.env`, that a command may miss in a workspace."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from elsabro.workspace import dependencies, git
from elsabro.workspace.dependencies.search import Includes
from elsabro.workspace.ignore import outward
from elsabro.workspace.trees import shown

ADVICE = "If commands need one, list it in `.worktreeinclude` or in `workspace.include`."

_MAX_NAMED = 10
_OWN_FOLDER = ".planning"


def lacking_in(workspace: Path, checkout: Path, ignore: Sequence[str]) -> list[str]:
    """The ignored paths that the checkout has and this workspace does not."""
    return _lacking(checkout, ignore, lambda path: os.path.lexists(workspace / path))


def never_brought(
    checkout: Path, ignore: Sequence[str], include: Sequence[str], link: Sequence[str]
) -> list[str]:
    """The ignored paths that a new workspace would lack under these settings."""
    includes = Includes(checkout, include)

    def is_brought(path: str) -> bool:
        name = os.fsencode(path)
        is_linked = any(Path(path).is_relative_to(to) for to in link)
        return is_linked or any(map(includes.name, outward(name))) or any(includes.beneath(name))

    return _lacking(checkout, ignore, is_brought)


def listed(paths: Sequence[str]) -> str:
    more = len(paths) - _MAX_NAMED
    return ", ".join(paths[:_MAX_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _lacking(checkout: Path, ignore: Sequence[str], is_brought: Callable[[str], bool]) -> list[str]:
    found = git.ignored_paths(checkout, ignore)
    ignored = [path for path in found if not Path(path).is_relative_to(_OWN_FOLDER)]
    brought = [*filter(is_brought, ignored)]
    return [*map(shown, dependencies.lacking(checkout, [*map(os.fsencode, ignored)], brought))]

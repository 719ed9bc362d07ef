"""All that workspaces need from git, done with git itself. Every function blocks.

Basics       `command` runs git, `discovery` finds a repository, `refs` and `index` ask and edit,
             and `sizes` measures changes
A workspace  `attachment` gives it repositories, by `borrowing`, with `config` and `notes`
Its work     `work` reads and restores it, `packs` carries its objects, `delivery` hands it over,
             and `screening` leaves out the commits that hold a secret
A branch     `reading` makes a tree of a commit and `committing` the reverse, both in a `scratch`
Landing      `landing` puts a branch's change on another branch, and moves that forward

Names are imported on first use, since every run asks for `position` and few need the rest.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from elsabro.workspace.git.attachment import attach, detach
    from elsabro.workspace.git.committing import commit_work
    from elsabro.workspace.git.config import without_planted_programs
    from elsabro.workspace.git.delivery import hand_over, tip_of_work
    from elsabro.workspace.git.discovery import path_in_repository, position
    from elsabro.workspace.git.packs import import_objects
    from elsabro.workspace.git.reading import tree_of_commit
    from elsabro.workspace.git.refs import (
        as_committed,
        branch_tip,
        check_branch_name,
        commit_holds,
        delete_branch,
        has_uncommitted,
        ignored_paths,
        is_ancestor,
        is_checked_out,
        is_free,
        merge_base,
        move_branch,
        resolve,
        slug,
    )
    from elsabro.workspace.git.sizes import diff_sizes
    from elsabro.workspace.git.work import read_work, restore_work

__all__ = [
    "as_committed",
    "attach",
    "branch_tip",
    "check_branch_name",
    "commit_holds",
    "commit_work",
    "delete_branch",
    "detach",
    "diff_sizes",
    "hand_over",
    "has_uncommitted",
    "ignored_paths",
    "import_objects",
    "is_ancestor",
    "is_checked_out",
    "is_free",
    "merge_base",
    "move_branch",
    "path_in_repository",
    "position",
    "read_work",
    "resolve",
    "restore_work",
    "slug",
    "tip_of_work",
    "tree_of_commit",
    "without_planted_programs",
]

_MODULES = (
    "discovery",
    "refs",
    "sizes",
    "packs",
    "work",
    "attachment",
    "delivery",
    "reading",
    "committing",
    "config",
)


if not TYPE_CHECKING:  # or a misspelt name would pass the type check

    def __getattr__(name):
        for module in _MODULES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{module}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

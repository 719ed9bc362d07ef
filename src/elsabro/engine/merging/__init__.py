"""Merging the work of a workspace into the folder that it came from.

merges      the merge itself, which is safe to repeat after a crash
conflicts   asking a person about a conflict
"""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from msgspec.structs import replace

from elsabro.engine.files import watched
from elsabro.engine.scope import current
from elsabro.engine.workspaces.branches import Branch, Isolation

T = TypeVar("T")


async def run_branch(mode: Isolation, work: Callable[[], Awaitable[T]]) -> T:
    """Run `work` in the branch's own scope. What it wrote is merged only if it returns."""
    scope = current()
    if mode == "shared" or not watched(scope.run):
        return await work()
    outer, branch = scope.options, Branch(scope)
    scope.options = replace(outer, folder=branch)
    try:
        if mode == "copy":
            await branch.begin()
        output = await work()
        if branch.is_open:
            from elsabro.engine.merging.merges import merge_branch

            await merge_branch(branch.workspace)
        return output
    except BaseException:
        await branch.abandon()
        raise
    finally:
        scope.options = outer

"""Private copies, in a workspace, of what git ignores and commands need: `.venv`, `node_modules`.

Every function here blocks. One that cannot write its copies raises `OSError`.
"""

from elsabro.workspace.dependencies.carry import carry_back
from elsabro.workspace.dependencies.copies import release, sync
from elsabro.workspace.dependencies.kinds import is_cache, lacking
from elsabro.workspace.dependencies.search import find
from elsabro.workspace.dependencies.variables import environment

__all__ = ["carry_back", "environment", "find", "is_cache", "lacking", "release", "sync"]

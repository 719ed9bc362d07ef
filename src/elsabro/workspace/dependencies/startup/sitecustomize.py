"""Makes a Python that starts in a workspace import the workspace's sources.

An editable install in an environment outside the project names the checkout, in `sys.path` or in
an import hook of its own. This file is on PYTHONPATH in a workspace, so it runs at start-up, after
those, and points them at the workspace. It runs in the user's interpreter, whatever its version,
and so imports nothing of elsabro.
"""

import importlib.machinery
import importlib.util
import os
import sys

TYPE_CHECKING = False  # importing `typing` would slow every start
if TYPE_CHECKING:
    from typing import Any


def _in_workspace(path: str) -> str:
    """The counterpart of a path in the checkout. What is linked in stays as it is."""
    checkout, copy = os.environ.get("ELSABRO_WORKSPACE"), os.environ.get("ELSABRO_COPY")
    real = os.path.realpath(path)
    if not (checkout and copy and (real + os.sep).startswith(checkout + os.sep)):
        return path
    moved = copy + real[len(checkout) :]
    return moved if os.path.exists(moved) and os.path.realpath(moved) != real else path


class _Redirect:
    """Stands before the other import hooks, and moves what they find."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        if path is not None:  # a submodule is looked for beside its package, which has moved
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, None, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if spec.has_location and spec.origin and _in_workspace(spec.origin) != spec.origin:
                return importlib.util.spec_from_file_location(name, _in_workspace(spec.origin))
            return spec
        return None


def _run_the_one_this_hides() -> None:
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _here = os.path.dirname(__file__)
    sys.path[:] = [_in_workspace(entry) for entry in sys.path if entry != _here]
    sys.meta_path.insert(0, _Redirect())
    _run_the_one_this_hides()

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


def _counterpart(path: str) -> str:
    """Where a path in the checkout would be in the workspace. What is linked in stays as it is."""
    checkout, copy = os.environ.get("ELSABRO_WORKSPACE"), os.environ.get("ELSABRO_COPY")
    real = os.path.realpath(path)
    if not (checkout and copy and (real + os.sep).startswith(checkout + os.sep)):
        return path
    moved = copy + real[len(checkout) :]
    return moved if os.path.realpath(moved) != real else path


def _in_workspace(path: str) -> str:
    moved = _counterpart(path)
    return moved if os.path.exists(moved) else path


class _Redirect:
    """Stands before the other import hooks, and moves what they find."""

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            by_hook = finder is not importlib.machinery.PathFinder
            # Without a hook, a submodule is found beside its package, which has moved.
            if spec.has_location and spec.origin and (by_hook or path is None):
                return _moved(spec, by_hook)
            return spec
        return None


def _moved(spec: "Any", by_hook: bool) -> "Any":
    """The workspace's version of a module that was found."""
    moved = _counterpart(spec.origin)
    if moved == spec.origin:
        return spec
    if os.path.exists(moved):
        return importlib.util.spec_from_file_location(spec.name, moved)
    if by_hook and moved.endswith(".py") and not spec.origin.startswith(sys.prefix + os.sep):
        # A step has deleted or renamed it, and tests must not pass on the checkout's.
        raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
    return spec


def _run_the_one_this_hides() -> None:
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _here = os.path.dirname(__file__)
    sys.path[:] = [_in_workspace(entry) for entry in sys.path if entry != _here]
    sys.meta_path.insert(0, _Redirect())
    _run_the_one_this_hides()

"""Tells caches, installed dependencies and editors' files from other ignored paths."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from elsabro.workspace.ignore import Layer, ignores, outward

DEPENDENCY_NAMES = (b".venv", b"node_modules")


def _rules(patterns: bytes) -> list[Layer]:
    return [Layer(b"\n".join(patterns.split()))]


_DEPENDENCIES = _rules(b".venv node_modules __pypackages__ bower_components **/vendor/bundle")
_CACHES = _rules(
    b"""
    .cache .*_cache .*-cache .eslintcache .stylelintcache
    __pycache__ *.pyc *.pyo *.egg-info .eggs .hypothesis .nox .pyre .pytype .tox
    *.tsbuildinfo .npm .pnpm-store .swc .turbo .vite .vite-temp
    **/.angular/cache **/.next/cache **/.nx/cache **/.yarn/cache **/.yarn/install-state.gz
    .ccache .dart_tool .gradle
    """
)
_LITTER = _rules(
    rb"""
    .DS_Store ._* Thumbs.db desktop.ini .directory
    .idea .vscode .vs .zed .fleet .history .ipynb_checkpoints *.iml *.sublime-workspace
    *~ .*.sw? \#*# .#* *.bak *.orig *.rej
    """
)
_SETTINGS_FILE = re.compile(r"(^|/)\.env[^/]*$|\.env$")


def is_cache(folder: Path, path: str) -> bool:
    """Whether a path in `folder` is, or lies in, a cache or installed dependencies.

    Tools make those again when they are missing, so they need not be kept.
    """
    name = os.fsencode(path)
    return _is_tool_cache(folder, name) or _dependency_around(folder, name) is not None


def lacking(source: Path, ignored: Sequence[bytes], brought: Sequence[str]) -> list[str]:
    """The ignored paths of `source` that are not `brought`, and that a command might miss.

    Files such as `.env` come first, and then the paths nearest the top.
    """
    present = set(map(os.fsencode, brought))
    missing = {
        os.fsdecode(_dependency_around(source, path) or path)
        for path in ignored
        if present.isdisjoint(outward(path))
        and not ignores(_LITTER, path, True)
        and not ignores(_CACHES, path, True)
        # uv marks its environments as caches, but a command misses them all the same.
        and (_dependency_around(source, path) or not _is_tool_cache(source, path))
    }
    return sorted(missing, key=lambda p: (not _SETTINGS_FILE.search(p), p.count("/"), p))


def _is_tool_cache(folder: Path, path: bytes) -> bool:
    return ignores(_CACHES, path, True) or any(
        _holds(folder, outer, b"CACHEDIR.TAG") for outer in outward(path)
    )


def _dependency_around(folder: Path, path: bytes) -> bytes | None:
    """The outermost folder of installed dependencies that is `path` or holds it."""
    for outer in reversed([*outward(path)]):
        if ignores(_DEPENDENCIES, outer, True) or _holds(folder, outer, b"pyvenv.cfg"):
            return outer
    return None


def _holds(folder: Path, path: bytes, name: bytes) -> bool:
    return os.path.isfile(os.path.join(bytes(folder), path, name))

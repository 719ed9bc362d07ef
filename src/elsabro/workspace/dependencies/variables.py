"""The environment variables that keep a workspace's commands from reaching for the checkout."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from elsabro.workspace.dependencies.kinds import DEPENDENCY_NAMES
from elsabro.workspace.dependencies.search import DEFAULT_PATTERNS, Includes
from elsabro.workspace.gitconfig import read_small
from elsabro.workspace.ignore import Layer, ignores, outward
from elsabro.workspace.repository import repository_around, rules_above

_STARTUP = str(Path(__file__).with_name("startup"))
_HOLD_PATHS = (
    "PATH",
    "PYTHONPATH",
    "MYPYPATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "UV_PROJECT",
    "UV_PROJECT_ENVIRONMENT",
    "UV_PYTHON",
    "PIP_PREFIX",
    "PIP_TARGET",
    "PIPENV_PIPFILE",
    "NODE_PATH",
    "npm_config_local_prefix",
    "BUNDLE_GEMFILE",
    "BUNDLE_PATH",
    "GEM_HOME",
    "GEM_PATH",
    "RUBYLIB",
    "PERL5LIB",
    "GOBIN",
    "GOWORK",
    "CLASSPATH",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
)
_GIT_PATHS = {
    "GIT_WORK_TREE": "",
    "GIT_DIR": ".git",
    "GIT_COMMON_DIR": ".git",
    "GIT_INDEX_FILE": ".git/index",
    "GIT_OBJECT_DIRECTORY": ".git/objects",
}


def environment(
    checkout: Path, folder: Path, links: Sequence[str], patterns: Sequence[str] = DEFAULT_PATTERNS
) -> dict[str, str]:
    """The variables to set, on top of this process's, for a command in the workspace `folder`.

    The workspace need not exist yet: `patterns`, which is `workspace.include`, tells which ignored
    paths it will have. `links` are the paths that it shares with the checkout.
    """
    counterparts = _Counterparts(checkout, folder, links, patterns)
    env = {name: str(folder / _GIT_PATHS[name]) for name in _GIT_PATHS if name in os.environ}
    for name in _HOLD_PATHS:
        value = os.environ.get(name, "")
        if (moved := os.pathsep.join(map(counterparts.of, value.split(os.pathsep)))) != value:
            env[name] = moved

    inherited = env.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [_STARTUP, inherited]))
    env["ELSABRO_WORKSPACE"], env["ELSABRO_COPY"] = os.path.realpath(checkout), str(folder)

    # `uv run` installs the project, and would point the user's environment at the workspace.
    if ".venv" in links and (checkout / ".venv").exists():
        env["UV_NO_SYNC"] = "1"
    elif os.path.isabs(os.environ.get("UV_PROJECT_ENVIRONMENT", "")):
        env.setdefault("UV_PROJECT_ENVIRONMENT", str(folder / ".venv"))

    # uv and pnpm install hard links into their caches, as they did for the user, so patching a
    # package that a run installed would patch the user's too. On macOS, uv clones.
    if sys.platform != "darwin":
        env["UV_LINK_MODE"] = "copy"
    if (checkout / "pnpm-lock.yaml").exists():
        for prefix in ("npm", "pnpm"):
            env[f"{prefix}_config_package_import_method"] = "clone-or-copy"
    return env


class _Counterparts:
    """Maps paths in the checkout to those that the workspace has, or will have once it is built."""

    def __init__(
        self, checkout: Path, folder: Path, links: Sequence[str], patterns: Sequence[str]
    ) -> None:
        self._checkout = os.path.realpath(bytes(checkout))
        self._folder = bytes(folder)
        self._links = set(map(os.fsencode, links))
        self._includes = Includes(checkout, patterns).layers
        self._inner = {
            os.path.realpath(os.path.join(self._checkout, name)): name for name in DEPENDENCY_NAMES
        } | {self._checkout: b".", bytes(checkout): b"."}

    def of(self, entry: str) -> str:
        """The counterpart of one entry of a search path, or the entry itself if it has none."""
        path = self._relative(os.fsencode(entry)) if os.path.isabs(entry) else None
        if path is None or not self._links.isdisjoint(outward(path)):
            return entry
        moved = os.path.normpath(os.path.join(self._folder, path))
        if os.path.lexists(moved) or ignores(self._includes, path, True) or self._is_source(path):
            return os.fsdecode(moved)
        return entry

    def _relative(self, entry: bytes) -> bytes | None:
        for path in (os.path.normpath(entry), os.path.realpath(entry)):
            for outer in outward(path):
                if outer == self._folder:
                    return None
                if outer in self._inner:
                    return os.path.normpath(self._inner[outer] + path[len(outer) :])
        return None

    def _is_source(self, path: bytes) -> bool:
        """Whether git's rules let the path into the workspace."""
        if path == b".":
            return True
        top, layers = self._checkout, []
        if repository := repository_around(top):
            layers = rules_above(repository, top) or [Layer(repository.excludes())]
        for base in (b"", *(outer + b"/" for outer in reversed([*outward(path)]))):
            layers.append(Layer(read_small(b"%s/%s.gitignore" % (top, base)), base))
        # A virtual environment may hide its entries with a .gitignore of its own.
        return not ignores(layers[:-1], path, True) and not ignores(layers, path + b"/any", False)

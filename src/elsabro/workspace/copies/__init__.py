"""Where a branch's copy of the workspace is kept, and what it has besides the files.

CACHE/elsabro/copies/RUN-DIGEST/DIGEST/stamp         written last and removed first
                                      /files/NAME    named like the workspace
"""

import os
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path, PurePosixPath

import msgspec
import platformdirs
from msgspec import Struct

from elsabro.model.ids import TreeId
from elsabro.model.values import digest
from elsabro.workspace.copies.git import give_git


class Stamp(Struct, frozen=True):
    """Says that a copy was built in full, and all that is needed to save its work."""

    key: str
    name: str
    base: TreeId
    links: list[str]
    edition: str
    """A copy may be worked in again only while its run would write the same edition."""


class Site:
    """The place of one copy, which may not be there."""

    def __init__(self, home: Path, workspace: Path) -> None:
        self.home = home
        self.path = home / "files" / workspace.name
        self._workspace = workspace

    def stamp(self) -> Stamp | None:
        with suppress(OSError, msgspec.DecodeError):
            stamp = msgspec.json.decode((self.home / "stamp").read_bytes(), type=Stamp)
            return stamp if self.path.is_dir() else None
        return None

    def seal(self, stamp: Stamp) -> None:
        (self.home / "stamp").write_bytes(msgspec.json.encode(stamp))

    def clear(self) -> None:
        """Make an empty folder that only its owner can reach."""
        self.remove()
        self.home.mkdir(0o700, parents=True)
        self.path.mkdir(parents=True)

    def furnish(self, links: list[str]) -> None:
        """Add git and the links to a copy that has its files."""
        give_git(self.path, self._workspace, links)
        for link in links:
            source, place = self._workspace / link, self.path / link
            # Beneath a link, the new one would land outside the copy.
            if source.exists() and place.parent.resolve() == place.parent:
                place.parent.mkdir(parents=True, exist_ok=True)
                place.symlink_to(source)

    def environment(self, links: list[str]) -> dict[str, str]:
        """What keeps a process in the copy from reaching for the workspace."""
        paths = [
            str(Path(__file__).parents[1] / "dependencies/startup"),
            os.environ.get("PYTHONPATH"),
        ]
        env = {
            "ELSABRO_WORKSPACE": str(self._workspace),
            "ELSABRO_COPY": str(self.path),
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }
        if ".venv" in links and (self._workspace / ".venv").exists():
            env["UV_NO_SYNC"] = "1"  # or `uv run` would install the copy in the user's environment
        own = {
            "GIT_WORK_TREE": "",
            "GIT_DIR": ".git",
            "GIT_COMMON_DIR": ".git",
            "GIT_INDEX_FILE": ".git/index",
            "GIT_OBJECT_DIRECTORY": ".git/objects",
        }
        return env | {name: str(self.path / own[name]) for name in own.keys() & os.environ.keys()}

    def set_aside(self) -> Path:
        """Move the copy to where nothing will remove it."""
        kept = self.home.parents[2] / "kept"
        kept.mkdir(exist_ok=True)
        return self.path.rename(Path(tempfile.mkdtemp(dir=kept), self.path.name))

    def remove(self) -> None:
        (self.home / "stamp").unlink(missing_ok=True)
        remove_tree(self.home)


class Sites:
    """The places of one run's copies of one workspace."""

    def __init__(self, run_id: str, workspace: Path) -> None:
        cache = platformdirs.user_cache_path("elsabro").resolve()
        if cache.is_relative_to(workspace):  # as some CI systems have it
            cache = workspace.with_name(f".{workspace.name}-elsabro")
        self._folder = cache / "copies" / f"{run_id}-{digest(bytes(workspace))}"
        self._workspace = workspace

    def of(self, key: str) -> Site:
        return Site(self._folder / digest(key), self._workspace)

    def existing(self) -> list[Site]:
        return [Site(home, self._workspace) for home in sorted(self._folder.glob("*"))]

    def tidy(self) -> None:
        with suppress(OSError):  # a copy is still there
            self._folder.rmdir()


def normal_links(given: tuple[str, ...]) -> list[str]:
    return [str(link) for link in dict.fromkeys(map(PurePosixPath, given))]


def boot_id() -> str:
    """A copy is not synced, so what it holds can be trusted only until the machine goes down."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    import psutil

    return str(round(psutil.boot_time()))


def remove_tree(folder: Path) -> None:
    if not folder.exists():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:  # some tools make their folders read-only
        for outer, names, _ in os.walk(folder):
            for inner in (Path(outer, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(folder)

"""Where workspaces lie on the disk, and the pool of idle ones that later runs reuse.

CACHE/elsabro/workspaces/CHECKOUT/RUN[-KEY]/   a site: one workspace, and our notes on it
                                 /idle-*/      a site that no run is using
                                 /tool-caches/ what sandboxed package managers download
SITE/files/NAME     the workspace, named like the checkout
    /stamp          says that it was built in full; written last and removed first
    /idle           in the pool: the tree that it holds

A site's path follows from its run and key, so a replay finds the same one. A site enters and
leaves the pool by being renamed, so two processes never get the same one.
"""

import os
import shutil
import stat
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
import platformdirs
from msgspec import Struct

from elsabro.model.ids import RunId, TreeId
from elsabro.model.values import digest
from elsabro.model.workspaces import ROOT
from elsabro.workspace import git
from elsabro.workspace.untrusted import SITE_MARKER

_MAX_IDLE = 4


class Stamp(Struct, frozen=True):
    """What is needed to go on in a workspace, or to save its work."""

    key: str
    name: str
    base: TreeId
    """The tree that it was built from."""
    links: list[str]
    edition: str
    """A run goes on in the workspace only while its journal gives the same edition."""
    dependencies: list[str] = []
    unversioned: dict[str, int] = {}
    """The paths that it began with and no snapshot holds, each with its time of last change."""
    boot: str | None = ""
    """The boot during which it was last written to, or None if it has been synced since."""

    @property
    def intact(self) -> bool:
        """False if the machine went down while some of its files may have been in memory only."""
        return self.boot in (None, boot_id())


class Site:
    """The place of one workspace, which need not be there."""

    def __init__(self, home: Path, inner: Path) -> None:
        self.home = home
        self.files = home / "files"
        self.path = self.files / inner
        self.scan_memory = home / "scan"
        self.dependency_record = home / "dependencies"

    def strays(self) -> list[str]:
        """What lies in `files` beside the workspace, once git is detached: steps wrote it to `..`."""
        if self.files.is_symlink():  # what lies beyond a link is not ours
            return []
        own = self.path.relative_to(self.files).parts[0]
        return sorted(entry.name for entry in self.files.iterdir() if entry.name != own)

    def stamp(self) -> Stamp | None:
        with suppress(OSError, msgspec.DecodeError):
            stamp = msgspec.json.decode((self.home / "stamp").read_bytes(), type=Stamp)
            return stamp if self.is_there() else None
        return None

    def is_there(self) -> bool:
        """False also if a step has replaced the workspace with a link, which may lead anywhere."""
        real = self.files.resolve() / self.path.relative_to(self.files)
        return self.path.is_dir() and self.path.resolve() == real

    def seal(self, stamp: Stamp, *, sync: bool = False) -> None:
        with (self.home / "draft").open("wb", buffering=0) as draft:
            draft.write(msgspec.json.encode(stamp))
            if sync:
                os.fsync(draft.fileno())
        os.replace(draft.name, self.home / "stamp")

    def unseal(self) -> None:
        (self.home / "stamp").unlink(missing_ok=True)

    def sync(self) -> None:
        """Put the workspace on the disk, so that it can be trusted after a power cut."""
        import ctypes

        descriptor = os.open(self.home, os.O_RDONLY)
        try:
            getattr(ctypes.CDLL(None), "syncfs", lambda _: os.sync())(descriptor)
        finally:
            os.close(descriptor)

    def is_occupied(self) -> bool:
        """True if some process, such as a person's shell, has its current folder in here."""
        import psutil

        folders = (process.info["cwd"] or "" for process in psutil.process_iter(["cwd"]))
        return any(f"{folder}/".startswith(f"{self.home}/") for folder in folders)

    def clear(self) -> None:
        """Make it an empty workspace that only its owner can reach."""
        self.remove()
        self.home.mkdir(0o700, parents=True)
        (self.home / SITE_MARKER).touch()
        self.path.mkdir(parents=True)

    def remove(self) -> None:
        self.unseal()
        remove_tree(self.home)


class Sites:
    """The sites of one checkout, or of one worker, which has no checkout."""

    def __init__(self, folder: Path, checkout: Path | None) -> None:
        self.folder = folder
        self.checkout = checkout
        self.tool_caches = folder / "tool-caches"
        """Where sandboxed package managers and compilers keep their caches."""
        self._inner = git.path_in_repository(checkout) if checkout else Path("workspace")

    @classmethod
    def of_checkout(cls, checkout: Path) -> "Sites":
        cache = _outside(checkout, platformdirs.user_cache_path("elsabro"))
        return cls(cache / "workspaces" / digest(bytes(checkout))[:8], checkout)

    def site(self, run: RunId, key: str) -> Site:
        name = run if key == ROOT else f"{run}-{digest(key)[:10]}"
        return Site(self.folder / name, self._inner)

    def of_run(self, run: RunId) -> list[Site]:
        """The sites that the run has on the disk, its own last."""
        homes = sorted(self.folder.glob(f"{run}*"), reverse=True)
        if self.checkout:  # where store format 1 kept the workspaces of parallel branches
            homes[:0] = self.folder.parent.with_name("copies").glob(
                f"{run}-{digest(bytes(self.checkout))}/*"
            )
        return [Site(home, self._inner) for home in homes]

    def kept_files(self, run: RunId) -> Path:
        """The folder for files of the run that are no part of its result. It is not a cache."""
        data = _outside(self.checkout or self.folder, platformdirs.user_data_path("elsabro"))
        return data / "kept" / f"{run}-{self.folder.name}"

    def take(self, site: Site) -> TreeId | None:
        """Put an idle workspace at `site` and return the tree that it holds, or else an empty one."""
        site.remove()
        for idle in self._idle():
            with suppress(OSError, ValueError):  # another process was quicker
                idle.rename(site.home)
                boot, tree = (site.home / "idle").read_text().split()
                (site.home / "idle").unlink()
                if boot == boot_id() and site.is_there():
                    return TreeId(tree)
            site.remove()
        site.clear()
        return None

    def has_room(self) -> bool:
        return len(self._idle()) < _MAX_IDLE

    def give_back(self, site: Site, tree: TreeId) -> None:
        """Pool a workspace that holds `tree`, its dependencies and nothing else."""
        (site.home / "idle").write_text(f"{boot_id()} {tree}")
        site.home.rename(self.folder / f"idle-{time.time_ns()}-{os.getpid()}")

    def remove_run(self, run: RunId) -> None:
        """Remove all that a deleted run has on the disk."""
        for site in self.of_run(run):
            site.remove()
        remove_tree(self.kept_files(run))

    def remove_idle(self, unused_for: float) -> None:
        """Remove this checkout's workspaces that have been idle for so many seconds."""
        for idle in self._idle():
            if time.time_ns() - int(idle.name.split("-")[1]) >= unused_for * 1e9:
                with suppress(OSError):  # a run has just taken it
                    idle.rename(idle.with_name(f"trash-{idle.name}"))
        for trash in self.folder.glob("trash-*"):
            with suppress(OSError):  # another process is removing it too
                remove_tree(trash)

    def _idle(self) -> list[Path]:
        """Newest first, since that one is likeliest to be like the tree that is wanted."""
        return sorted(self.folder.glob("idle-*"), reverse=True)


def _outside(checkout: Path, folder: Path) -> Path:
    """Some CI systems put the user's folders inside the checkout."""
    folder = folder.resolve()
    inside = folder.is_relative_to(checkout)
    return checkout.with_name(f".{checkout.name}-elsabro") if inside else folder


@cache
def boot_id() -> str:
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    import psutil

    return str(round(psutil.boot_time()))


def remove_tree(path: Path) -> None:
    """Remove a folder, a file or a link, if it is there."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:  # some tools make their folders read-only
        path.chmod(stat.S_IRWXU)
        for outer, names, _ in os.walk(path):
            for inner in (Path(outer, name) for name in names):
                if not inner.is_symlink():
                    inner.chmod(stat.S_IRWXU)
        shutil.rmtree(path)

"""Installs the projects' releases and their test runners in `.tools/verdicts`, once."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path

HOME = Path(__file__).resolve().parents[2] / ".tools" / "verdicts"
_DEBIAN_SUITES = ("bullseye", "bookworm", "trixie")


def run(*argv: object, cwd: Path | None = None) -> str:
    done = subprocess.run(list(map(str, argv)), cwd=cwd, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, argv))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _once(name: str, make: Callable[[Path], Path]) -> Path:
    """The folder `name`. `make` is given a scratch folder, and returns what to keep of it."""
    if not (HOME / name).exists():
        HOME.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=HOME) as scratch:
            make(Path(scratch)).rename(HOME / name)
    return HOME / name


def _unpacked(scratch: Path) -> Path:
    (archive,) = scratch.iterdir()
    run("tar", "-xf", archive, cwd=scratch)
    return next(path for path in scratch.iterdir() if path.is_dir())


def _pip(venv: Path) -> list[object]:
    quiet = ["--quiet", "--disable-pip-version-check"]
    return [sys.executable, "-m", "pip", *quiet, "--python", venv / "bin/python"]


def _venv(folder: Path, *packages: str) -> Path:
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    run(*_pip(folder), "install", *packages)
    return folder


def _builder(scratch: Path) -> Path:
    """pip reads the metadata of each source release that it downloads, and needs these for that."""
    return _venv(scratch / "venv", "setuptools", "wheel")


def from_pypi(name: str, version: str) -> Path:
    def download(scratch: Path) -> Path:
        options = ["--no-deps", "--no-build-isolation", "--no-binary", name]
        run(
            *_pip(_once("builder", _builder)),
            "download",
            *options,
            f"{name}=={version}",
            cwd=scratch,
        )
        return _unpacked(scratch)

    return _once(f"{name}-{version}", download)


def from_npm(name: str, version: str) -> Path:
    def download(scratch: Path) -> Path:
        run("npm", "pack", "--silent", f"{name}@{version}", cwd=scratch)
        return _unpacked(scratch)

    return _once(f"{name}-{version}", download)


def from_debian(package: str, version: str) -> Path:
    """A Go library's source, which Debian ships with its tests."""

    def download(scratch: Path) -> Path:
        run("apt-get", *_apt_options(), "download", f"{package}={version}", cwd=scratch)
        run("dpkg-deb", "--extract", next(scratch.glob("*.deb")), scratch)
        return next(scratch.glob("usr/share/gocode/src/**/go.mod")).parent

    return _once(f"{package}-{version}", download)


@cache
def _apt_options() -> list[str]:
    """Options that show apt several Debian releases on this machine's mirror, and change nothing."""
    targets = ["indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirror = next(uri for uri in run("apt-get", *targets).split() if uri.endswith("/debian/"))
    folder = HOME / "apt"
    (folder / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    key = "[signed-by=/usr/share/keyrings/debian-archive-keyring.gpg]"
    lines = [f"deb {key} {mirror} {suite} main\n" for suite in _DEBIAN_SUITES]
    (folder / "sources.list").write_text("".join(lines))
    options = [
        f"-oDir::Etc::SourceList={folder}/sources.list",
        "-oDir::Etc::SourceParts=-",
        f"-oDir::State::Lists={folder}/lists",
        f"-oDir::Cache={folder}",
        "-oAcquire::Languages=none",
    ]
    run("apt-get", *options, "update")
    return options


def install_pytest(root: Path) -> None:
    """Give a project a `.venv` with pytest, from which its own code can be imported."""
    _venv(root / ".venv", "pytest==8.4.2")
    (next(root.glob(".venv/lib/*/site-packages")) / "project.pth").write_text(f"{root}/src\n")


def install_vitest(root: Path) -> None:
    def install(scratch: Path) -> Path:
        run("npm", "install", "--silent", "--prefix", scratch, "vitest@3.2.4", "vite@6.3.5")
        return scratch / "node_modules"

    shutil.copytree(_once("vitest", install), root / "node_modules", symlinks=True)


def go_folder() -> Path:
    """The folder that holds the `go` program."""
    if found := shutil.which("go"):
        return Path(found).parent
    if not (HOME / "go/bin/go").exists():
        run("micromamba", "create", "-qy", "-p", HOME / "go", "-c", "conda-forge", "go-nocgo=1.26")
    return HOME / "go/bin"

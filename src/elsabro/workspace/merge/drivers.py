"""Merge drivers: how a file's contents are merged, as its `merge` attribute in git says."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Literal

from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import run_git
from elsabro.workspace.gitconfig import read_small
from elsabro.workspace.trees import Trees

_DRIVER_TIMEOUT_SECONDS = 300
_run_as_user = partial(run_git, as_user=True)

BuiltIn = Literal["text", "union", "binary"]


@dataclass(frozen=True, slots=True)
class CustomDriver:
    """A command that the user has set as `merge.NAME.driver`."""

    name: str
    command: str
    folder: Path
    """The top of the repository, which is where git runs it."""
    path: str
    """The file's path from there."""

    def merge(self, base: bytes, ours: bytes, theirs: bytes) -> bytes | None:
        """The merged file, or None if the command reports a conflict, fails or hangs."""
        with tempfile.TemporaryDirectory(prefix="elsabro-merge-") as name:
            files = {letter: Path(name, letter) for letter in "OAB"}
            for file, data in zip(files.values(), (base, ours, theirs), strict=True):
                file.write_bytes(data)
            values = {"P": self.path, "L": 7, "S": "base", "X": "ours", "Y": "theirs", "%": "%"}
            words = {key: shlex.quote(str(value)) for key, value in {**values, **files}.items()}
            command = re.sub("%(.)", lambda match: words.get(match[1], match[0]), self.command)
            succeeded = _run(command, self.folder) and files["A"].is_file()
            return files["A"].read_bytes() if succeeded else None


def _run(command: str, folder: Path) -> bool:
    null = subprocess.DEVNULL
    with subprocess.Popen(
        command,
        shell=True,
        cwd=folder,
        stdin=null,
        stdout=null,
        stderr=null,
        start_new_session=True,
    ) as process:
        try:
            return process.wait(_DRIVER_TIMEOUT_SECONDS) == 0
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return False


@dataclass(frozen=True, slots=True)
class _Checkout:
    top: Path
    git_folder: str
    prefix: PurePosixPath
    """From the top to the folder that the trees are of."""
    settings: dict[str, str]
    """Those that begin with `merge.`."""


class Drivers:
    """Finds the driver of each path from a tree's `.gitattributes`, and the user's repository."""

    def __init__(self, trees: Trees, tree: TreeId, repository: Path | None) -> None:
        self._trees = trees
        self._find = trees.finder(tree)
        self._repository = repository

    def of(self, path: str) -> BuiltIn | CustomDriver:
        checkout = self._checkout
        name = self._attribute(path)
        if checkout:
            if name == "unspecified":
                name = checkout.settings.get("merge.default", name)
            if command := checkout.settings.get(f"merge.{name}.driver"):
                return CustomDriver(name, command, checkout.top, str(checkout.prefix / path))
        if name in ("unset", "binary"):
            return "binary"
        return "union" if name == "union" else "text"

    @cached_property
    def _checkout(self) -> _Checkout | None:
        if self._repository is None:
            return None
        query = ("rev-parse", "--show-toplevel", "--absolute-git-dir", "--show-prefix")
        places = os.fsdecode(_run_as_user(self._repository, *query, highest_exit=128)).split("\n")
        if len(places) < 3:
            return None
        query = ("config", "--null", "--get-regexp", r"^merge\.")
        records = os.fsdecode(_run_as_user(self._repository, *query, highest_exit=1)).split("\0")
        settings = dict(record.partition("\n")[::2] for record in records)
        return _Checkout(Path(places[0]), places[1], PurePosixPath(places[2]), settings)

    def _attribute(self, path: str) -> str:
        """What `git check-attr` says, in a scratch folder with the files that have a say."""
        checkout = self._checkout
        files = self._attribute_files(path)
        if not (checkout or any(files.values())):
            return "unspecified"
        with tempfile.TemporaryDirectory(prefix="elsabro-merge-") as name:
            scratch = Path(name)
            for file, text in files.items():
                (scratch / file).parent.mkdir(parents=True, exist_ok=True)
                (scratch / file).write_bytes(text)
            query = ("check-attr", "-z", "merge", "--")
            if checkout:
                places = (f"--git-dir={checkout.git_folder}", "--work-tree=.")
                answer = _run_as_user(scratch, *places, *query, str(checkout.prefix / path))
            else:
                run_git(scratch, "init", "--quiet", "--template=")
                answer = run_git(scratch, "-c", f"core.attributesFile={os.devnull}", *query, path)
        return os.fsdecode(answer.split(b"\0")[2])

    def _attribute_files(self, path: str) -> dict[PurePosixPath, bytes]:
        """One for each folder around `path`: for a missing one git would read the user's index."""
        checkout, files = self._checkout, {}
        prefix = checkout.prefix if checkout else PurePosixPath()
        for file in (folder / ".gitattributes" for folder in PurePosixPath(path).parents):
            entry = self._find(str(file))
            files[prefix / file] = (
                self._trees.read(entry) if entry and entry.kind == "file" else b""
            )
        if checkout:
            for file in (folder / ".gitattributes" for folder in prefix.parents):
                files[file] = read_small(bytes(checkout.top / file))
        return files

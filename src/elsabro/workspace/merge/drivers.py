"""Merge drivers: how a file's contents are merged, as its `merge` attribute in git says."""

import os
import re
import shlex
import signal
import subprocess
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Literal

from elsabro.model.ids import TreeId
from elsabro.workspace.git.command import Git, run_git
from elsabro.workspace.git.discovery import prefix_of, repository_of
from elsabro.workspace.gitconfig import read_small
from elsabro.workspace.trees import Trees

_DRIVER_TIMEOUT_SECONDS = 300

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
    git: Git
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
                return CustomDriver(name, command, checkout.git.top, str(checkout.prefix / path))
        if name in ("unset", "binary"):
            return "binary"
        return "union" if name == "union" else "text"

    @cached_property
    def _checkout(self) -> _Checkout | None:
        if self._repository is None or (git := repository_of(self._repository)) is None:
            return None
        records = git.records("config", "--null", "--get-regexp", r"^merge\.", highest_exit=1)
        settings = dict(record.partition("\n")[::2] for record in records)
        return _Checkout(git, PurePosixPath(prefix_of(git, self._repository)), settings)

    def _attribute(self, path: str) -> str:
        """What `git check-attr` says, in a scratch folder with the files that have a say."""
        checkout = self._checkout
        files = self._attribute_files(path)
        if not (checkout or files):
            return "unspecified"
        with tempfile.TemporaryDirectory(prefix="elsabro-merge-") as name:
            scratch = Path(name)
            for file, text in files.items():
                (scratch / file).parent.mkdir(parents=True, exist_ok=True)
                (scratch / file).write_bytes(text)
            query = ("check-attr", "-z", "merge", "--")
            if checkout:
                # Without an index, or git would read there the files that the tree lacks.
                git = replace(
                    checkout.git, top=scratch, env={"GIT_INDEX_FILE": f"{name}/.git/none"}
                )
                answer = git.run(*query, str(checkout.prefix / path))
            else:
                run_git(scratch, "init", "--quiet", "--template=")
                answer = run_git(scratch, "-c", f"core.attributesFile={os.devnull}", *query, path)
        return os.fsdecode(answer.split(b"\0")[2])

    def _attribute_files(self, path: str) -> dict[PurePosixPath, bytes]:
        """Those of the folders around `path`: the tree's, and above the tree the checkout's."""
        checkout, files = self._checkout, {}
        prefix = checkout.prefix if checkout else PurePosixPath()
        for file in (folder / ".gitattributes" for folder in PurePosixPath(path).parents):
            if (entry := self._find(str(file))) and entry.kind == "file":
                files[prefix / file] = self._trees.read(entry)
        if checkout:
            for file in (folder / ".gitattributes" for folder in prefix.parents):
                files[file] = read_small(bytes(checkout.git.top / file))
        return files

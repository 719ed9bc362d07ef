"""The temporary folders of confined processes, each of which lasts as long as its process tree."""

import os
from pathlib import Path

from elsabro.processes import sweep


class TemporaryFolders:
    """Those of one owner. Their paths are short, since programs put sockets in them."""

    def __init__(self) -> None:
        parent = os.path.realpath(os.environ.get("TMPDIR") or "/tmp")
        self.prefix = (
            f"{parent if os.path.isdir(parent) else '/tmp'}/elsabro-{os.urandom(4).hex()}-"
        )
        """How their paths begin, by which the watchdog finds them if the owner is killed."""
        self._by_mark: dict[str, Path] = {}

    def make(self, mark: str) -> Path:
        folder = self._by_mark[mark] = Path(self.prefix + os.urandom(4).hex())
        folder.mkdir(0o700)
        return folder

    def remove(self, mark: str) -> None:
        """Remove the folders of the trees that have ended. `mark` is any part of their marks."""
        for whole in list(self._by_mark):
            if mark in whole and (folder := self._by_mark.pop(whole, None)):
                sweep.remove_folder(str(folder))

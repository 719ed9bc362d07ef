"""Real repositories, and workspaces that are attached to them."""

import subprocess
from itertools import count
from pathlib import Path

from elsabro.workspace import git
from elsabro.workspace.scan import Scanner, ScanOptions
from elsabro.workspace.write import write_tree


def sh(folder, script):
    """Run a shell script that must succeed, and return its output without the last newline."""
    done = subprocess.run(
        [
            "sh",
            "-ec",
            f'commit() {{ echo "$1" >"$1"; git add "$1"; git commit -qm "$1"; }}\n{script}',
        ],
        cwd=folder,
        capture_output=True,
        text=True,
        errors="surrogateescape",
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.removesuffix("\n")


def contents(folder):
    """Every file beneath a folder, with its bytes."""
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


class Lab:
    """A store, and a place for repositories and workspaces."""

    def __init__(self, root: Path, trees):
        self.root, self.trees, self._numbers = root, trees, count()

    def repository(self, script="commit a", name="repo", options=""):
        sh(self.root, f"git init -qb main {options} {name}; cd {name}; {script}")
        return self.root / name

    def scan(self, folder):
        return Scanner(self.trees.objects, folder, None).scan(ScanOptions()).tree

    def workspace(self, source, *, start=None, work=None, files=None, hidden=(), remote=False):
        """A new workspace of `source`. Its home is `home_of(folder)`."""
        home = self.root / f"homes/{next(self._numbers)}"
        folder = home / git.path_in_repository(source)
        write_tree(self.trees, files or self.scan(source), folder)
        start = start or git.position(source)
        git.attach(self.trees, home, folder, None if remote else source, start, work, hidden)
        return folder

    def home_of(self, folder):
        return next(home for home in folder.parents if home.parent.name == "homes")

    def work(self, folder, script, previous=None):
        sh(folder, script)
        return git.read_work(self.trees, folder, previous)

    def with_submodule(self):
        self.repository("commit l", "library")
        add = "git -c protocol.file.allow=always submodule -q add ../library lib"
        return self.repository(f"commit a; {add}; git commit -qm lib")

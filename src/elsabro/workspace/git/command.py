"""Running the git program."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from elsabro.model.errors import ElsabroError


def has_git() -> bool:
    return shutil.which("git") is not None


def run_git(
    folder: Path, *words: str, highest_exit: int = 0, stdin: bytes = b"", as_user: bool = False
) -> bytes:
    """Git's output. It reads no settings, and sees no repository, but those of `folder`.

    With `as_user` it reads the user's settings too, and finds a repository around `folder`.
    """
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent),
    }
    if as_user:
        env = {k: v for k, v in os.environ.items() if not re.match("GIT_(?!CONFIG_)", k)}
    identity = ("-c", "user.name=elsabro", "-c", "user.email=elsabro@localhost")
    done = subprocess.run(
        ["git", *identity, *words],
        cwd=folder,
        env=env,
        input=stdin,
        capture_output=True,
        start_new_session=True,  # Ctrl-C is for the run to act on, and no failure of git
    )
    if not 0 <= done.returncode <= highest_exit:
        said = done.stderr.decode(errors="replace").strip()
        hint = "Check that git works and that the disk has room."
        raise ElsabroError("GIT_FAILED", f"`git {' '.join(words)}` failed: {said}", hint)
    return done.stdout


def commit_all(folder: Path, message: str) -> None:
    """Make a folder a repository, with all its files in one commit."""
    run_git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    with (folder / ".git/config").open("a") as config:
        config.write("[core]\n    autocrlf = false\n")
    # One uncompressed pack is several times quicker than a compressed file for each object.
    packed = ("-c", "core.bigFileThreshold=1", "-c", "core.compression=0")
    run_git(folder, *packed, "add", "--all", "--force")
    run_git(folder, "-c", "gc.auto=0", "commit", "--quiet", "--allow-empty", "--message", message)

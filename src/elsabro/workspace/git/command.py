"""Running the git program, either with the user's settings (`Git`) or without (`run_git`)."""

import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Self

from elsabro.model.errors import ElsabroError
from elsabro.workspace.untrusted import NO_FETCHING, run_confined, workspace_around

FALLBACK_IDENTITY = {
    "GIT_AUTHOR_NAME": "elsabro",
    "GIT_AUTHOR_EMAIL": "elsabro@localhost",
    "GIT_COMMITTER_NAME": "elsabro",
    "GIT_COMMITTER_EMAIL": "elsabro@localhost",
}
LOCK_TIMEOUT_SECONDS = 5
ONE_PACK = ("-c", "core.bigFileThreshold=1", "-c", "core.compression=0")
"""Options for `git add`: one uncompressed pack is much quicker than a file for each object."""

_INHERITED = (
    "GIT_ASKPASS",
    "GIT_ATTR_NOSYSTEM",
    "GIT_AUTHOR_",
    "GIT_COMMITTER_",
    "GIT_CONFIG_",
    "GIT_EXEC_PATH",
    "GIT_LFS_",
    "GIT_SSH",
    "GIT_SSL_",
)
"""Prefixes of git's variables that are the user's settings. Others may name another repository."""

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.fsync": "committed,reference",
    "core.fsyncMethod": "batch",
    "core.filesRefLockTimeout": str(LOCK_TIMEOUT_SECONDS * 1000),
    "reftable.lockTimeout": str(LOCK_TIMEOUT_SECONDS * 1000),
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_WRITE_THE_INDEX = {"read-tree", "update-index"}
"""The only commands that we run in a workspace and for which git may start a filter."""
_OFF = {"clean": "", "smudge": "", "process": "", "required": "false", "enabled": "false"}


def has_git() -> bool:
    import shutil

    return shutil.which("git") is not None


@dataclass(frozen=True)
class Git:
    """A repository, in which commands run with the user's settings but without hooks."""

    top: Path
    """The top of the working tree."""
    folder: Path
    """The folder that holds HEAD and the index."""
    common: Path
    """The folder that holds objects and refs. It differs from `folder` in a linked worktree."""
    env: Mapping[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] = field(default_factory=dict)

    def with_env(self, env: Mapping[str, str]) -> Self:
        return replace(self, env={**self.env, **env})

    def run(
        self,
        *words: str,
        stdin: bytes | IO[bytes] | None = None,
        stdout: IO[bytes] | None = None,
        highest_exit: int = 0,
    ) -> bytes:
        """Run a command and return its output, unless that goes to the file `stdout`."""
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED)
        }
        env |= {
            "GIT_DIR": str(self.folder),
            "GIT_WORK_TREE": str(self.top),
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
            **self.env,
        }
        settings = _SETTINGS | dict(self.settings)
        if workspace_around(self.top):
            env |= NO_FETCHING
            if not _WRITE_THE_INDEX.isdisjoint(words):
                settings |= self._without_programs()
        return _run(self.top, words, settings, env, highest_exit, stdin, stdout)

    def _without_programs(self) -> dict[str, str]:
        """Settings that switch off each filter and each hook that the repository configures."""
        pattern = r"^(filter|hook)\..*\."
        keys = self.records("config", "-z", "--name-only", "--get-regexp", pattern, highest_exit=1)
        sections = {key.rpartition(".")[0] for key in keys}
        return {f"{section}.{key}": value for section in sections for key, value in _OFF.items()}

    def text(self, *words: str, stdin: bytes | None = None, highest_exit: int = 0) -> str:
        """Run a command and return its output without the last newline."""
        output = self.run(*words, stdin=stdin, highest_exit=highest_exit)
        return os.fsdecode(output).removesuffix("\n")

    def lines(self, *words: str, stdin: bytes | None = None) -> list[str]:
        return os.fsdecode(self.run(*words, stdin=stdin)).split("\n")[:-1]

    def records(self, *words: str, highest_exit: int = 0) -> list[str]:
        """Run a command that was given `-z`, and split its output."""
        return os.fsdecode(self.run(*words, highest_exit=highest_exit)).split("\0")[:-1]


def terminated(items: Iterable[str], end: str = "\n") -> bytes:
    """Encode items as the input of a command, each followed by `end`."""
    return os.fsencode("".join(item + end for item in items))


def run_git(
    folder: Path, *words: str, highest_exit: int = 0, stdin: IO[bytes] | None = None
) -> bytes:
    """Git's output. It reads no settings, and sees no repository, but those of `folder`."""
    return _run(folder, words, {}, _without_settings(folder), highest_exit, stdin)


def commit_all(folder: Path, message: str) -> None:
    """Make a folder a repository, with all its files in one commit."""
    run_git(folder, "init", "--quiet", "--template=", "--initial-branch=main")
    with (folder / ".git/config").open("a") as config:
        config.write("[core]\n    autocrlf = false\n")
    run_git(folder, *ONE_PACK, "add", "--all", "--force")
    run_git(folder, "-c", "gc.auto=0", "commit", "--quiet", "--allow-empty", "--message", message)


def _without_settings(folder: Path) -> dict[str, str]:
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return env | {
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CEILING_DIRECTORIES": str(folder.resolve().parent),
        "GIT_DEFAULT_HASH": "sha1",
        "GIT_DEFAULT_REF_FORMAT": "files",
        **FALLBACK_IDENTITY,
    }


def _run(
    folder: Path,
    words: Sequence[str],
    settings: Mapping[str, str],
    env: Mapping[str, str],
    highest_exit: int,
    stdin: bytes | IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
) -> bytes:
    import tempfile

    options = [word for name, value in settings.items() for word in ("-c", f"{name}={value}")]
    with ExitStack() as stack:
        if isinstance(stdin, bytes):
            # Git outlives us if we are killed, and would act on half of what a pipe was to bring.
            data, stdin = stdin, stack.enter_context(tempfile.TemporaryFile())
            stdin.write(data)
        if stdin:
            stdin.flush()
            os.lseek(stdin.fileno(), 0, os.SEEK_SET)

        def run(argv: Sequence[str]) -> subprocess.CompletedProcess[bytes]:
            return subprocess.run(
                argv,
                cwd=folder,
                env=env,
                stdin=stdin or subprocess.DEVNULL,
                stdout=stdout or subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Ctrl-C is for the run to act on, and no failure of git
            )

        done = run_confined(folder, ["git", *options, *words], run)
    if not 0 <= done.returncode <= highest_exit:
        said = done.stderr.decode(errors="replace").strip()
        hint = "Check that git works and that the disk has room."
        raise ElsabroError("GIT_FAILED", f"`git {' '.join(words)}` failed: {said}", hint)
    return done.stdout or b""

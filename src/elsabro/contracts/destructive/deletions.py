"""The files that `rm`, `find` and `git clean` would delete. The last two are asked by a dry run."""

import codecs
import os
import re
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import takewhile

from elsabro.contracts.destructive.shell import SimpleCommand
from elsabro.contracts.destructive.words import Word, literal

_DRY_RUN_TIMEOUT_SECONDS = 10
_FIND_COMMANDS = ("-exec", "-execdir", "-ok", "-okdir")
_FIND_OUTPUTS = {
    **dict.fromkeys(("-print", "-print0", "-ls"), 0),
    **dict.fromkeys(("-printf", "-fprint", "-fprint0", "-fls"), 1),
    "-fprintf": 2,
}
"""With the number of arguments that each takes."""


@dataclass(frozen=True, slots=True)
class Deletion:
    """What one command deletes."""

    targets: Sequence[Word]
    cwd: str | None
    recursive: bool
    """Whether it can delete whole trees, which is a danger outside the project too."""
    select: Callable[[], list[str] | None] | None = None
    """For a command that picks among all that is beneath its targets: the paths that it picks,
    or None if they cannot be told."""
    by_name: bool = False
    """Whether it picks by name, and so leaves its targets themselves."""


def deletion_by(command: SimpleCommand) -> Deletion | None:
    match command.program:
        case "rm" | "unlink" | "rimraf":
            return _by_rm(command)
        case "find" if "-delete" in command.argv or "rm" in map(os.path.basename, command.argv):
            return _by_find(command, recursive=True, prints=False)
        case "git" if "clean" in command.argv:
            return _by_git_clean(command)
    return None


def _by_rm(command: SimpleCommand) -> Deletion:
    options = list(takewhile(lambda word: word != "--", command.argv))
    recursive = command.program == "rimraf" or any(
        re.fullmatch(r"-\w*[rR]\w*|--recursive", option) for option in options
    )
    targets = [word for word in command.words[1 : len(options)] if not word.text.startswith("-")]
    targets = [word for word in targets + command.words[len(options) + 1 :] if word.text != "{}"]
    if targets:
        return Deletion(targets, command.cwd, recursive)
    if command.piped_from and command.piped_from.program == "find":  # by way of xargs
        return _by_find(command.piped_from, recursive=recursive, prints=True)
    return Deletion([Word("what it is handed", [], is_known=False)], command.cwd, recursive)


def _by_find(find: SimpleCommand, *, recursive: bool, prints: bool) -> Deletion:
    """`prints` says that what is deleted is what it prints."""
    words = [word for word in find.words[1:] if word.text not in ("-H", "-L", "-P")]
    roots = list(takewhile(lambda word: not word.text.startswith(("-", "!", "(")), words))
    expression = words[len(roots) :]
    roots = roots or [literal(".")]

    def select() -> list[str] | None:
        if find.cwd is None or not all(word.is_known for word in words):
            return None
        # They stay relative, because `-path` is matched against them as they are written.
        starts = [p.removeprefix(f"{find.cwd}/") for root in roots for p in root.paths(find.cwd)]
        starts = [f"./{start}" if start.startswith("-") else start for start in starts]
        tests = _without_effects([word.text for word in expression], prints)
        found = _dry_run(["find", *starts, *tests], find.cwd)
        return None if found is None else _paths(find.cwd, found.split(b"\0"))

    # With no test of names, all that lies beneath a root may be found, `.git` too.
    by_name = any(re.fullmatch(r"-i?(?:name|path|regex)", word.text) for word in expression)
    return Deletion(roots, find.cwd, recursive, select, by_name)


def _without_effects(expression: list[str], prints: bool) -> Iterator[str]:
    """The expression of `find`, changed to print what it would delete and to do nothing else."""
    if prints and _FIND_OUTPUTS.keys().isdisjoint(expression):
        expression = ["(", *(expression or ["-true"]), ")", "-print"]  # as find itself does
    if "-delete" in expression:
        yield "-depth"  # which -delete implies
    words = iter(expression)
    for word in words:
        if word in _FIND_COMMANDS:
            argv = list(takewhile(lambda argument: argument not in (";", "+"), words))
            yield "-print0" if "rm" in map(os.path.basename, argv) else "-true"
        elif word in _FIND_OUTPUTS:
            for _ in range(_FIND_OUTPUTS[word]):
                next(words, None)
            yield "-print0" if prints else "-true"
        else:
            yield "-print0" if word == "-delete" else word


def _by_git_clean(git: SimpleCommand) -> Deletion | None:
    cwd, words = git.cwd, git.words[1:]
    while words and words[0].text.startswith("-"):
        option, *words = words
        if option.text in ("-C", "-c") and words:
            value, *words = words
            if option.text == "-C":
                cwd = next(iter(value.paths(cwd)), None)
    if cwd is None or not words or words[0].text != "clean":
        return None
    arguments = [word.text for word in words[1:]]
    options = list(takewhile(lambda word: word != "--", arguments))
    letters = "".join(match[1] for word in options if (match := re.match("-([dfinqxX]+)", word)))
    if "x" not in letters.lower() or "n" in letters or "--dry-run" in options:
        return None
    if not all(word.is_known for word in words):
        options = arguments = ["-dx"]  # the most that it might delete
    select = partial(_would_clean, cwd, options, arguments[len(options) :])
    return Deletion([literal(".")], cwd, recursive=False, select=select)


def _would_clean(cwd: str, options: list[str], paths: list[str]) -> list[str] | None:
    options = [option for option in options if not option.startswith("--no-")]  # --no-dry-run
    git = ("git", "-c", "core.fsmonitor=false", "clean", "--dry-run")
    output = _dry_run([*git, *options, "--no-quiet", "--no-interactive", *paths], cwd)
    if output is None:
        return None
    # Git writes an unusual name in quotes, with the escapes of C.
    names = re.findall(rb'(?m)^Would remove "?(.*?)"?$', output)
    return _paths(cwd, [codecs.decode(name, "unicode_escape").encode("latin-1") for name in names])


def _dry_run(argv: list[str], cwd: str) -> bytes | None:
    """The program's output, or None if it cannot be started or takes too long."""
    try:
        return subprocess.run(
            argv,
            cwd=cwd,
            # Git would fetch a missing object with a program that an agent may have chosen.
            env={**os.environ, "LC_ALL": "C", "GIT_ALLOW_PROTOCOL": ""},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_DRY_RUN_TIMEOUT_SECONDS,
            start_new_session=True,  # Ctrl-C must not pass for an empty answer
        ).stdout
    except (OSError, ValueError, subprocess.TimeoutExpired):
        return None


def _paths(cwd: str, names: list[bytes]) -> list[str]:
    return [os.path.join(cwd, os.fsdecode(name)) for name in names if name]

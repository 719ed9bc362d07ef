"""The context that every command receives."""

import os
import shlex
from collections.abc import Callable, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from elsabro.cli.lines import Line, styled
from elsabro.cli.output import Output
from elsabro.model.errors import BadInput

if TYPE_CHECKING:
    from elsabro.project import Project

T = TypeVar("T")

_MAX_INPUT = 64 * 2**20


@dataclass
class Invocation:
    """The streams and common options of one command line."""

    stdin: TextIO
    out: Output
    """Standard output, for the result alone."""
    err: Output
    """Standard error, for progress, questions and errors."""
    program: str
    """What a person types to start this program."""
    is_main: bool
    """True if the process exists for this command, which may then change its streams and folder."""
    json: bool
    root: str | None = None
    """The absolute path that `-C` gave."""
    shown: bool = False

    def open(self, **options: Any) -> AbstractAsyncContextManager["Project"]:
        """Open the project. A command that only reads passes `create=False`."""
        from elsabro import project

        if self.is_main:
            project.redact_streams()
        return project.open(self.root or ".", search=self.root is None, **options)

    def show(self, value: T, view: Callable[[T], Iterable[Line]]) -> None:
        """Print the command's one result: `value` with `--json`, else the lines of its `view`."""
        self.shown = True
        if self.json:
            self.out.json(value)
        else:
            self.out.print(*view(value))

    def command(self, *words: object) -> str:
        """Return a command line that works when it is pasted where this one was typed."""
        root = ["-C", self.root] if self.root else []
        return f"{self.program} {shlex.join([*root, *map(str, words)])}".rstrip()

    def pasteable(self, text: str) -> str:
        """Rewrite the commands that a hint names, so that they work when pasted too."""
        return text.replace("`elsabro ", f"`{self.command()} ")

    @property
    def on_terminal(self) -> bool:
        """True for a terminal's foreground job, which alone may redraw it and read its keys."""
        if not (self.out.terminal and self.err.terminal):
            return False
        try:
            return os.tcgetpgrp(self.err.stream.fileno()) == os.getpgrp()
        except OSError:  # a terminal, but not the one that controls this process
            return True

    @property
    def can_ask(self) -> bool:
        """True if a person can answer prompts. An agent that was given a terminal cannot."""
        person = self.stdin.isatty() and not os.environ.get("ELSABRO_RUN_ID")
        return person and self.on_terminal and not self.json

    def suggest(self, lead: str, *words: object) -> Line:
        """Return `lead`, and under it a command on a line of its own, which is easy to copy."""
        return [f"{lead}:\n  ", styled(self.command(*words), "cyan")]

    def read(self, path: str) -> str:
        """Read the text file that an argument names. `-` is standard input."""
        try:
            if path == "-":
                text = self.stdin.read(_MAX_INPUT + 1).removeprefix("\ufeff")
            else:
                with Path(path).open(encoding="utf-8-sig") as file:
                    text = file.read(_MAX_INPUT + 1)
        except OSError as error:
            message = f"Cannot read {path}: {error.strerror}."
            raise BadInput("NOT_FOUND", message, "Check the path.") from error
        except UnicodeError:
            raise BadInput("INVALID_INPUT", f"{path} is not UTF-8.", "Save it as UTF-8.") from None
        if len(text) > _MAX_INPUT:
            raise BadInput("INVALID_INPUT", f"{path} is above 64 MB.", "Pass its path instead.")
        return text

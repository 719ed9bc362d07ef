"""What is wrong with a user's files, gathered so that all of it is reported at once."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem

from msgspec import Struct

from elsabro.model.errors import BadInput, did_you_mean
from elsabro.model.values import Json, plain

Keys = tuple[str | int, ...]
"""The path from the top of a document to one of its values."""

MAX_NESTING = 50
MAX_DEPTH = 3 * MAX_NESTING + 10
"""The deepest nesting that a document may have. Each level of nodes takes a list and a map."""
TOO_DEEP = f"This is nested more than {MAX_NESTING} deep."

_MOST = 100


class Problem(Struct, frozen=True):
    file: str
    line: int | None
    message: str
    hint: str | None = None

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{place}: {self.message} {self.hint or ''}".rstrip()


@dataclass(slots=True)
class Document:
    """The parsed value of a file, with a way to find the line of any part of it."""

    file: str
    value: Json
    line_of: Callable[[Keys], int | None] = lambda keys: None
    problems: list[Problem] = field(default_factory=list)
    """Problems that did not stop the parser, such as a repeated key."""
    spelling_of: Callable[[Keys], str | None] = lambda keys: None
    """How a number is written, if it would be printed otherwise: `3.10`, or `0755`."""


class Report:
    def __init__(self, code: str) -> None:
        self._code = code
        self.problems: dict[Problem, None] = {}

    def add(self, *problems: Problem) -> None:
        for problem in problems:
            self.problems[problem] = None
            if self.full:
                self.close()

    @property
    def full(self) -> bool:
        return len(self.problems) >= _MOST

    def open(self, document: Document) -> "Place":
        self.add(*document.problems)
        return Place(self, document)

    def close(self) -> None:
        """Raise BadInput if anything was reported."""
        if self.problems:
            raise refusal(self._code, self.problems)


def refusal(code: str, problems: Iterable[Problem]) -> BadInput:
    found = sorted(problems, key=lambda problem: (problem.file, problem.line or 0))
    lines = [str(problem) for problem in found]
    if len(found) > 1:
        lines.insert(0, f"{'The first ' * (len(found) >= _MOST)}{len(found)} problems:")
    hint = "Correct the file and try again. Nothing was run."
    return BadInput(code, "\n".join(lines), hint, details={"problems": plain(found)})


@dataclass(frozen=True, slots=True)
class Place:
    """A value in a document. `place / "nodes" / 0` is one further in."""

    report: Report
    document: Document
    keys: Keys = ()

    def __truediv__(self, key: str | int) -> "Place":
        return Place(self.report, self.document, (*self.keys, key))

    @property
    def name(self) -> str:
        """The innermost key, for a message."""
        key = next((key for key in reversed(self.keys) if isinstance(key, str)), None)
        if key is None:
            return "The file"
        return f"`{key}`" if key == self.keys[-1] else f"An entry of `{key}`"

    @property
    def exists(self) -> bool:
        try:
            reduce(getitem, self.keys, self.document.value)
        except (LookupError, TypeError):
            return False
        return True

    def wrong(self, message: str, hint: str | None = None) -> None:
        line = self.document.line_of(self.keys)
        self.report.add(Problem(self.document.file, line, message, hint))

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Report here whatever refusal the block raises."""
        try:
            yield
        except BadInput as error:
            if self.report.full:  # the report's own
                raise
            if not (problems := error.details.get("problems")):
                self.wrong(error.message, error.hint)
            for problem in problems or ():
                if "file" in problem:
                    self.report.add(Problem(**problem))
                else:
                    keys = (*self.keys, *_keys_in(problem["path"]))
                    replace(self, keys=keys).wrong(problem["message"], problem["hint"])


def _keys_in(path: str) -> Keys:
    return tuple(int(key) if key.isdecimal() else key for key in re.findall(r"[^.\[\]]+", path))


def excerpt(text: str, index: int) -> str:
    """Return the text at which a parser stopped, for an error message."""
    rest = text[index : index + 30].partition("\n")[0].rstrip("\r")
    return repr(rest) if rest else "the end of the line"


def suggest(name: str, known: Iterable[str]) -> str:
    """The nearest of the known names, or else the first few of them."""
    names = list(known)
    listed = ", ".join(names[:24]) + ", ..." * (len(names) > 24)
    return did_you_mean(name, names) or (f"Known: {listed}." if names else "There are none.")

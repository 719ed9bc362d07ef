"""Finding the source text of tests, to tell one that was renamed from one that was replaced."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from elsabro.evidence.results import Case

_HEAD = re.compile(
    r"""^(?P<indent>[ \t]*)(?:
        (?:async\ )?def\ (?P<python>test\w*)
      | func\ (?:\([^)\n]*\)\ )?(?P<go>(?:Test|Example|Fuzz)\w*)
      | (?:\#\[(?:\w+::)*test\b.*\]|@Test)\s+(?:[#@].*\s+)*(?:\w+\ )*(?:fn|void|fun)\ (?P<marked>\w+)
      | (?:it|test)(?:\.\w+)*[(\ ]\s*(?P<quote>['"`])(?P<title>(?:\\.|[^\\\n])*?)(?P=quote)
    )""",
    re.MULTILINE | re.VERBOSE,
)
_EXAMPLE = re.compile(r"^[ \t]*>>> .*(?:\n[ \t]*(?!>>>|\"\"\"|''')\S.*)*", re.MULTILINE)
_TOKEN = re.compile(r"""\b(?:self|None(?=:))\b|->|(\w+|[^\s,;'"`])""")


class Definitions:
    """The tests that some source texts define."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.bodies: dict[str, set[str]] = defaultdict(set)
        """By title. Layout and quotes are left out, so a formatter changes no body."""
        for text in texts:
            for title, body in _tests_in(text):
                self.bodies[title].add(_tokens(body))

    def of(self, case: Case) -> tuple[set[str], str]:
        """The bodies that a test may have, and what follows its title, such as its parameters."""
        for title, rest in titles_of(case):
            if title in self.bodies:
                return self.bodies[title], rest
        return set(), ""


def titles_of(case: Case) -> Iterator[tuple[str, str]]:
    """Each way to read a test's name as its title in the source, and a rest."""
    name = case.name.rpartition(" > ")[2]
    yield name, ""
    if split := re.fullmatch(r"(.+?)(\[#\d+\])", name) or re.fullmatch(
        r"(?:\w+::)*(\w+)([\[/(].*)?", name, re.DOTALL
    ):
        yield split[1], split[2] or ""


def doctest_examples(text: str) -> set[str]:
    return {_tokens(example) for example in _EXAMPLE.findall(text)}


def _tests_in(text: str) -> Iterator[tuple[str, str]]:
    """A test's body is the rest of its first line, and the lines that are indented beneath it."""
    for head in _HEAD.finditer(text):
        block = re.compile(rf".*(?:\n(?:{head['indent']}(?:[ \t]|\)).*|[ \t]*(?=\n)))*")
        body = block.match(text, head.end())
        title = head["python"] or head["go"] or head["marked"] or head["title"]
        yield re.sub(r"\\(.)", r"\1", title), body[0] if body else ""


def _tokens(text: str) -> str:
    return " ".join(filter(None, _TOKEN.findall(text)))

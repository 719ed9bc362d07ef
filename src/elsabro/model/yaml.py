"""YAML 1.2 as JSON values, with the line of each.

libyaml parses, and the values are built here from its events. So a scalar means what YAML 1.2 says
(`no` is text), a key is always text, and an alias is weighed before anything expands it.
"""

import math
import re
from collections.abc import Iterator
from functools import partial, reduce
from operator import getitem
from typing import Any

import yaml

from elsabro.model.errors import BadInput
from elsabro.model.problems import MAX_DEPTH, TOO_DEEP, Document, Keys, Problem, excerpt, refusal
from elsabro.model.values import Json

_MAX_EXPANSION = 10 * 2**20
_VALUE_WEIGHT = 10

_WORDS: dict[str, Json] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(
    r"(?P<decimal>[-+]?[0-9]{1,300})|(?P<based>0o[0-7]{1,300}|0x[0-9a-fA-F]{1,250})"
    r"|[-+]?(\.[0-9]+|[0-9]{1,300}(\.[0-9]*)?)([eE][-+]?[0-9]+)?"
)
_NO_BREAK = re.compile("(?:^ *|[:-])\xa0", re.MULTILINE)
_STANDARD_TAG = "tag:yaml.org,2002:"
_QUOTE = "Put text in quotes if it starts with {{ or !, or holds a colon and a space."


def parse(text: str, file: str, code: str = "INVALID_FLOW") -> Document:
    """Parse YAML, or raise BadInput with `code`."""
    builder = _Builder(yaml.parse(text, Loader=yaml.CBaseLoader), file, code)
    try:
        value = builder.document()
    except yaml.MarkedYAMLError as error:
        assert error.problem_mark is not None
        line = error.problem_mark.line + 1
        if "nesting depth" in str(error.problem):  # libyaml looks ahead, and has a limit of its own
            raise builder.stop(line, TOO_DEEP) from error
        began = error.context_mark.line + 1 if error.context_mark else line
        since = f" ({error.context} from line {began})" if began != line else ""
        message = f"Cannot parse {excerpt(text, error.problem_mark.index)}: {error.problem}{since}."
        raise builder.stop(line, message, _advice(text, error.problem_mark.index)) from error
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise builder.stop(line, f"Cannot parse this: {error.reason}.") from error
    line_of, spelling_of = partial(builder.line_of, value), partial(builder.spelling_of, value)
    return Document(file, value, line_of, builder.problems, spelling_of)


def _advice(text: str, index: int) -> str:
    """Return a hint about a syntax error.

    Its cause may lie before the parser's position, or be invisible.
    """
    if text[index : index + 1] == "\t":
        return "Indent with spaces, not tabs."
    if found := _NO_BREAK.search(text, 0, index):
        return (
            f"Line {text.count(chr(10), 0, found.end()) + 1} has a no-break space: use a plain one."
        )
    return _QUOTE


class _Builder:
    def __init__(self, events: Iterator[Any], file: str, code: str) -> None:
        self.problems: list[Problem] = []
        self._events, self._file, self._code = events, file, code
        self._lines: dict[int, tuple[Json, dict[str | int, int]]] = {}
        """The lines of each list and map, by its `id`.

        The value is kept too, so that its `id` is not reused.
        """
        self._spellings: dict[tuple[int, str | int], str] = {}
        self._anchors: dict[str, tuple[Json, int, int]] = {}
        self._weight = self._expansion = self._deepest = 0

    def stop(self, line: int, message: str, hint: str | None = None) -> BadInput:
        return refusal(self._code, [*self.problems[:10], Problem(self._file, line, message, hint)])

    def line_of(self, value: Json, keys: Keys) -> int:
        """Return the line of a value, or of the nearest one around it if it is missing."""
        line = 1
        for key in keys:
            _, lines = self._lines.get(id(value), (None, {}))
            if key not in lines:
                break
            line, value = lines[key], value[key]
        return line

    def spelling_of(self, value: Json, keys: Keys) -> str | None:
        return self._spellings.get((id(reduce(getitem, keys[:-1], value)), keys[-1]))

    def _note_spelling(self, holder: Json, key: str | int, event: Any) -> None:
        number = type(event) is yaml.ScalarEvent and type(holder[key]) in (int, float)
        if number and event.value != str(holder[key]):
            self._spellings[id(holder), key] = event.value

    def document(self) -> Json:
        starts = (event for event in self._events if type(event) is yaml.DocumentStartEvent)
        value = self._value(next(self._events), 0) if next(starts, None) else None
        for second in starts:
            raise self.stop(_line(second), "A second document starts here.", "Remove the `---`.")
        return value

    def _value(self, event: Any, depth: int) -> Json:
        if type(event) is yaml.AliasEvent:
            return self._alias(event, depth)
        if event.tag and not event.tag.startswith(_STANDARD_TAG):
            self._wrong(event, f"YAML reads {event.tag!r} as a tag.", _QUOTE)
        weight, deepest = self._weight, self._deepest
        self._weight += _VALUE_WEIGHT
        self._deepest = self._check_depth(event, depth)
        if type(event) is yaml.ScalarEvent:
            self._weight += len(event.value)
            bare = not event.style and event.tag != f"{_STANDARD_TAG}str"
            value = _resolve(event.value) if bare else event.value
        elif type(event) is yaml.SequenceStartEvent:
            value = self._list(depth + 1)
        else:
            value = self._map(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._weight - weight, self._deepest - depth)
        self._deepest = max(deepest, self._deepest)
        return value

    def _alias(self, event: Any, depth: int) -> Json:
        if event.anchor not in self._anchors:
            message = f"*{event.anchor} names no anchor that has ended before it."
            raise self.stop(_line(event), message, "Put text that starts with * in quotes.")
        value, weight, height = self._anchors[event.anchor]
        self._weight += weight
        self._expansion += weight
        if self._expansion > _MAX_EXPANSION:
            message = "Aliases expand this file past the limit of 10 MB or 100,000 nodes."
            raise self.stop(_line(event), message, "Repeat work with `foreach` or `loop`.")
        self._deepest = max(self._deepest, self._check_depth(event, depth + height))
        return value

    def _check_depth(self, event: Any, depth: int) -> int:
        if depth > MAX_DEPTH:
            raise self.stop(_line(event), TOO_DEEP)
        return depth

    def _list(self, depth: int) -> list[Json]:
        items: list[Json] = []
        lines: dict[str | int, int] = {}
        while type(event := next(self._events)) is not yaml.SequenceEndEvent:
            lines[len(items)] = _line(event)
            items.append(self._value(event, depth))
            self._note_spelling(items, len(items) - 1, event)
        self._lines[id(items)] = (items, lines)
        return items

    def _map(self, depth: int) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        lines: dict[str | int, int] = {}
        written: set[str] = set()
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            if type(event) is not yaml.ScalarEvent:
                raise self.stop(_line(event), "This key is not text.", _QUOTE)
            key, value = event.value, self._value(start := next(self._events), depth)
            if key in written:
                self._wrong(event, f"The key `{key}` is repeated.", "Keep one of them.")
            elif key == "<<" and not event.style:
                self._merge(event, value, entries, lines)
            else:
                entries[key], lines[key] = value, _line(event)
                self._note_spelling(entries, key, start)
            written.add(key)
            self._weight += len(key)
        self._lines[id(entries)] = (entries, lines)
        return entries

    def _merge(
        self, event: Any, value: Json, entries: dict[str, Json], lines: dict[str | int, int]
    ) -> None:
        for base in value if isinstance(value, list) else [value]:
            if not isinstance(base, dict):
                return self._wrong(event, "`<<` takes a map, or a list of maps.")
            for key in (key for key in base if key not in entries):
                entries[key], lines[key] = base[key], self.line_of(base, (key,))
        return None

    def _wrong(self, event: Any, message: str, hint: str | None = None) -> None:
        self.problems.append(Problem(self._file, _line(event), message, hint))


def _line(event: Any) -> int:
    line: int = event.start_mark.line + 1
    return line


def _resolve(text: str) -> Json:
    """Return the value of an unquoted scalar.

    What JSON lacks, such as `.inf` or a date, stays text.
    """
    if text in _WORDS:
        return _WORDS[text]
    if not (number := _NUMBER.fullmatch(text)):
        return text
    if number["decimal"] or number["based"]:
        return int(text, 0 if number["based"] else 10)
    return float(text) if math.isfinite(float(text)) else text

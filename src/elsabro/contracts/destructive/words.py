"""The words of a shell command, expanded as far as that is possible without running anything."""

import glob
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_ALTERNATIVES = 256
_UNKNOWN = "\0"
"""Stands in a pattern for a value that only running the script would tell. No path holds it."""
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")


class Word(NamedTuple):
    text: str
    """As it is written, without its quotes."""
    patterns: Sequence[str]
    """The glob patterns that it may stand for, given the variables that the script itself sets."""
    is_known: bool = True
    """False if it holds a variable, a `~` or a command's output."""

    def paths(self, cwd: str | None) -> list[str]:
        """The absolute paths that it names. A pattern that matches nothing names itself."""
        paths = []
        for pattern in self.patterns:
            if _UNKNOWN not in pattern and (cwd or os.path.isabs(pattern)):
                found = glob.glob(pattern, root_dir=cwd) or [re.sub(r"\[([*?[])]", r"\1", pattern)]
                paths += [os.path.join(cwd or "/", path) for path in found]
        return paths


Variables = Mapping[str, Sequence[str]]
"""The patterns that each variable may hold."""


def literal(text: str) -> Word:
    return Word(text, [glob.escape(text)])


def source_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="surrogateescape")


def read_word(node: "Node", variables: Variables) -> Word:
    word = _read(node, variables)
    patterns = [expanded for pattern in word.patterns for expanded in _expand_braces(pattern)]
    if source_of(node).startswith("~"):
        return Word(
            word.text, [os.path.expanduser(p) for p in patterns if _UNKNOWN not in p], False
        )
    return word._replace(patterns=patterns)


def _read(node: "Node", variables: Variables) -> Word:
    source = source_of(node)
    match node.type:
        case "word" | "number":
            return Word(re.sub(r"(?s)\\(.)", r"\1", source), [_unescape_pattern(source)])
        case "raw_string" | "ansi_c_string":
            return literal(source.removeprefix("$")[1:-1])
        case "string":
            return _joined(_string_parts(node, variables))
        case "concatenation" | "command_name":
            return _joined(_read(child, variables) for child in node.children)
        case "brace_expression":  # a range of numbers, such as {1..9}
            return Word(source, ["[0-9]*"])
        case _:
            name = source.removeprefix("$").removeprefix("{").removesuffix("}")
            return Word(source, variables.get(name, [_UNKNOWN]), False)


def _string_parts(node: "Node", variables: Variables) -> Iterable[Word]:
    """What is between double quotes. It is cut from the source, as the tree omits line ends."""

    def plain(start: int, end: int) -> Word:
        text = source[start:end].decode(errors="surrogateescape")
        return literal(re.sub(r'\\([$`"\\])|\\\n', r"\1", text))

    source, position = node.text or b"", 1
    for child in node.named_children:
        if child.type != "string_content":
            yield plain(position, child.start_byte - node.start_byte)
            yield _read(child, variables)
            position = child.end_byte - node.start_byte
    yield plain(position, -1)


def _joined(parts: Iterable[Word]) -> Word:
    words = list(parts)
    combinations = islice(product(*(word.patterns for word in words)), _MAX_ALTERNATIVES)
    text = "".join(word.text for word in words)
    return Word(text, list(map("".join, combinations)), all(word.is_known for word in words))


def _unescape_pattern(source: str) -> str:
    return re.sub(r"(?s)\\(.)", lambda match: glob.escape(match[1]), source)


def _expand_braces(pattern: str) -> list[str]:
    done: list[str] = []
    pending = [pattern]
    while pending and len(done) < _MAX_ALTERNATIVES:
        pattern = pending.pop()
        if match := _BRACES.search(pattern):
            before, after = pattern[: match.start()], pattern[match.end() :]
            pending += [before + choice + after for choice in reversed(match[1].split(","))]
        else:
            done.append(pattern)
    return done

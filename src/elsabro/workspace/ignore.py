"""Git's ignore rules, over bytes, for a walk that goes from the top down.

As in git, a pattern is held against one path alone: the walk does not enter an ignored folder.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class Layer(Struct, frozen=True, array_like=True):
    """One file of rules."""

    text: bytes
    base: bytes = b""
    """The folder that it rules, with a final slash unless it is the root."""
    lead: bytes = b""
    """For a file above the workspace: the way from there down to the root."""
    ignore_case: bool = False
    is_first: bool = False
    """It is a repository's first layer, so no earlier one reaches beneath `base`."""


_TOKEN = re.compile(
    rb"(?P<folders>(?<![^/])\*{2,}/)|(?P<rest>(?<![^/])\*{2,}$)|(?P<star>\*+)|(?P<one>\?)"
    rb"|\[(?P<negated>[!^]?+)(?P<set>\]?+(?:\[:\w+:\]|\\.|[^\]])*+)\]|(?P<broken>\[|\\$)|\\?(.)",
    re.DOTALL,
)
_MEMBER = re.compile(rb"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_WILDCARDS = {
    "folders": b"(?:.*/)?",
    "rest": b".+",
    "star": b"[^/]*",
    "one": b"[^/]",
    "broken": b"(?!)",
}
_CLASSES = {
    b"alnum": b"a-zA-Z0-9",
    b"alpha": b"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": b"0-9",
    b"graph": b"!-~",
    b"lower": b"a-z",
    b"print": b" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb"\s",
    b"upper": b"A-Z",
    b"xdigit": b"0-9a-fA-F",
}


def _member(found: re.Match[bytes]) -> bytes:
    name, low, high = found.groups()
    if name:
        return _CLASSES.get(name, rb"\x00")
    return rb"\x%02x-\x%02x" % (low[0], max(low, high or low)[0])


def _token(found: re.Match[bytes]) -> bytes:
    if found["set"] is not None:
        return b"(?!/)[%s%s]" % (b"^" * len(found["negated"]), _MEMBER.sub(_member, found["set"]))
    return _WILDCARDS[found.lastgroup] if found.lastgroup else re.escape(found[0][-1:])


class _Patterns:
    """Patterns as one expression, the last first, so that one match finds the one that decides."""

    def __init__(self, numbered: list[tuple[int, bool, bytes]], ignore_case: bool) -> None:
        self._verdicts = [(number, ignores) for number, ignores, _ in reversed(numbered)]
        source = b"|".join(rb"%s\Z()" % pattern for *_, pattern in reversed(numbered))
        flags = re.DOTALL | (re.IGNORECASE if ignore_case else re.NOFLAG)
        self._match = re.compile(source or b"(?!)", flags).match

    def verdict(self, text: bytes) -> tuple[int, bool]:
        """The deciding line's number, 0 if there is none, and whether it ignores."""
        found = self._match(text)
        return self._verdicts[(found.lastindex or 0) - 1] if found else (0, False)


@lru_cache(maxsize=1024)
def _compile(text: bytes, folder: bool, ignore_case: bool) -> tuple[_Patterns, _Patterns]:
    """The patterns for a name at any depth, and those for a whole path."""
    names: list[tuple[int, bool, bytes]] = []
    paths: list[tuple[int, bool, bytes]] = []
    for number, line in enumerate(text.removeprefix(BYTE_ORDER_MARK).splitlines(), 1):
        trimmed = line.rstrip(b" ")
        escaped = (len(trimmed) - len(trimmed.rstrip(b"\\"))) % 2
        pattern = line[: len(trimmed) + escaped].removeprefix(b"!")
        if not pattern or line.startswith(b"#") or (pattern.endswith(b"/") and not folder):
            continue
        pattern = pattern.removesuffix(b"/")
        source = _TOKEN.sub(_token, pattern.removeprefix(b"/"))
        (paths if b"/" in pattern else names).append((number, not line.startswith(b"!"), source))
    return _Patterns(names, ignore_case), _Patterns(paths, ignore_case)


def matches(layers: Sequence[Layer], path: bytes, folder: bool) -> bool:
    """Whether the rules name this path itself. Later layers win over earlier ones."""
    name = path.rpartition(b"/")[2]
    for layer in reversed(layers):
        if not path.startswith(layer.base):
            continue
        if layer.text:
            names, paths = _compile(layer.text, folder, layer.ignore_case)
            inner = layer.lead + path[len(layer.base) :]
            number, ignored = max(names.verdict(name), paths.verdict(inner))
            if number:
                return ignored
        if layer.is_first:
            break
    return False


def ignores(layers: Sequence[Layer], path: bytes, folder: bool) -> bool:
    """Whether the rules name this path or a folder around it."""
    return any(matches(layers, outer, folder or outer != path) for outer in outward(path))


def outward(path: bytes) -> Iterable[bytes]:
    """A path, and then the folders around it."""
    while path:
        yield path
        path = path.rpartition(b"/")[0]

"""Finding the tasks in a Markdown file."""

import re
from collections.abc import Iterator
from textwrap import dedent
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_BOX = re.compile(r"\[(?:\s*|\s?(?P<tick>[xX✓✔~/*-])\s?)\](?!\()\s*")
_FRONT_MATTER = re.compile(r"\A---[ \t]*\n.*?\n---[ \t]*$", re.DOTALL | re.MULTILINE)
_AS_TYPED = [
    (re.compile(pattern, re.MULTILINE), meant)
    for pattern, meant in (
        (r"^([ \t]*)[•◦‣\N{EN DASH}\N{EM DASH}][ \t]+", r"\1- "),
        (r"^([ \t]*(?:[-*+]|\d+[.)]))(?=\[[ xX]?\](?!\())", r"\1 "),
        (r"^([ \t]*)(?=\[[ xX]?\][ \t])", r"\1- "),
        (r"^-(?=[A-Z][a-z])", "- "),
    )
]
"""Ways in which people begin an item that Markdown takes for plain text, with what they mean."""


class Item(NamedTuple):
    line: int
    first_line: str
    rest: str
    ticked: bool


def items(text: str) -> list[Item]:
    """The items of the task lists, or in a file that has none, those of the top-level lists."""
    lines = re.split(r"\r\n?|\n", text)
    source = "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ")
    source = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), source)
    for pattern, meant in _AS_TYPED:
        source = pattern.sub(meant, source)
    root = SyntaxTreeNode(MarkdownIt("commonmark").disable("inline").parse(source))
    lists = (node for node in root.children if node.type.endswith("_list"))
    nodes = [*_boxed(root)] or [item for outer in lists for item in outer.children]
    return [item for node in nodes if (item := _item(node, lines))]


def _boxed(parent: SyntaxTreeNode) -> Iterator[SyntaxTreeNode]:
    """The outermost items that begin with a box."""
    for node in parent.children:
        if node.type == "list_item" and _BOX.match(_opening(node)):
            yield node
        else:
            yield from _boxed(node)


def _opening(item: SyntaxTreeNode) -> str:
    """The first line of an item's text, after its bullet."""
    if not item.children or item.children[0].type not in ("paragraph", "heading"):
        return ""
    return item.children[0].children[0].content.partition("\n")[0]


def _item(node: SyntaxTreeNode, lines: list[str]) -> Item | None:
    first = _opening(node)
    if not first:
        return None
    assert node.map and node.children[0].map
    start, box = node.children[0].map[0], _BOX.match(first)
    rest = dedent("\n".join(line.rstrip() for line in lines[start + 1 : node.map[1]])).strip("\n")
    if not (first := first[box.end() :] if box else first):
        first, _, rest = rest.partition("\n")
    return Item(start + 1, first, rest, bool(box and box["tick"])) if first else None

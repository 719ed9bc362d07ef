"""From a template or a condition to a Jinja syntax tree, and the names that it reads."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from jinja2 import Environment, TemplateSyntaxError, nodes
from jinja2.parser import Parser
from jinja2.visitor import NodeTransformer

from elsabro.model.problems import Keys

KNOWN, TEXT = "known", "string"
"""The filters that `harden` puts in: one refuses what is undefined, one writes a value as text."""

_NOT = "__not__"
_SPELLINGS = {"===": "==", "!==": "!=", "!=": "!=", "&&": " and ", "||": " or ", "!": f" {_NOT} "}
_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[=!]==|!=|&&|\|\||!|\{\{|[{}]""", re.S
)
_GUARDS = ("default", "d", "defined", "undefined")
_LAZY = ("map", "select", "reject", "selectattr", "rejectattr", "unique", "items", "batch", "slice")
_MAX_TOKENS = 20_000
_LOOKUPS = (nodes.Name, nodes.Getattr, nodes.Getitem)


class Reference(NamedTuple):
    keys: Keys
    """`a.b[0]` is `("a", "b", 0)`. It ends where a key is computed."""
    guarded: bool
    """True if it stands before `default` or `is defined`, and so may be unknown."""


class _Parser(Parser):
    def __init__(self, environment: Environment, text: str, state: str | None = None) -> None:
        super().__init__(environment, text, state=state)
        if len(text) > _MAX_TOKENS:
            tokens = environment.lexer.tokenize(text, state=state)
            if next(islice(tokens, _MAX_TOKENS, None), None):
                self.fail(f"it is above the limit of {_MAX_TOKENS:,} words and signs")

    def parse_unary(self, with_filter: bool = True) -> nodes.Expr:
        """`!` binds as tightly as it does in JavaScript, which Jinja's `not` does not."""
        if self.stream.skip_if(f"name:{_NOT}"):
            return nodes.Not(self.parse_unary(), lineno=self.stream.current.lineno)
        return super().parse_unary(with_filter)

    def parse_primary(self, *args: bool, **options: bool) -> nodes.Expr:
        if self.stream.skip_if("name:null"):
            return nodes.Const(None, lineno=self.stream.current.lineno)
        return super().parse_primary(*args, **options)

    def parse_subscript(self, node: nodes.Expr) -> nodes.Getattr | nodes.Getitem:
        """`nodes.run-tests` is one id. Nothing can be subtracted from a node."""
        found = super().parse_subscript(node)
        if isinstance(found, nodes.Getattr) and getattr(node, "name", None) == "nodes":
            while self.stream.skip_if("sub"):
                found.attr += f"-{next(self.stream).value}"
        return found


def parse_template(environment: Environment, text: str) -> nodes.Template:
    return _Parser(environment, text).parse()


def parse_condition(environment: Environment, text: str) -> nodes.Expr:
    parser = _Parser(environment, _respell(text), state="variable")
    expression = parser.parse_expression()
    if not parser.stream.eos:
        parser.fail(f"unexpected {parser.stream.current.value!r}")
    filled: nodes.Expr = _QuotedTemplates(environment).visit(expression)
    return filled


def _respell(condition: str) -> str:
    """JavaScript's operators become Jinja's, and `{{ x }}` becomes `(x)`. Quoted text stays."""
    closers: list[str] = []

    def respell(found: re.Match[str]) -> str:
        token = found[0]
        if token == "{{":
            closers.extend((")", " "))
            return "("
        if token == "{":
            closers.append("}")
        elif token == "}" and closers:
            return closers.pop()
        return _SPELLINGS.get(token, token)

    return _TOKEN.sub(respell, condition)


class _QuotedTemplates(NodeTransformer):
    """`'{{ a }}' == 'b'` compares the text of `a`. Taken literally it would never be true."""

    def __init__(self, environment: Environment) -> None:
        self._environment = environment

    def visit_Const(self, node: nodes.Const) -> nodes.Expr:
        text = node.value
        if not isinstance(text, str) or "}}" not in text.partition("{{")[2]:
            return node
        body = parse_template(self._environment, text).body
        if not all(isinstance(output, nodes.Output) for output in body):
            raise TemplateSyntaxError("quoted text in a condition cannot hold {% %}", node.lineno)
        parts = [part for output in body for part in output.iter_child_nodes()]
        return nodes.Concat(parts, lineno=node.lineno)


def sole_expression(template: nodes.Template) -> nodes.Expr | None:
    """The expression of a text that is exactly one `{{ ... }}`."""
    match template.body:
        case [nodes.Output(nodes=[only])] if not isinstance(only, nodes.TemplateData):
            return only
    return None


def keys_of(node: nodes.Node) -> Keys | None:
    """The keys of an expression that is nothing but `a.b[0]`."""
    match node:
        case nodes.Name(ctx="load"):
            return (node.name,)
        case (
            nodes.Getattr(node=outer, attr=key)
            | nodes.Getitem(node=outer, arg=nodes.Const(value=str() | int() as key))
        ) if keys := keys_of(outer):
            return (*keys, key)
    return None


def references(tree: nodes.Node) -> list[Reference]:
    """What a tree reads from outside, so not the names that it binds itself."""
    bound = {name.name for name in tree.find_all(nodes.Name) if name.ctx != "load"}
    if tree.find(nodes.For):
        bound.add("loop")
    return [found for found in _references(tree, False) if found.keys[0] not in bound]


def _references(node: nodes.Node, guarded: bool) -> Iterator[Reference]:
    if keys := keys_of(node):
        yield Reference(keys, guarded)
        return
    for child in node.iter_child_nodes():
        subject = child is getattr(node, "node", None)
        passed_on = guarded and isinstance(node, _LOOKUPS)
        yield from _references(child, subject and (passed_on or _is_guard(node)))


def _is_guard(node: nodes.Node) -> bool:
    return isinstance(node, nodes.Filter | nodes.Test) and node.name in _GUARDS


def harden(node: nodes.Node, *, may_be_unknown: bool = False) -> nodes.Node:
    """Make reading an unknown name an error, which in `x is none` or `x in []` it is not."""
    for field, value in node.iter_fields():
        if isinstance(value, nodes.Node):
            guarded = field == "node" and (isinstance(node, _LOOKUPS) or _is_guard(node))
            setattr(node, field, harden(value, may_be_unknown=guarded))
        elif isinstance(value, list):
            value[:] = [harden(item) if isinstance(item, nodes.Node) else item for item in value]
    if isinstance(node, nodes.Concat):
        node.nodes = [_filtered(part, TEXT) for part in node.nodes]
    elif isinstance(node, nodes.CondExpr) and node.expr2 is None:
        node.expr2 = nodes.Const("", lineno=node.lineno)
    elif isinstance(node, nodes.Filter) and node.name in _LAZY:
        return _filtered(node, "list")  # a generator counts as true even if it yields nothing
    elif isinstance(node, _LOOKUPS) and node.ctx == "load" and not may_be_unknown:
        return _filtered(node, KNOWN)
    return node


def _filtered(node: nodes.Expr, name: str) -> nodes.Filter:
    return nodes.Filter(node, name, [], [], None, None, lineno=node.lineno)

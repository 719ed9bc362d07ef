"""Templates and conditions: sandboxed Jinja over JSON values.

Values are bound by name and never pasted into source, so what a value holds is never evaluated.
"""

import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any, Protocol

import jinja2
from jinja2 import nodes
from jinja2.runtime import Context

from elsabro.model import templates_syntax as syntax
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.excerpts import SAVE
from elsabro.model.problems import suggest
from elsabro.model.templates_sandbox import FUNCTIONS, as_text, environment, joined, to_known_json
from elsabro.model.values import Json, to_json

_MARK = re.compile(r"\{\{|\{%[-+]?\s*(?:if|for|set|raw)\b")
_RESULT = "the_result"


class Names(Protocol):
    """What a template can read. An unknown name raises KeyError."""

    def __getitem__(self, name: str, /) -> Any: ...


def render(value: Json, names: Names) -> Json:
    """Render each text in `value`.

    A text that is exactly one `{{ ... }}` keeps the type of its result.
    """
    if isinstance(value, str):
        return template(value).evaluate(names) if is_template(value) else value
    if isinstance(value, dict):
        return {key: render(item, names) for key, item in value.items()}
    if isinstance(value, list):
        return [render(item, names) for item in value]
    return value


def render_text(value: Json, names: Names) -> str:
    return as_text(render(value, names))


def holds(test: str | bool, names: Names) -> bool:
    return test if isinstance(test, bool) else bool(condition(test).evaluate(names))


def is_template(text: str) -> bool:
    return "{" in text and _MARK.search(text) is not None


def templates_in(value: Json) -> Iterator["Template"]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from templates_in(item)
    elif isinstance(value, str) and is_template(value):
        yield template(value)


@lru_cache(maxsize=4096)
def template(text: str) -> "Template":
    """Return the parsed template, or raise BadInput."""
    return Template(text, syntax.parse_template)


@lru_cache(maxsize=4096)
def condition(text: str) -> "Template":
    return Template(text, syntax.parse_condition)


class Template:
    """A template that is parsed at once, for checking, and compiled on first use if it needs to
    be."""

    def __init__(self, text: str, parse: Callable[[jinja2.Environment, str], nodes.Node]) -> None:
        self._text, self._parse = text, parse
        try:
            tree = self._tree()
            self.references = syntax.references(tree)
        except (jinja2.TemplateSyntaxError, RecursionError) as error:
            message = f"Cannot parse {self._shown}: {str(error).splitlines()[0].rstrip('.')}."
            hint = "To write {{ itself, use {{ '{{' }}." if parse is syntax.parse_template else None
            raise BadInput("TEMPLATE_ERROR", message, hint) from error
        if problem := _unknown_filter(tree):
            raise BadInput(
                "TEMPLATE_ERROR", f"Cannot parse {self._shown}: {problem[0]}.", problem[1]
            )
        self._keys = syntax.keys_of(tree)
        self._is_text = isinstance(tree, nodes.Template)
        self._names = {n.name for n in (tree, *tree.find_all(nodes.Name)) if type(n) is nodes.Name}
        filters = (n for n in (tree, *tree.find_all(nodes.Filter)) if type(n) is nodes.Filter)
        self.makes_excerpts = any(node.name == "excerpt" for node in filters)
        self._names |= {SAVE} if self.makes_excerpts else set()

    def _tree(self) -> Any:
        tree = self._parse(environment(), self._text)
        return (isinstance(tree, nodes.Template) and syntax.sole_expression(tree)) or tree

    @property
    def _shown(self) -> str:
        return repr(self._text if len(self._text) < 100 else f"{self._text[:96]} ...")

    @cached_property
    def _compiled(self) -> jinja2.Template:
        tree = syntax.harden(self._tree())
        if not isinstance(tree, nodes.Template):
            keep = nodes.Assign(nodes.Name(_RESULT, "store"), tree, lineno=1)
            tree = nodes.Template([keep], lineno=1)
        tree.set_environment(environment())
        return environment().from_string(tree)

    def evaluate(self, names: Names) -> Json:
        if self._keys:  # a plain lookup needs no Jinja, unless it is to say what is missing
            try:
                value: Any = names
                for key in self._keys:
                    value = value[key]
                return dict(value) if type(value) is ChainMap else value
            except (LookupError, TypeError):
                pass
        try:
            return self._run(names)
        except Exception as error:
            message = f"Cannot evaluate {self._shown}: {(str(error) or repr(error)).rstrip('.')}."
            hint = "Correct it and use `elsabro resume --reload`. For what may be missing, add `| default(...)`."
            raise ElsabroError("TEMPLATE_ERROR", message, hint) from error

    def _run(self, names: Names) -> Json:
        bound: dict[str, Any] = {}
        for name in self._names:
            try:
                bound[name] = names[name]
            except KeyError:
                if name in FUNCTIONS:
                    bound[name] = FUNCTIONS[name]
        compiled = self._compiled
        context = Context(compiled.environment, bound, None, {})
        text = joined(compiled.root_render_func(context))
        return to_json(text) if self._is_text else to_known_json(context.vars[_RESULT])


def _unknown_filter(tree: nodes.Node) -> tuple[str, str] | None:
    for node in (tree, *tree.find_all(nodes.Node)):
        if isinstance(node, nodes.Filter | nodes.Test):
            known = environment().filters if isinstance(node, nodes.Filter) else environment().tests
            if node.name not in known:
                kind = type(node).__name__.lower()
                return f"there is no {kind} {node.name!r}", suggest(node.name, sorted(known))
    return None

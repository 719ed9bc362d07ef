"""Tells an edit of a program from an edit of its comments, docstrings or version number."""

import ast
import re
import warnings

_SLASH_COMMENTS = re.compile(r"\.([cm]?[jt]sx?|go|rs|java|kt|swift|cs|[ch](pp)?|cc|dart|scala)$")
_COMMENT = re.compile(r"(?m)^[ \t]*(//(?!go:| ?\+build).*|/\*(?:[^*]|\*(?!/))*\*/[ \t]*)$")
"""A comment on lines of its own, other than a directive to Go's tools."""


def is_same_program(path: str, old: str, new: str) -> bool:
    """True if two versions of a source file are known to do the same."""
    if path.endswith(".py"):
        try:
            return _python(old) == _python(new)
        except (SyntaxError, ValueError, RecursionError):
            return False
    return bool(_SLASH_COMMENTS.search(path)) and _lines(old) == _lines(new)


def _lines(text: str) -> list[str]:
    return [line for line in _COMMENT.sub("", text).splitlines() if line.strip()]


def _python(text: str) -> str:
    with warnings.catch_warnings(action="ignore"):
        module = ast.parse(text)
    for node in ast.walk(module):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            node.body = [statement for statement in node.body if not _is_inert(statement)]
    return ast.dump(module)


def _is_inert(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Constant()) | ast.Assign([ast.Name("__version__")], ast.Constant()):
            return True
    return False

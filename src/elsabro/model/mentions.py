"""What a Python flow's code says about the agents and branches that it uses, found before it runs."""

import ast
import dis
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

READING_PATTERNS = frozenset({"consensus", "debate", "swarm"})
"""The built-in teams whose members are all held to reading."""
_CALLS = frozenset({"agent", "collab"})


@lru_cache(maxsize=256)
def agents_named(flow: Callable[..., Any]) -> dict[str, int]:
    """Each NAME of a `ctx.agent("NAME", ...)`, with its line.

    It reads the flow, and the functions of the same file that the flow leads to.
    """
    ctx, found = next(iter(inspect.signature(flow).parameters)), {}
    for function in _reachable(flow):
        near = function.__globals__ is inspect.unwrap(flow).__globals__
        if near and "agent" in names_in(function.__code__):
            with suppress(OSError, SyntaxError):  # it has no source, or that is being edited
                tree, offset = _parsed(function)
                for node in ast.walk(tree):
                    match node:
                        case ast.Call(
                            func=ast.Attribute(value=ast.Name(id=owner), attr="agent"),
                            args=[ast.Constant(value=str(name)), *_],
                        ) if owner == ctx:
                            found[name] = node.lineno + offset
    return found


@lru_cache(maxsize=256)
def may_call_others(flow: Callable[..., Any]) -> bool:
    """True if the flow may call an agent that `agents_named` does not have, as by a computed name."""
    named = agents_named(flow)
    for function in _reachable(flow):
        if inspect.iscoroutinefunction(function) and _imports_unread_code(function.__code__):
            return True
        if _CALLS.isdisjoint(names_in(function.__code__)):
            continue
        try:
            nodes = list(ast.walk(_parsed(function)[0]))
        except (OSError, SyntaxError):
            return True
        known = {n.func for n in nodes if isinstance(n, ast.Call) and _is_known(n, named)}
        if any(isinstance(n, ast.Attribute) and n.attr in _CALLS and n not in known for n in nodes):
            return True
    return False


def may_discard(function: Callable[..., Any]) -> bool:
    """True if a branch's function, or one that it leads to, may call `ctx.discard`."""
    reached = (f for first in _functions_in(function, set()) for f in _reachable(first))
    return any(_discards(f) for f in reached if "discard" in names_in(f.__code__))


def _discards(function: FunctionType) -> bool:
    """Sets have a `discard` too, so this goes by the name of what it is called on."""
    owners = {"ctx", "context", *function.__code__.co_varnames[:1]} - {"self"}
    try:
        nodes = ast.walk(_parsed(function)[0])
    except (OSError, SyntaxError):
        return True
    uses = (n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr == "discard")
    return any(ast.unparse(owner).rpartition(".")[2] in owners for owner in uses)


def _is_known(call: ast.Call, named: dict[str, int]) -> bool:
    match call:
        case ast.Call(func=ast.Attribute(attr=method), args=[ast.Constant(value=name), *_]):
            has_fallback = any(keyword.arg in ("fallback", None) for keyword in call.keywords)
            return name in (named if method == "agent" else READING_PATTERNS) and not has_fallback
    return False


@lru_cache(maxsize=256)
def _reachable(flow: Callable[..., Any]) -> list[FunctionType]:
    """The flow, and the functions that it names and that could be handed its `ctx`."""
    first = inspect.unwrap(flow)
    found = [first]
    for function in found:
        names, values = set(names_in(function.__code__)), values_named_by(function)
        for other in (f for value in values for f in _functions_in(value, names)):
            ours = other.__module__.partition(".")[0] in ("elsabro", *sys.stdlib_module_names)
            near = other.__globals__ is first.__globals__
            if (near or (not ours and _may_take_ctx(other))) and other not in found:
                found.append(other)
    return found


def values_named_by(function: FunctionType) -> list[object]:
    """The globals that a function names, its defaults, and what its closure holds."""
    values = [*map(function.__globals__.get, set(names_in(function.__code__)))]
    values += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # it has not been assigned yet
            values.append(cell.cell_contents)
    return values


def _may_take_ctx(function: FunctionType) -> bool:
    """A plain function counts if it may return an agent call for the flow to await."""
    calls = not _CALLS.isdisjoint(names_in(function.__code__))
    return calls or inspect.iscoroutinefunction(function)


def _functions_in(value: object, names: set[str], depth: int = 2) -> Iterator[FunctionType]:
    """`value` if it is a function, and else those that code with these `names` could get from it."""
    if isinstance(value, partial | MethodType | staticmethod | classmethod):
        value = value.func if isinstance(value, partial) else value.__func__
    if isinstance(value, FunctionType):
        if isinstance(inner := inspect.unwrap(value), FunctionType) and inner.__module__:
            yield inner
    elif depth and value is not None:
        if isinstance(value, dict | list | tuple):
            parts = [*(value.values() if isinstance(value, dict) else value)][:100]
        elif isinstance(value, ModuleType):
            parts = [vars(value).get(name) for name in names]
        else:
            kinds = (value if isinstance(value, type) else type(value)).__mro__[:-1]
            parts = [part for kind in kinds for part in vars(kind).values()]
        for part in parts:
            yield from _functions_in(part, names, depth - 1)


def _imports_unread_code(code: CodeType) -> bool:
    """An import inside a coroutine may bring a function that is then handed `ctx`."""
    modules = (str(i.argval) for i in dis.get_instructions(code) if i.opname == "IMPORT_NAME")
    known = ("elsabro", *sys.stdlib_module_names)
    return any(module.partition(".")[0] not in known for module in modules)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from names_in(inner)


def _parsed(function: Callable[..., Any]) -> tuple[ast.AST, int]:
    """The function's syntax tree, and what to add to its line numbers to get the file's."""
    lines, first = inspect.getsourcelines(function)
    opening = ["if True:\n"] * lines[0][0].isspace()  # dedenting would trip over a long string
    return ast.parse("".join(opening + lines)), first - 1 - len(opening)

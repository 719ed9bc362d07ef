"""The texts that a function could read without being given them as arguments."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType, MethodType, ModuleType, SimpleNamespace

from msgspec import Struct, structs

from elsabro.model.mentions import names_in, values_named_by


def reachable_texts(start: object) -> Iterator[str]:
    """The texts in a value, in the objects that it holds, and in what its functions name.

    Our own objects and the standard library's are not entered, since they lead to the whole run.
    """
    pending: list[tuple[object, frozenset[str]]] = [(start, frozenset())]
    seen = {id(start)}
    for value, outer_names in pending:
        if isinstance(value, str | bytes):
            yield value if isinstance(value, str) else value.decode(errors="replace")
            continue
        names = frozenset(names_in(value.__code__)) if type(value) is FunctionType else outer_names
        for part in _parts(value, names):
            # A module gives each function other parts, and so is entered for each.
            if id(part) not in seen or (isinstance(part, ModuleType) and callable(value)):
                seen.add(id(part))
                pending.append((part, names))


def _parts(value: object, names: frozenset[str]) -> Iterable[object]:
    """What a value holds. Of a module, that is only what code with these `names` can get."""
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, list | tuple | set | frozenset | deque):
        return [*value]
    if isinstance(value, Struct):
        return structs.astuple(value)
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, MethodType):
        return value.__func__, value.__self__
    if isinstance(value, FunctionType):
        return values_named_by(value) if _is_users(value.__module__) else ()
    if isinstance(value, ModuleType):
        return map(vars(value).get, names) if _is_users(value.__name__) else ()
    if isinstance(value, type):
        return [*vars(value).values(), *value.__bases__] if _is_users(value.__module__) else ()
    if isinstance(value, SimpleNamespace) or _is_users(type(value).__module__):
        return [type(value), *_attributes(value)]
    return ()


def _attributes(value: object) -> Iterator[object]:
    """Those in its `__dict__` and its slots. None of the object's own code runs."""
    for name in ("__dict__", *getattr(type(value), "__slots__", ())):
        with suppress(AttributeError):
            yield object.__getattribute__(value, name)


def _is_users(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package != "elsabro" and package not in sys.stdlib_module_names

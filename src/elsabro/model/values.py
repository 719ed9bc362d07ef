"""Converting values to and from JSON, in which they are stored, and hashing requests."""

import dataclasses
import math
import re
from collections.abc import Callable, Iterable
from enum import Enum
from functools import lru_cache, partial
from hashlib import blake2b
from operator import attrgetter
from os import PathLike, fspath
from pathlib import PurePath
from types import CodeType, FunctionType
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec

from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.time import Duration

Json: TypeAlias = Any
Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
T = TypeVar("T")

MAX_OUTPUT_BYTES = 64 * 2**20
_MAX_DEPTH = 100
_FIXED = (str, int, float, PurePath)
"""The types of a function's bound values that count in its digest. A step may change others."""


class Config(msgspec.Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True):
    """The base class of all settings that users write: keys are camelCase, and unknown ones are
    refused."""


def convert(value: Json, kind: type[T]) -> T:
    """Turn JSON into `kind`, which may hold durations and pydantic models."""
    return msgspec.convert(value, kind, dec_hook=decode_hook)


def argument(name: str, value: Any, kind: Any) -> Any:
    """Convert an argument of the Python API to `kind`, or raise BadInput."""
    try:
        return convert(value, kind)
    except msgspec.ValidationError as error:
        raise BadInput("INVALID_ARGUMENT", f"Bad `{name}`: {error}", "Correct the call.") from error


def decode_hook(kind: Any, value: Json) -> Any:
    if kind is Duration:
        return Duration.parse(value)
    if hasattr(kind, "model_validate"):
        return kind.model_validate(value)
    is_path = isinstance(kind, type) and issubclass(kind, PathLike)
    return kind(value) if is_path else value


def encode_hook(value: Any) -> Json:
    if isinstance(value, Duration):
        return round(value * 1000, 3)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json", by_alias=True)
    raise TypeError(f"{type(value).__name__} is not JSON")


def plain(value: Any) -> Json:
    """One of our own structs as dicts and lists, with the keys that users see."""
    return msgspec.to_builtins(value, enc_hook=encode_hook)


def is_deeper(value: Json, most: int) -> bool:
    """Whether any value lies inside more than `most` lists and maps. It does not recurse."""
    level = [value]
    for _ in range(most + 1):
        holders = (v.values() if type(v) is dict else v for v in level if type(v) in (dict, list))
        if not (level := [inner for holder in holders for inner in holder]):
            return False
    return True


def text_of(value: Json) -> str:
    """Text as it is, and any other value as JSON on one line."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def to_json(value: Any, where: str = "the result", _depth: int = 0) -> Json:
    """A copy of a user's value as JSON. Whatever would not come back the same is refused."""
    kind = type(value)
    if value is None or kind is int or kind is bool:
        return value
    if kind is str:
        if value.isascii() or not re.search("[\ud800-\udfff]", value):
            return value
        raise _not_json(where, "text that is not valid Unicode")
    if kind is float:
        if math.isfinite(value):
            return value
        raise _not_json(where, repr(value))
    if _depth > _MAX_DEPTH:
        raise _not_json(where[:80], f"nested more than {_MAX_DEPTH} deep, or contains itself")
    if isinstance(value, list | tuple):
        return [to_json(item, f"{where}[{i}]", _depth + 1) for i, item in enumerate(value)]
    if isinstance(value, dict):
        for key in value:
            if not isinstance(key, str):
                raise _not_json(where, f"a map with the key {key!r}, which is not text")
        return {
            to_json(key, where): to_json(item, f"{where}.{key}", _depth + 1)
            for key, item in value.items()
        }
    return to_json(_unwrap(value, where), where, _depth + 1)


def _unwrap(value: Any, where: str) -> Any:
    if isinstance(value, Enum):
        return value.value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, msgspec.Struct):
        return plain(value)
    if isinstance(value, Duration) or hasattr(value, "model_dump"):
        return encode_hook(value)
    for base in (str, int, float):
        if isinstance(value, base):
            return base(value)
    raise _not_json(where, f"of type {type(value).__name__}")


def _not_json(where: str, what: str) -> ElsabroError:
    return ElsabroError(
        "NOT_JSON",
        f"Cannot store {where}: it is {what}.",
        "Use text, numbers, booleans, None, lists, dicts, dataclasses or pydantic models.",
    )


_CONSTANT_LOADS = ("_CONST", "_CONSTANT", "_SMALL_INT")


@lru_cache(maxsize=1024)
def _constants(code: CodeType) -> tuple[Any, ...]:
    """The constants that code uses. From Python 3.14 on, `co_consts` lacks the most common ones."""
    import dis

    used = (i.argval for i in dis.get_instructions(code) if i.opname.endswith(_CONSTANT_LOADS))
    return tuple(value for _, value in dict.fromkeys((type(value), value) for value in used))


def _describe(value: Any, constants: Callable[[CodeType], tuple[Any, ...]] = _constants) -> Json:
    """What identifies an argument that is not JSON, in a way that holds across processes."""
    if type(value) is FunctionType and "<" not in value.__qualname__:
        return value.__qualname__
    if isinstance(value, Duration) or hasattr(value, "model_dump"):
        return repr(value) if isinstance(value, type) else encode_hook(value)
    if isinstance(value, PathLike):
        return fspath(value)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if getattr(value, "__name__", None) == "<lambda>":
        # All lambdas share a name, so what they mention must tell them apart.
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        mentioned = [*constants(value.__code__), *cells, *(value.__defaults__ or ())]
        return [value.__code__.co_names, [v for v in mentioned if isinstance(v, _FIXED)]]
    if isinstance(subject := getattr(value, "__self__", None), _FIXED):
        return [value.__name__, subject]
    if not (name := getattr(value, "__qualname__", None)):
        return stable_repr(value)
    if subject is not None and _is_frozen(subject):
        return [name, [v for v in _unwrap(subject, name).values() if isinstance(v, _FIXED)]]
    if "<locals>" in name and (bound := getattr(value, "__defaults__", None)):
        return [name, [v for v in bound if isinstance(v, _FIXED)]]
    return name


def _is_frozen(value: Any) -> bool:
    """An instance of a frozen dataclass."""
    return bool(getattr(getattr(type(value), "__dataclass_params__", None), "frozen", False))


def stable_repr(value: Any) -> str:
    """Return a `repr` without the addresses and module names that differ between processes."""
    return re.sub(r" at 0x[0-9a-f]+|(?<=<)[\w.]+\.(?=\w+ object)", "", ascii(value))


_canonical = msgspec.json.Encoder(enc_hook=_describe, order="deterministic").encode
_as_in_format_1 = msgspec.json.Encoder(
    enc_hook=partial(_describe, constants=attrgetter("co_consts")), order="deterministic"
).encode


def serialized(request: Any, *, format_1: bool = False) -> bytes:
    """Return the bytes that identify a value, which need not be JSON."""
    try:
        return _as_in_format_1(request) if format_1 else _canonical(request)
    except (TypeError, ValueError, RecursionError):  # such as a map whose keys are not text
        return stable_repr(request).encode()


def digest(request: Any, folders: Iterable[PurePath] = (), *, format_1: bool = False) -> str:
    """Return a short hash of a value.

    Paths inside `folders` count without the folder's location. With `format_1` a lambda counts as
    in that store format, which depended on the version of Python.
    """
    data = serialized(request, format_1=format_1)
    for folder in folders:
        if (name := str(folder).encode(errors="replace")) in data:
            data = re.sub(re.escape(name) + rb"(?![\w.-])", b"\0", data)
    return blake2b(data, digest_size=8).hexdigest()

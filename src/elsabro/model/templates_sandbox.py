"""The Jinja environment of templates: what they can call, and how large a thing they can make."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any

import jinja2
import msgspec
from jinja2 import nodes
from jinja2.filters import sync_do_join
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from elsabro.model import excerpts
from elsabro.model import templates_syntax as syntax
from elsabro.model.problems import suggest
from elsabro.model.values import MAX_OUTPUT_BYTES, Json, to_json

MAX_ITEMS = 1_000_000

_MAX_POWER_BITS = 4096
_TOO_LARGE = "the result is above the limit of 64 MB"


def _range(*bounds: int) -> range:
    if len(made := range(*bounds)) > MAX_ITEMS:
        raise OverflowError(f"the range is above the limit of {MAX_ITEMS:,} items")
    return made


FUNCTIONS = {"range": _range}


class _Unknown(jinja2.ChainableUndefined, jinja2.StrictUndefined):
    __slots__ = ()


class _Missing(_Unknown):
    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        key = self._undefined_name
        return f"there is no key {key!r}. {suggest(str(key), self._undefined_obj)}"


class _Environment(ImmutableSandboxedEnvironment):
    """Jinja's sandbox, in which a map has no attributes but its keys, so `a.items` is never a
    method."""

    intercepted_binops = frozenset({"*", "**"})

    def getattr(self, obj: Any, attribute: str) -> Any:
        if isinstance(obj, Mapping):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not isinstance(obj, Mapping):
            return super().getitem(obj, argument)
        if argument in obj:
            return obj[argument]
        return _Missing(obj=obj, name=argument)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply an operator, unless its result would be huge."""
        match operator, left, right:
            case "**", int(), int() if (left.bit_length() - 1) * right > _MAX_POWER_BITS:
                raise OverflowError("the power is too large")
            case ("*", str() | list() | tuple() as part, int(times)) | (
                "*",
                int(times),
                str() | list() | tuple() as part,
            ) if len(as_text(part)) * times > MAX_OUTPUT_BYTES:
                raise OverflowError(_TOO_LARGE)
        return super().call_binop(context, operator, left, right)


def _known(value: Any) -> Any:
    if isinstance(value, jinja2.Undefined):
        value._fail_with_undefined_error()
    return value


def to_known_json(value: Any) -> Json:
    """A result as JSON, with nothing unknown anywhere in it."""
    if isinstance(value, int):
        return value
    if isinstance(_known(value), Mapping):
        return {as_text(key): to_known_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | Iterator):
        return [to_known_json(item) for item in value]
    return to_json(value, "the result")


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else _as_json(value)


def joined(pieces: Iterable[str]) -> str:
    """Join pieces of text, and raise as soon as the result is too large."""
    kept, size = [], 0
    for piece in pieces:
        kept.append(piece)
        if (size := size + len(piece)) > MAX_OUTPUT_BYTES:
            raise OverflowError(_TOO_LARGE)
    return "".join(kept)


def _as_json(value: Any, indent: int = 0) -> str:
    return msgspec.json.format(msgspec.json.encode(to_known_json(value)), indent=indent).decode()


@jinja2.pass_eval_context
def _join(context: nodes.EvalContext, value: Any, d: str = "", attribute: Any = None) -> str:
    return sync_do_join(context, value, d, attribute) if attribute else d.join(map(as_text, value))


@jinja2.pass_context
def _excerpt(context: Context, value: Any, limit: int = excerpts.DEFAULT_LIMIT) -> str:
    if type(limit) is not int or limit < 1:
        raise ValueError("`excerpt` takes a number of characters, from 1")
    return excerpts.excerpt(as_text(value), limit, context.get(excerpts.SAVE))


@cache
def environment() -> jinja2.Environment:
    made = _Environment(
        undefined=_Unknown,
        finalize=as_text,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        comment_start_string="\0",  # `${#list}` is shell, and starts no comment
        optimized=False,
    )
    made.globals.clear()
    del made.filters["random"]  # a replay must come out as the first time did
    made.filters |= {syntax.KNOWN: _known, syntax.TEXT: as_text, "join": _join}
    made.filters |= {"tojson": _as_json, "fromjson": msgspec.json.decode, "excerpt": _excerpt}
    return made

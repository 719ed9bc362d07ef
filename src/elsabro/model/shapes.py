"""Checking what a user wrote against the type that it should have, for flows and settings alike.

msgspec stops at the first fault. So when it finds one, the type is walked here to report them all,
and the nearest value that does fit is built, on which further checks can run.
"""

import re
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
from msgspec import inspect as kinds

from elsabro.model.errors import did_you_mean
from elsabro.model.problems import Place, Report, suggest
from elsabro.model.time import Duration
from elsabro.model.values import Json, convert

T = TypeVar("T")

_UNFIT: Any = object()
_FORMS: dict[type[kinds.Type], tuple[tuple[type, ...], str]] = {
    kinds.NoneType: ((type(None),), "null"),
    kinds.BoolType: ((bool,), "true or false"),
    kinds.IntType: ((int,), "a whole number"),
    kinds.FloatType: ((int, float), "a number"),
    kinds.StrType: ((str,), "text"),
    kinds.LiteralType: ((str, int), "text"),
    kinds.ListType: ((list,), "a list"),
    kinds.VarTupleType: ((list,), "a list"),
    kinds.DictType: ((dict,), "a map"),
    kinds.StructType: ((dict,), "a map"),
}
"""For each kind of type, the values that could be meant for it, and what users call those."""


def read(value: Json, kind: type[T], place: Place) -> T:
    """Convert `value` to `kind`.

    A value that does not fit is reported, and an approximation is returned.
    """
    try:
        return convert(value, kind)
    except msgspec.ValidationError as error:
        known, info = len(place.report.problems), kinds.type_info(kind)
        nearest = _fit(value, info, place)
        if len(place.report.problems) == known:
            place.wrong(f"{error}.")
        result: T = _blank(info, place) if nearest is _UNFIT else nearest
        return result


def _choices(info: kinds.Type) -> list[kinds.Type]:
    if isinstance(info, kinds.Metadata):
        return _choices(info.type)
    if isinstance(info, kinds.UnionType):
        return [choice for member in info.types for choice in _choices(member)]
    return [info]


def _fit(value: Json, info: kinds.Type, place: Place) -> Any:
    choices = _choices(info)
    meant = [c for c in choices if type(c) not in _FORMS or type(value) in _FORMS[type(c)][0]]
    if not meant:
        wanted = dict.fromkeys(_FORMS[type(c)][1] for c in choices if type(c) is not kinds.NoneType)
        given = next(name for forms, name in _FORMS.values() if type(value) in forms)
        given = given if isinstance(value, dict | list) else msgspec.json.encode(value).decode()
        quote = "text" in wanted and isinstance(value, int | float)
        message = f"{place.name} must be {' or '.join(wanted)}, not {given[:60]}."
        return _unfit(place, message, "Put it in quotes." if quote else None)
    if value is None and any(isinstance(choice, kinds.NoneType) for choice in meant):
        return None
    match choice := meant[0]:
        case kinds.StructType():
            return _struct(value, [c for c in meant if isinstance(c, kinds.StructType)], place)
        case kinds.ListType() | kinds.VarTupleType():
            if len(value) < (choice.min_length or 0):
                return _unfit(place, f"{place.name} is empty.")
            items = [_fit(item, choice.item_type, place / i) for i, item in enumerate(value)]
            return [_blank(choice.item_type, place) if x is _UNFIT else x for x in items]
        case kinds.DictType():
            keys = [key for key in value if _fit(key, choice.key_type, place / key) is not _UNFIT]
            entries = {key: _fit(value[key], choice.value_type, place / key) for key in keys}
            return {key: entry for key, entry in entries.items() if entry is not _UNFIT}
    return _scalar(value, choice, place)


def _scalar(value: Json, info: kinds.Type, place: Place) -> Any:
    match info:
        case kinds.LiteralType() if value not in info.values:
            hint = suggest(str(value), map(str, info.values))
            return _unfit(place, f"{place.name} cannot be {value!r}.", hint)
        case kinds.IntType() | kinds.FloatType():
            if info.ge is not None and value < info.ge:
                return _unfit(place, f"{place.name} must be at least {info.ge:g}.")
            if info.le is not None and value > info.le:
                return _unfit(place, f"{place.name} must be at most {info.le:g}.")
        case kinds.StrType():
            if len(value) < (info.min_length or 0):
                return _unfit(place, f"{place.name} is empty.")
            if info.pattern and not re.search(info.pattern, value):
                return _unfit(place, f"{place.name} cannot be the text {value[:60]!r}.")
        case kinds.CustomType() if info.cls is Duration:
            try:
                return Duration.parse(value)
            except (ValueError, OverflowError) as error:
                return _unfit(place, f"{place.name}: {error}.")
    return value


def _struct(value: dict[str, Json], variants: list[kinds.StructType], place: Place) -> Any:
    info, tag = variants[0], variants[0].tag_field
    if tag is not None:
        by_tag = {str(variant.tag): variant for variant in variants}
        if tag not in value:
            place.wrong(f"`{tag}` is missing.", suggest("", by_tag))
        elif str(value[tag]) not in by_tag:
            (place / tag).wrong(f"Unknown {tag} {value[tag]!r}.", suggest(str(value[tag]), by_tag))
        info = by_tag.get(str(value.get(tag))) or max(
            variants, key=lambda variant: len(value.keys() & _keys(variant))
        )
    fields, fitted = _keys(info), {}
    unknown = [key for key in value if key not in fields and key != tag]
    for key in unknown:
        others = [str(variant.tag) for variant in variants if key in _keys(variant)]
        if others:
            message = f"`{key}` does not belong to the {tag} {info.tag}."
            (place / key).wrong(message, f"It is a key of: {', '.join(others)}.")
        else:
            (place / key).wrong(f"Unknown key `{key}`.", suggest(key, fields))
    for key, field in fields.items():
        entry = _fit(value[key], field.type, place / key) if key in value else _UNFIT
        if entry is not _UNFIT:
            fitted[field.name] = entry
        elif field.required:
            if key not in value and not did_you_mean(key, unknown):
                place.wrong(f"`{key}` is missing.")
            fitted[field.name] = _blank(field.type, place)
    try:
        return info.cls(**fitted)
    except (TypeError, ValueError) as error:  # a rule of the struct's own
        return _unfit(place, f"{error}")


def _keys(info: kinds.StructType) -> dict[str, kinds.Field]:
    return {field.encode_name: field for field in info.fields}


def _unfit(place: Place, message: str, hint: str | None = None) -> Any:
    place.wrong(message, hint)
    return _UNFIT


def _blank(info: kinds.Type, place: Place) -> Any:
    """Return a placeholder for a value that was reported as wrong. Later checks skip empty text."""
    choice = _choices(info)[0]
    if isinstance(choice, kinds.StructType):
        return _struct({}, [choice], Place(Report(""), place.document))
    if isinstance(choice, kinds.LiteralType):
        return choice.values[0]
    with suppress(KeyError):
        return _FORMS[type(choice)][0][0]()
    return None

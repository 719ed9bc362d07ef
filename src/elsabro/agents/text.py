"""Prompts and replies as text, for the back ends that have nothing else."""

import json
import re
from contextlib import suppress
from typing import Any

import msgspec

from elsabro.model.values import Json

_FENCED = re.compile(r"^[ \t]*```(?:json)?[ \t]*\r?$", re.MULTILINE | re.IGNORECASE)
_OPENING = re.compile(r"^[ \t]*(?=[{\[])|(?=\{\s*\")", re.MULTILINE)
_HALF_A_CHARACTER = re.compile(r"[\ud800-\udfff]")
_MOST_TRIES = 200
_REFUSED_AT_THE_TOP = {"oneOf", "anyOf", "allOf", "enum", "not"}
_DEFINITIONS = ("$defs", "definitions")
_MAPS_OF_SCHEMAS = (*_DEFINITIONS, "properties", "patternProperties", "dependentSchemas")
_LITERALS = ("const", "enum", "default", "examples")
_PROPERTY = re.compile(r"[\w.-]{1,64}", re.ASCII)


def paragraphs(*parts: str | None) -> str:
    return "\n\n".join(filter(None, parts))


def with_inputs(prompt: str, inputs: dict[str, Any]) -> str:
    if not inputs:
        return prompt
    return f"{prompt}\n\nInputs:\n{json.dumps(inputs, indent=2, ensure_ascii=False)}".lstrip("\n")


def told(messages: list[str]) -> str:
    """A person's messages, as an agent is given them."""
    if not messages:
        return ""
    lead = "The person who started this work says the following. Heed it, finish your task, and"
    return paragraphs(f"{lead} end with your whole reply as it was asked for.", *messages)


def schema_note(schema: dict[str, Any] | None) -> str | None:
    if schema is None:
        return None
    shown = json.dumps(schema, ensure_ascii=False)
    return f"End your reply with one JSON value that fits this JSON Schema:\n{shown}"


def json_of_program(printed: str) -> Json:
    """Decode JSON as programs really print it. Raise ValueError if it is none.

    It may hold raw control characters in its strings, and halves of characters.
    """
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(printed)
    return mended(json.loads(printed, strict=False, parse_constant=_refuse))


def mended(value: Any) -> Any:
    """The value with U+FFFD for each half of a character, as is left where a text was cut."""
    match value:
        case str():
            return _HALF_A_CHARACTER.sub("\ufffd", value)
        case list():
            return [mended(item) for item in value]
        case dict():
            return {mended(key): mended(item) for key, item in value.items()}
    return value


def value_of(text: str, schema: dict[str, Any] | None) -> Json:
    """The JSON value that a reply is, or else the last one in it.

    With no schema, or no such value, it is the text itself, for the schema's check to judge.
    """
    if schema is None:
        return text
    decoder = json.JSONDecoder(parse_constant=_refuse, strict=False)
    wants_text = schema.get("type") == "string"
    fenced = _FENCED.split(text)
    # Models think aloud, so a block with an object after it was only a draft.
    last_block = fenced[-2:-1] if len(fenced) > 2 and not _OPENING.search(fenced[-1]) else []
    for candidate in (text, *last_block):
        with suppress(ValueError, RecursionError):
            value = decoder.decode(candidate)
            return text if wants_text and not isinstance(value, str) else mended(value)
    return text if wants_text else _last_value(text, decoder)


def _last_value(text: str, decoder: json.JSONDecoder) -> Json:
    found, position = text, 0
    for _ in range(_MOST_TRIES):
        if not (opening := _OPENING.search(text, position)):
            return found
        try:
            value, position = decoder.raw_decode(text, opening.end())
            found = mended(value)
        except json.JSONDecodeError as error:
            # Neither a part of a broken value nor the one before it is the answer.
            found, position = text, max(error.pos, opening.end() + 1)
        except (ValueError, RecursionError):
            break
    return text


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


def wrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """Model APIs take only an object's schema, so any other goes in the property `value`."""
    if schema.get("type") == "object":
        return schema
    hoisted: dict[str, Any] = {key: schema[key] for key in _DEFINITIONS if key in schema}
    inner = {key: part for key, part in schema.items() if key not in (*hoisted, "$schema", "$id")}
    wrapper = {"type": "object", "properties": {"value": inner}, "required": ["value"], **hoisted}
    moved: dict[str, Any] = _with_moved_references(wrapper, schema.get("$id", ""))
    return moved


def _with_moved_references(part: Any, own_id: str, are_names: bool = False) -> Any:
    """A schema whose references to its old root point into the property `value`."""
    if isinstance(part, list):
        return [_with_moved_references(item, own_id) for item in part]
    if not isinstance(part, dict) or (not are_names and "$id" in part):  # a root of its own
        return part
    moved = {}
    for key, value in part.items():
        if are_names:
            moved[key] = _with_moved_references(value, own_id)
        elif key == "$ref" and isinstance(value, str):
            moved[key] = _moved(value.removeprefix(own_id) or "#")
        elif key in _LITERALS:
            moved[key] = value
        else:
            moved[key] = _with_moved_references(value, own_id, key in _MAPS_OF_SCHEMAS)
    return moved


def _moved(reference: str) -> str:
    root, *path = reference.split("/")
    if root != "#" or (path and path[0] in _DEFINITIONS):
        return reference
    return "/".join(["#/properties/value", *path])


def api_takes(schema: dict[str, Any]) -> bool:
    """Model APIs answer any other object's schema with a 400, so there the prompt alone asks."""
    names = schema.get("properties", ())
    return _REFUSED_AT_THE_TOP.isdisjoint(schema) and all(map(_PROPERTY.fullmatch, names))


def unwrapped(value: Json, schema: dict[str, Any]) -> Json:
    inside = schema.get("type") != "object" and isinstance(value, dict) and "value" in value
    return value["value"] if inside else value

"""The inputs of a flow file: given values against their declared schemas."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import msgspec

from elsabro.engine.calls.replies import validator_of
from elsabro.model.annotations import Text
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.problems import suggest
from elsabro.model.values import Json, to_json

Schema = dict[str, Any]
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def bind(declared: Mapping[str, Schema], given: Mapping[str, Any]) -> dict[str, Json]:
    """Raises BadInput with all that is wrong."""
    bound: dict[str, Json] = {}
    wrong = [
        (f"There is no input {name!r}.", suggest(name, declared))
        for name in given
        if name not in declared
    ]
    for name, schema in declared.items():
        if name in given:
            try:
                bound[name] = _fitted(name, given[name], schema)
            except ElsabroError as error:
                wrong.append((error.message, error.hint or ""))
        elif "default" in schema:
            bound[name] = schema["default"]
        else:
            wrong.append((f"The input {name!r} is required.", f"Give it with -i {name}=VALUE."))
    if wrong:
        messages, hints = zip(*wrong, strict=True)
        raise BadInput("INVALID_INPUT", "\n".join(messages), " ".join(dict.fromkeys(hints)))
    return bound


def schema_failure(value: Json, schema: Schema) -> str | None:
    """Why a value does not fit a schema, if it does not."""
    for error in validator_of(schema).iter_errors(value):
        where = ".".join(map(str, error.instance_path))
        return f"{where}{': ' * bool(where)}{error.message[-200:]}"
    return None


def _fitted(name: str, given: Any, schema: Schema) -> Json:
    value = to_json(given, f"the input {name!r}")
    readings = list(_readings(value, schema)) if isinstance(given, Text) else [value]
    for reading in readings:
        if schema_failure(reading, schema) is None:
            return int(reading) if schema.get("type") == "integer" else reading  # 3.0 fits
    message = f"The input {name!r} does not fit its schema: {schema_failure(readings[0], schema)}."
    raise BadInput("INVALID_INPUT", message, "On a command line, write lists and maps as JSON.")


def _readings(text: str, schema: Schema) -> Iterator[Json]:
    """What text from a command line may mean, the likeliest first."""
    declared = schema.get("type")
    if declared == "string" or (declared is None and isinstance(schema.get("default", ""), str)):
        yield text
    if declared in ("integer", "number"):  # as people type them, such as 007 and .5
        for kind in (int, float):
            with suppress(ValueError, ElsabroError):
                yield to_json(kind(text))
    with suppress(msgspec.DecodeError, RecursionError):
        yield msgspec.json.decode(text)
    if declared == "boolean" and text.lower() in _TRUTHS:
        yield _TRUTHS[text.lower()]
    yield text

"""Checking a reply against its schema."""

from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from elsabro.agents.text import value_of
from elsabro.model.errors import BadInput, ElsabroError
from elsabro.model.values import Json, to_json

if TYPE_CHECKING:
    from jsonschema_rs import Validator


def validator_of(schema: dict[str, Any]) -> "Validator":
    return _compile(msgspec.json.encode(schema))


@lru_cache(maxsize=256)
def _compile(schema: bytes) -> "Validator":
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(msgspec.json.decode(schema), offline=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise BadInput(
            "INVALID_SCHEMA",
            f"`output` is not a JSON Schema: {str(error).splitlines()[0]}",
            "Correct the schema. A `$ref` must point into the schema itself.",
        ) from error


def accept(output: Json, schema: dict[str, Any] | None, who: str) -> Json:
    """The reply as a value that fits the schema. A reply in text may hold that value as JSON."""
    if schema is None or (validator := validator_of(schema)).is_valid(_storable(output, who)):
        return output
    if isinstance(output, str):
        output = _storable(value_of(output, schema), who)
    problems = [
        f"{'.'.join(map(str, error.instance_path)) or 'the reply'}: {_short(error.message)}"
        for error in islice(validator.iter_errors(output), 5)
    ]
    if not problems:
        return output
    raise ElsabroError(
        "INVALID_OUTPUT",
        f"The reply of {who} does not fit the schema: {'; '.join(problems)}",
        "Make the prompt clearer or the schema simpler, then `elsabro resume --reload`.",
    )


def _storable(output: Json, who: str) -> Json:
    """Refuse what JSON text can hold and the store cannot, such as 1e999 or half a character."""
    try:
        return to_json(output, f"the reply of {who}")
    except ElsabroError as error:
        raise ElsabroError("INVALID_OUTPUT", error.message, "Check that agent.") from error


def _short(message: str) -> str:
    """Cut the middle of a message: it begins with a value that may be huge, and ends with why."""
    return message if len(message) <= 300 else f"{message[:100]} … {message[-200:]}"

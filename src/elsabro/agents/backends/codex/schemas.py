"""Which output schemas the Responses API can enforce.

Codex sends a schema in strict mode, where the API refuses the whole request if an object has an
optional property, or allows unlisted ones. Any other schema is asked for in the prompt alone.
"""

from typing import Any

_KEYWORDS = {"type", "description", "title", "enum", "items"}
_OF_OBJECTS = {"properties", "required", "additionalProperties"}


def is_enforceable(schema: dict[str, Any]) -> bool:
    return schema.get("type") == "object" and _is_strict(schema)


def _is_strict(schema: Any) -> bool:
    if not isinstance(schema, dict) or not schema.keys() <= _KEYWORDS | _OF_OBJECTS:
        return False
    match schema:
        case {"type": "object", "properties": dict(properties), "additionalProperties": False}:
            all_required = set(schema.get("required", ())) == properties.keys()
            return all_required and all(map(_is_strict, properties.values()))
        case {"type": "array", "items": items}:
            return _is_strict(items)
    return schema.get("type") in ("string", "number", "integer", "boolean")

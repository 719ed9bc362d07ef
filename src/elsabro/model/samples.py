"""A value that fits a JSON Schema, for dry runs. It does not try to match a `pattern`."""

import math
from functools import reduce
from typing import Any

from elsabro.model.values import Json

_DEEPEST = 6
"""Past this depth only what is required is made, so that a recursive schema comes to an end."""


def sample_of(schema: Any, root: Any = None, name: str = "text", depth: int = 0) -> Json:
    """Return a value that fits a schema and suggests success: true, the best score, a list of one
    item."""
    root = schema if root is None else root
    if not isinstance(schema, dict) or depth > 4 * _DEEPEST:
        return None
    if (ref := schema.get("$ref", "")).startswith("#"):
        target = reduce(lambda outer, key: outer.get(key, {}), ref.split("/")[1:], root)
        return sample_of(target, root, name, depth + 1)
    for key in ("const", "default"):
        if key in schema:
            return schema[key]
    if given := schema.get("enum") or schema.get("examples"):
        return given[0]
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        rest = {k: v for k, v in schema.items() if k not in ("anyOf", "oneOf", "allOf")}
        parts = choices if "allOf" in schema else [choices[-1 if depth > _DEEPEST else 0]]
        made = [sample_of(rest | p, root, name, depth + 1) for p in parts if isinstance(p, dict)]
        if made and all(isinstance(part, dict) for part in made):
            return reduce(dict.__or__, made)
        return made[0] if made else None
    return _by_type(schema, root, name, depth + 1)


def _by_type(schema: dict[str, Any], root: Any, name: str, depth: int) -> Json:
    implied = "object" if "properties" in schema else "array" if "items" in schema else "string"
    kind = schema.get("type", implied)
    match kind[0] if isinstance(kind, list) else kind:
        case "object":
            known = schema.get("properties", {})
            keys = [*(known if depth < _DEEPEST else ()), *schema.get("required", ())]
            return {key: sample_of(known.get(key, {}), root, key, depth) for key in keys}
        case "array":
            count = min(schema.get("minItems", depth < _DEEPEST), schema.get("maxItems", math.inf))
            first = schema.get("prefixItems", [])
            items = [*first, *[schema.get("items", {})] * (count - len(first))]
            return [sample_of(item, root, f"{name} {n}", depth) for n, item in enumerate(items, 1)]
        case "string":
            return f"({name})".ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]
        case "integer" | "number":
            return _number(schema)
        case "boolean":
            return True
    return None


def _number(schema: dict[str, Any]) -> Json:
    low = schema.get("minimum", schema.get("exclusiveMinimum"))
    if "maximum" in schema:
        return schema["maximum"]
    if (high := schema.get("exclusiveMaximum")) is not None:
        return high - 1 if low is None or high - low > 1 else (low + high) / 2
    return 1 if low is None else low + ("minimum" not in schema)

"""Schemas, and what a node gives to the flow, the function or the command that it calls."""

import inspect
from pathlib import Path

from elsabro import callables
from elsabro.engine.calls.replies import validator_of
from elsabro.flows import inputs
from elsabro.flows.checks.sites import Site
from elsabro.flows.schema import Agent, Flow, MustPass, Python, Shell, SubFlow
from elsabro.model import templates
from elsabro.model.errors import BadInput, slip_for
from elsabro.model.problems import Place, suggest

_TYPES = ("string", "integer", "number", "boolean", "array", "object", "null")
_KEYWORDS = frozenset(
    """type default description title examples enum const format pattern minLength maxLength minimum
    maximum exclusiveMinimum exclusiveMaximum multipleOf items prefixItems additionalItems minItems
    maxItems uniqueItems contains minContains maxContains unevaluatedItems properties required
    patternProperties additionalProperties unevaluatedProperties propertyNames minProperties
    maxProperties dependentRequired dependentSchemas dependencies definitions allOf anyOf oneOf not
    if then else deprecated readOnly writeOnly contentEncoding contentMediaType contentSchema
    """.split()  # noqa: SIM905
)


def check(flow: Flow, sites: list[Site], place: Place) -> None:
    for name, schema in flow.inputs.items():
        at = place / "inputs" / name
        sound = _check_schema(schema, at)
        default = schema.get("default")
        if sound and default is not None and (why := inputs.schema_failure(default, schema)):
            (at / "default").wrong(f"The default of {name!r} does not fit its schema: {why}.")
    for site in sites:
        if isinstance(site.node, Agent) and site.node.output is not None:
            _check_schema(site.node.output, site.place / "output")
        if isinstance(site.node, Agent) and site.node.must_pass:
            _check_words(site.node.must_pass, site.place / "mustPass")
        elif isinstance(site.node, Shell):
            _check_words(site.node, site.place)


def _check_words(node: Shell | MustPass, place: Place) -> None:
    """A command gets text, so `3.10` must not reach it as `3.1`."""
    words = enumerate(node.run) if isinstance(node.run, list) else ()
    given = [(place / "run" / index, word) for index, word in words]
    for at, value in given + [(place / "env" / name, value) for name, value in node.env.items()]:
        if spelt := place.document.spelling_of(at.keys):
            at.wrong(f"YAML reads {spelt} as the number {value}.", "Put it in quotes.")


def _check_schema(schema: inputs.Schema, place: Place) -> bool:
    """JSON Schema ignores a key that it does not know, so a misspelt one would check nothing."""
    for key in schema:
        if key not in _KEYWORDS and not key.startswith(("$", "x-")):
            (place / key).wrong(
                f"`{key}` is no key of JSON Schema.", suggest(key, sorted(_KEYWORDS))
            )
    _check_inner_keys(schema, place)
    if isinstance(schema.get("required"), bool):
        hint = "An input is required unless it has a `default`."
        (place / "required").wrong("`required` lists the keys that an object must have.", hint)
        return False
    if isinstance(kind := schema.get("type"), str) and kind not in _TYPES:
        (place / "type").wrong(f"{kind!r} is no type of JSON Schema.", suggest(kind, _TYPES))
        return False
    try:
        validator_of(schema)
    except BadInput as error:
        place.wrong(f"{place.name} is not a JSON Schema: {error.message.partition(': ')[2]}.")
        return False
    return True


def _check_inner_keys(schema: inputs.Schema, place: Place) -> None:
    """Tools add keys of their own further in, so only what looks like a slip is refused there."""
    properties = schema.get("properties")
    named = properties.items() if isinstance(properties, dict) else ()
    parts = [(place / "properties" / name, part) for name, part in named]
    for at, part in (*parts, (place / "items", schema.get("items"))):
        if isinstance(part, dict):
            for key in part.keys() - _KEYWORDS:
                if not key.startswith(("$", "x-")) and (hint := slip_for(key, _KEYWORDS)):
                    (at / key).wrong(f"`{key}` is no key of JSON Schema.", hint)
            _check_inner_keys(part, at)


def check_arguments(node: SubFlow, called: Flow, place: Place) -> None:
    if isinstance(node.with_, str):
        return
    for name, value in node.with_.items():
        at = place / "with" / name
        if name not in called.inputs:
            at.wrong(f"{node.flow} has no input {name!r}.", suggest(name, called.inputs))
        elif not templates.is_template(str(value)):
            with at.catching():
                if why := inputs.schema_failure(value, called.inputs[name]):
                    at.wrong(f"This does not fit the input {name!r} of {node.flow}: {why}.")
    for name, schema in called.inputs.items():
        if name not in node.with_ and "default" not in schema:
            place.wrong(f"{node.flow} needs the input {name!r}.", "Give it in `with`.")


def check_call(node: Python, ref: str, root: Path, place: Place) -> None:
    with (place / "call").catching():
        function = callables.load(ref, root)
        try:
            signature = inspect.signature(function)
        except ValueError:  # one written in C may have none
            return
        try:
            if isinstance(node.with_, dict):
                signature.bind(**node.with_)
        except TypeError as error:
            hint = f"It takes: {', '.join(signature.parameters) or 'nothing'}."
            (place / "with").wrong(f"`with` does not fit {node.call}: {error}.", hint)
